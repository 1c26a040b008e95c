"""Primitives that combine values along axes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from nnspec.errors import ShapeError
from nnspec.ir.scalar import equal, where
from nnspec.ir.sources import iota
from nnspec.ir.tensor import Op, Tensor, cast, originating, with_axes_of
from nnspec.ir.types import FLOAT32, INT32, DType, Shape, named
from nnspec.ir.views import broadcast, reshape

Axes = int | Iterable[int] | None  # None is every axis
_LARGEST_COPY = 2**22  # values


@dataclass(frozen=True)
class Reduce(Op):
    """The sum or the max over some axes, which stay with length 1."""

    kind: str
    axes: tuple[int, ...]

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return {"sum": np.sum, "max": np.max}[self.kind](args[0], self.axes, keepdims=True)  # type: ignore[operator]

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        (x,) = node.args
        if self.kind == "sum":
            return broadcast(g, x.shape)
        with originating(node.origin):  # found on the way forward, so that x need not be kept
            winner = _first_position_of(node, x, self.axes)
        return where(equal(_positions(x, self.axes), winner), g, 0)


def _axes(x: Tensor, axes: Axes) -> tuple[int, ...]:
    listed = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    return tuple(sorted(axis % x.rank for axis in listed))


def _without(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return reshape(x, [n for axis, n in enumerate(x.shape) if axis not in axes])


def _reduce(kind: str, x: Tensor, axes: tuple[int, ...], keep: bool) -> Tensor:
    x = x if kind == "max" and x.dtype is INT32 else cast(x, FLOAT32)
    if not axes:
        return x
    result = Tensor(Reduce(kind, axes), (x,), tuple(1 if axis in axes else n for axis, n in enumerate(x.shape)))
    return result if keep else _without(result, axes)


def total(x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
    return _reduce("sum", x, _axes(x, axes), keep)


def mean(x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
    return total(x, axes, keep) / math.prod(x.shape[axis] for axis in _axes(x, axes))


def largest(x: Tensor, axes: Axes = None, keep: bool = False) -> Tensor:
    """NaN wins. Of several equal winners, the first takes the gradient."""
    return _reduce("max", x, _axes(x, axes), keep)


def argmax(x: Tensor, axis: int = -1) -> Tensor:
    axes = _axes(x, axis)
    return _without(_first_position_of(largest(x, axes, keep=True), x, axes), axes)


def _positions(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return iota(*(n if axis in axes else 1 for axis, n in enumerate(x.shape)), dtype=INT32)


def _first_position_of(value: Tensor, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    positions = _positions(x, axes)
    return -largest(where(x < value, -positions.size, -positions), axes, keep=True)


@dataclass(frozen=True)
class Einsum(Op):
    """A batched matrix product in Einstein's notation. Each letter stands in at least two of the three terms."""

    left: str
    right: str
    result: str
    precision: DType | None = None  # of its operands, if the program's own will not do

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        left, right = args
        letter, length = max(zip(self.left, left.shape), key=lambda item: item[1] * (item[0] not in self.right))
        if left.size > _LARGEST_COPY and length > 1 and letter not in self.right:  # NumPy would copy windows out
            halves = np.array_split(left, 2, self.left.index(letter))
            return np.concatenate([self.evaluate(shape, half, right) for half in halves], self.result.index(letter))
        return np.einsum(f"{self.left},{self.right}->{self.result}", left, right, optimize=True)

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        left, right = node.args
        if position == 0:
            return einsum(f"{self.result},{self.right}->{self.left}", g, right, self.precision)
        return einsum(f"{self.left},{self.result}->{self.right}", left, g, self.precision)


def einsum(formula: str, left: Tensor, right: Tensor, precision: DType | None = None) -> Tensor:
    of_left, of_right, of_result = formula.replace("->", ",").split(",")
    op = Einsum(of_left, of_right, of_result, precision)
    lengths: dict[str, int] = {}
    for letter, length in zip(op.left + op.right, left.shape + right.shape, strict=True):
        if lengths.setdefault(letter, length) != length:
            raise ShapeError("shape-mismatch", f"cannot multiply {list(left.shape)} by {list(right.shape)}")
        lengths[letter] = named(lengths[letter], length)
    args = (with_axes_of(tuple(map(lengths.__getitem__, of)), x) for of, x in ((op.left, left), (op.right, right)))
    return Tensor(op, tuple(cast(arg, FLOAT32) for arg in args), tuple(lengths[letter] for letter in op.result))


Matrix = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Mix(Op):
    """Multiplies consecutive axes, from `axis` on, by small constant matrices: the transforms of Winograd's method."""

    matrices: tuple[Matrix, ...]
    axis: int

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        (x,) = args
        for axis, matrix in enumerate(self.matrices, self.axis):
            x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
        return x

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return mix(g, [tuple(zip(*matrix)) for matrix in self.matrices], self.axis)


def mix(x: Tensor, matrices: Iterable[Matrix], axis: int) -> Tensor:
    op = Mix(tuple(matrices), axis)
    return Tensor(op, (x,), (*x.shape[:axis], *map(len, op.matrices), *x.shape[axis + len(op.matrices) :]))
