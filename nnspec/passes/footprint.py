"""The memory that training will need, estimated from the forward pass alone where planning would take too long."""

from __future__ import annotations

from collections.abc import Iterable

from nnspec.backends.cpu.machine import FLOAT_BYTES, Machine
from nnspec.ir.program import Program, needs
from nnspec.ir.reductions import Einsum, Mix, Reduce
from nnspec.ir.scalar import OPERATIONS
from nnspec.ir.sources import Random, State, Variable
from nnspec.ir.tensor import Map, Tensor
from nnspec.ir.views import Pad
from nnspec.passes.bufferize import CHEAP, is_view
from nnspec.passes.rewrites import simplify

_TYPICAL = Machine(lanes=8, registers=16, threads=2)
_KEEP_RESULT = ("relu", "tanh", "sigmoid", "exp", "sqrt", "div")
_KEEP_ARGUMENTS = ("mul", "div", "abs", "log", "log1p", "erf", "maximum")


def training_bytes(outputs: Iterable[Tensor], optimizer_slots: int) -> int:
    """`outputs` are traced in training mode at the real batch; the optimizer keeps `optimizer_slots` per weight.

    The factors of the terms that come and go during a step were fitted to the real plans of some twenty deep networks.
    """
    nodes = simplify(Program({str(k): output for k, output in enumerate(outputs)}), _TYPICAL).nodes
    products = [node for node in nodes if isinstance(node.op, Einsum)]
    weights = sum(node.size for node in nodes if isinstance(node.op, Variable))
    kept = _kept_for_backward(nodes, products).values()
    gradients_in_flight = 0.15 * max(kept, default=0)
    through_time = 1.4 * sum(product.size for product in products if isinstance(product.args[0].op, State))
    copies_of_small_weights = 4 * sum(product.args[1].size for product in products if _has_small_weight(product))
    winograd = [product for product in products if isinstance(product.args[0].op, Mix)]
    direct = [product.args[1] for product in products if product not in winograd and not product.args[1].batched]
    transposes = sum(weight.size for weight in direct if weight.size <= _TYPICAL.level2)
    transforms = 2.9 * max((product.args[1].size for product in winograd), default=0)
    transforms += 0.25 * max((product.size + product.args[0].size for product in winograd), default=0)
    passing = gradients_in_flight + through_time + copies_of_small_weights + transposes + transforms
    return FLOAT_BYTES * (weights * (1 + optimizer_slots) + round(0.95 * sum(kept) + passing))


def _has_small_weight(product: Tensor) -> bool:
    samples, weight = product.args
    return not weight.batched and 4 * weight.size < samples.size + product.size


def _kept_for_backward(nodes: list[Tensor], products: list[Tensor]) -> dict[Tensor, int]:
    """The size, with any halo, of each value that a gradient rule reads."""
    kept: dict[Tensor, int] = {}

    def keep(node: Tensor, spare: int = 0) -> None:
        """Up to `spare` instructions are done again, from an earlier value."""
        with_halo = 0
        while node not in kept:
            wide = {arg for arg in node.args if arg.batched and arg.size >= node.size}
            if isinstance(node.op, Pad | State):
                with_halo, node, spare = node.size, needs(node)[0], 0
            elif is_view(node) or isinstance(node.op, Mix):
                (node,) = node.args
            elif isinstance(node.op, Map) and len(wide) == 1 and OPERATIONS[node.op.name].cost <= spare:
                spare, node = spare - OPERATIONS[node.op.name].cost, wide.pop()
            else:
                break
        if node.batched:
            kept[node] = max(kept.get(node, 0), with_halo, node.size)

    for operand in (operand for product in products for operand in product.args):
        keep(operand)
    for node in reversed(nodes):
        match node.op:
            case Random() | Reduce("max"):
                keep(node)
            case Map(name):
                if name in _KEEP_RESULT:
                    keep(node)
                if name in _KEEP_ARGUMENTS and all(arg.shape for arg in node.args):
                    for arg in node.args:
                        keep(arg, CHEAP)
    return kept
