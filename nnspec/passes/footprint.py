"""The memory that training will need, estimated from the forward pass alone so that `inspect` answers at once."""

from collections.abc import Iterable

from nnspec.ir.reductions import Einsum
from nnspec.ir.sources import Variable
from nnspec.ir.stage import ancestors
from nnspec.ir.tensor import Tensor


def training_bytes(outputs: Iterable[Tensor], optimizer_slots: int) -> int:
    """`outputs` are traced in training mode at the real batch; the optimizer keeps `optimizer_slots` per weight."""
    nodes = ancestors(outputs)
    weights = sum(node.size for node in nodes if isinstance(node.op, Variable))
    products = sum(node.size for node in nodes if isinstance(node.op, Einsum))
    return 4 * (weights * (1 + optimizer_slots) + 2 * products)
