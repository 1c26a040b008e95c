"""Sliding windows: the view under convolution and pooling, and its gradient. Neither is ever copied out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nnspec.errors import ShapeError
from nnspec.ir.tensor import Op, Tensor
from nnspec.ir.types import Shape, resized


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


@dataclass(frozen=True)
class Unfold(Op):
    """[batch, *lengths, *rest] -> [batch, *positions, *kernel, *rest]."""

    slides: tuple[Slide, ...]

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        (x,), count = args, len(self.slides)
        along = list(zip(x.strides[1:], self.slides))
        steps = [stride * slide.stride for stride, slide in along] + [
            stride * slide.dilation for stride, slide in along
        ]
        return np.lib.stride_tricks.as_strided(x, shape, (x.strides[0], *steps, *x.strides[1 + count :]))

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return Tensor(Fold(self.slides), (g,), node.args[0].shape)


def unfold(x: Tensor, slides: Sequence[Slide]) -> Tensor:
    positions = [resized(length, slide.positions(length)) for slide, length in zip(slides, x.shape[1:])]
    shape = (x.shape[0], *positions, *(slide.kernel for slide in slides), *x.shape[1 + len(slides) :])
    return Tensor(Unfold(tuple(slides)), (x,), shape)


@dataclass(frozen=True)
class Fold(Op):
    """Puts each window back where `Unfold` takes it from, adding where they overlap."""

    slides: tuple[Slide, ...]

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        result = np.zeros(shape)
        windows, every_position = Unfold(self.slides).evaluate(args[0].shape, result), [slice(None)] * len(self.slides)
        for tap in np.ndindex(*(slide.kernel for slide in self.slides)):
            windows[:, *every_position, *tap] += args[0][:, *every_position, *tap]
        return result

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor:
        return unfold(g, self.slides)


def fold(windows: Tensor, slides: Sequence[Slide]) -> Tensor:
    lengths = [resized(n, (n - 1) * slide.stride + slide.span) for slide, n in zip(slides, windows.shape[1:])]
    return Tensor(Fold(tuple(slides)), (windows,), (windows.shape[0], *lengths, *windows.shape[1 + 2 * len(slides) :]))
