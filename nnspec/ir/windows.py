"""Sliding windows: the view under convolution and pooling, and its gradient. Neither is ever copied out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from nnspec.errors import ShapeError
from nnspec.ir.tensor import Op, Shape, Tensor


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    kernel: int
    stride: int = 1
    dilation: int = 1

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def positions(self, length: int) -> int:
        """The size rule; `length` includes any padding."""
        if self.span > length:
            raise ShapeError("kernel-too-large", f"a kernel that spans {self.span} does not fit in {length} cells")
        return (length - self.span) // self.stride + 1


def _taps(slides: Sequence[Slide], positions: Shape) -> Iterator[tuple[tuple, tuple]]:
    """For each cell of the kernel: its place among the windows, and the cells of the source that it meets."""
    everything = slice(None)
    for tap in np.ndindex(*(slide.kernel for slide in slides)):
        starts = [cell * slide.dilation for cell, slide in zip(tap, slides)]
        cells = [slice(at, at + (n - 1) * s.stride + 1, s.stride) for at, n, s in zip(starts, positions, slides)]
        yield (*[everything] * (1 + len(slides)), *tap), (everything, *cells)


@dataclass(frozen=True)
class Unfold(Op):
    """[batch, *lengths, *rest] -> [batch, *positions, *kernel, *rest]."""

    slides: tuple[Slide, ...]

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        result = np.empty(shape)
        for tap, cells in _taps(self.slides, shape[1:]):
            result[tap] = args[0][cells]
        return result

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return Tensor(Fold(self.slides), (g,), node.args[0].shape)


def unfold(x: Tensor, slides: Sequence[Slide]) -> Tensor:
    positions = [slide.positions(length) for slide, length in zip(slides, x.shape[1:])]
    shape = (x.shape[0], *positions, *(slide.kernel for slide in slides), *x.shape[1 + len(slides) :])
    return Tensor(Unfold(tuple(slides)), (x,), shape)


@dataclass(frozen=True)
class Fold(Op):
    """Puts each window back where `Unfold` takes it from, adding where they overlap."""

    slides: tuple[Slide, ...]

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        result = np.zeros(shape)
        for tap, cells in _taps(self.slides, args[0].shape[1:]):
            result[cells] += args[0][tap]
        return result

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return unfold(g, self.slides)


def fold(windows: Tensor, slides: Sequence[Slide]) -> Tensor:
    lengths = [(positions - 1) * slide.stride + slide.span for slide, positions in zip(slides, windows.shape[1:])]
    return Tensor(Fold(tuple(slides)), (windows,), (windows.shape[0], *lengths, *windows.shape[1 + 2 * len(slides) :]))
