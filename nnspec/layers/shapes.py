"""Shapes as users see them, without the batch and with channels first, beside the IR's, with features last."""

from nnspec.ir.tensor import Shape, Tensor
from nnspec.ir.views import transpose

VECTOR, SEQUENCE, IMAGE = 2, 3, 4  # the ranks of their tensors
KINDS = {VECTOR: "a vector", SEQUENCE: "a sequence", IMAGE: "an image"}


def features_last(x: Tensor) -> Tensor:
    return transpose(x, 0, 2, 3, 1) if x.rank == IMAGE else x


def as_shown(x: Tensor) -> Tensor:
    return transpose(x, 0, 3, 1, 2) if x.rank == IMAGE else x


def shown_shape(x: Tensor) -> Shape:
    return (x.features, *x.shape[1:-1]) if x.rank == IMAGE else x.shape[1:]


def feature_count(shown: Shape) -> int:
    return shown[0] if len(shown) == IMAGE - 1 else shown[-1]


def extent(shown: Shape) -> Shape:
    """The lengths of the axes that a window slides over."""
    return shown[1:] if len(shown) == IMAGE - 1 else shown[:-1]
