"""Primitives that move values without computing. Each one's gradient is another of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnspec.errors import ShapeError
from nnspec.ir.tensor import Op, Tensor, cast, with_axes_of
from nnspec.ir.tensor import broadcast as broadcast
from nnspec.ir.types import FLOAT32, INT32, Shape, named, resized, same_axes


@dataclass(frozen=True)
class Transpose(Op):
    axes: tuple[int, ...]

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return args[0].transpose(self.axes)

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return transpose(g, *(self.axes.index(axis) for axis in range(g.rank)))


def transpose(x: Tensor, *axes: int) -> Tensor:
    """Reorders the axes, or reverses them if none are given. The batch stays first."""
    axes = axes or tuple(reversed(range(x.rank)))
    assert not x.batched or axes[0] == 0
    return x if axes == tuple(range(x.rank)) else Tensor(Transpose(axes), (x,), tuple(x.shape[axis] for axis in axes))


@dataclass(frozen=True)
class Reshape(Op):
    """Only splits axes, or only merges them, so that one side's index is a sum over the other's."""

    merges: bool

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return args[0].reshape(shape)

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return reshape(g, node.args[0].shape)


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Row-major. Leading axes that stay as they are keep their names."""
    shape = tuple(shape)
    if math.prod(shape) != x.size:
        raise ShapeError("shape-mismatch", f"{x.size} values cannot fill the shape {list(shape)}")
    shape = tuple(named(n, x.shape[k]) if shape[: k + 1] == x.shape[: k + 1] else n for k, n in enumerate(shape))
    if same_axes(shape, x.shape):
        return x
    before, after = _cuts(x.shape), _cuts(shape)
    if before <= after or after <= before:
        return Tensor(Reshape(merges=after < before), (x,), shape)
    common = [high // low for low, high in itertools.pairwise(sorted(before & after))]
    if x.batched:
        common = [x.shape[0], *common[x.shape[0] > 1 :]]
    return reshape(reshape(x, common), shape)


def _cuts(shape: Shape) -> set[int]:
    return {math.prod(shape[:axis]) for axis in range(len(shape) + 1)}


Margins = tuple[tuple[int, int], ...]  # cells before and after, for each axis


@dataclass(frozen=True)
class Pad(Op):
    margins: Margins
    fill: float

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return np.pad(args[0], self.margins, constant_values=self.fill)

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return crop(g, self.margins)


@dataclass(frozen=True)
class Crop(Op):
    margins: Margins

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return args[0][tuple(slice(before, -after or None) for before, after in self.margins)]

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return pad(g, self.margins)


def _resized(x: Tensor, op: Pad | Crop, sign: int) -> Tensor:
    shape = tuple(resized(n, n + sign * sum(margin)) for n, margin in zip(x.shape, op.margins, strict=True))
    assert not x.batched or shape[0] == x.shape[0]
    return x if shape == x.shape else Tensor(op, (x,), shape)


def pad(x: Tensor, margins: Margins, fill: float = 0.0) -> Tensor:
    return _resized(cast(x, FLOAT32), Pad(margins, fill), 1)


def crop(x: Tensor, margins: Margins) -> Tensor:
    return _resized(x, Crop(margins), -1)


def narrow(x: Tensor, axis: int, start: int, length: int) -> Tensor:
    """`length` cells of one axis, from `start`."""
    margins = [(0, 0)] * x.rank
    margins[axis] = (start, x.shape[axis] - start - length)
    return crop(x, tuple(margins))


def split(x: Tensor, parts: int, axis: int = -1) -> list[Tensor]:
    length = x.shape[axis] // parts
    return [narrow(x, axis, part * length, length) for part in range(parts)]


@dataclass(frozen=True)
class Concat(Op):
    axis: int

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return np.concatenate(args, self.axis)

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        lengths = [arg.shape[self.axis] for arg in node.args]
        return narrow(g, self.axis, sum(lengths[:position]), lengths[position])


def concat(parts: Sequence[Tensor], axis: int = -1) -> Tensor:
    axis %= parts[0].rank
    if len({(part.rank, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        raise ShapeError("shape-mismatch", "shapes differ: " + " and ".join(str(list(part.shape)) for part in parts))
    if len(parts) == 1:
        return parts[0]
    dims = [named(*lengths) for lengths in zip(*(part.shape for part in parts))]
    dims[axis] = resized(dims[axis], sum(part.shape[axis] for part in parts))
    dtype = parts[0].dtype if len({part.dtype for part in parts}) == 1 else FLOAT32
    return Tensor(Concat(axis), tuple(with_axes_of(tuple(dims), cast(part, dtype)) for part in parts), tuple(dims))


@dataclass(frozen=True)
class Gather(Op):
    """rows[ids]. Nothing checks the ids: that is the caller's job."""

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        rows, ids = args
        return rows[ids]

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor | None:
        rows, ids = node.args
        return None if position else Tensor(Scatter(), (g, ids), rows.shape)


def gather(rows: Tensor, ids: Tensor) -> Tensor:
    return Tensor(Gather(), (rows, cast(ids, INT32)), ids.shape + rows.shape[1:])


@dataclass(frozen=True)
class Scatter(Op):
    """result[ids] += values."""

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        values, ids = args
        result = np.zeros(shape)
        np.add.at(result, ids, values)
        return result
