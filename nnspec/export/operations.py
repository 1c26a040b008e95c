"""Operations that array libraries have and the IR does not. They stand in a graph only on its way out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnspec.errors import NnspecError
from nnspec.ir.program import Cycle, Program, needs
from nnspec.ir.tensor import Op, Tensor, cast
from nnspec.ir.types import FLOAT32, INT32, Batch, Shape, same_axes
from nnspec.ir.views import Reshape, Transpose


@dataclass(frozen=True, eq=False, kw_only=True)
class Native(Op):
    """One of a format's own layers. Its arguments and its result are laid out as that format has them."""

    elementwise: bool = False  # so that any layout will do
    dtype = FLOAT32


@dataclass(frozen=True, eq=False)
class Values(Op):
    """A constant array."""

    name: str
    array: np.ndarray

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return self.array


def values(name: str, array: np.ndarray) -> Tensor:
    return Tensor(Values(name, array), (), array.shape)


@dataclass(frozen=True)
class Take(Op):
    """Indexes one axis by an array of integers."""

    axis: int


def take(x: Tensor, ids: Tensor, axis: int) -> Tensor:
    return Tensor(Take(axis), (x, cast(ids, INT32)), x.shape[:axis] + ids.shape + x.shape[axis + 1 :])


@dataclass(frozen=True)
class MatMul(Op):
    """NumPy's @."""


@dataclass(frozen=True)
class Softmax(Op):
    axis: int


def has_batch(shape: Shape) -> bool:
    return any(isinstance(length, Batch) for length in shape)


def reshaped(x: Tensor, shape: Shape) -> Tensor:
    """Any row-major reshape as one node, wherever the batch is."""
    if isinstance(x.op, Reshape):
        x = x.args[0]
    return x if same_axes(x.shape, shape) else Tensor(Reshape(merges=len(shape) < x.rank), (x,), shape)


def permuted(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """A transpose that may move the batch. Two in a row become one, or none."""
    if isinstance(x.op, Transpose):
        earlier = x.op.axes
        x, axes = x.args[0], tuple(earlier[axis] for axis in axes)
    if axes == tuple(range(x.rank)):
        return x
    return Tensor(Transpose(axes), (x,), tuple(x.shape[axis] for axis in axes))


def channels_first(x: Tensor) -> Tensor:
    return permuted(x, (0, x.rank - 1, *range(1, x.rank - 1)))


def channels_last(x: Tensor) -> Tensor:
    return permuted(x, (0, *range(2, x.rank), 1))


def on_channels_first(op: Native, x: Tensor, y: Tensor, *weights: Tensor) -> Tensor:
    """What takes the place of `y`, for a layer that takes the features straight after the batch."""
    return channels_last(Tensor(op, (channels_first(x), *weights), channels_first(y).shape))


def one_step(shape: Shape) -> Shape:
    """Inside a loop over time, every node keeps its time axis, with a length of 1."""
    return (shape[0], 1, *shape[2:])


def read_after(cycle: Cycle, program: Program) -> list[Tensor]:
    """The nodes of the cycle that are needed after it, at all time steps."""
    inside = set(cycle.nodes)
    read = {*program.outputs.values(), *(need for node in program.nodes if node not in inside for need in needs(node))}
    return [node for node in cycle.nodes if node in read]


def unsupported(node: Tensor) -> NnspecError:
    return NnspecError(f"{node.origin.step} cannot be exported: it uses the primitive {type(node.op).__name__}")
