"""A node of the IR, and the two primitives that Python's operators build: constants and elementwise maps."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnspec.errors import ShapeError
from nnspec.ir.scalar import OPERATIONS, Arithmetic

Shape = tuple[int, ...]


class Batch(int):
    """The length of the batch axis. Shape rules copy it, so any tensor knows whether it has one."""


@dataclass(frozen=True)
class Origin:
    """The step of the spec that a node came from, for generated comments and the profile."""

    step: str = ""
    description: str = ""
    backward: bool = False


_NOWHERE = Origin()
_origin = ContextVar("origin", default=_NOWHERE)
_serials = itertools.count()


@contextmanager
def originating(origin: Origin) -> Iterator[None]:
    """Nodes built inside this block come from `origin`."""
    token = _origin.set(origin)
    try:
        yield
    finally:
        _origin.reset(token)


class Op:
    """A primitive. The function that builds it holds its shape rule."""

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        """What the primitive means, in float64. The result need only broadcast to `shape`."""
        raise TypeError(f"{self} takes its value from outside the graph")

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor | None:
        """What `g`, the gradient of `node`, adds to that of one argument. The caller undoes broadcasting."""
        return None


class Tensor(Arithmetic):
    __slots__ = ("args", "op", "origin", "serial", "shape")

    def __init__(self, op: Op, args: tuple[Tensor, ...], shape: Shape) -> None:
        self.op = op
        self.args = args
        self.shape = shape
        self.origin = _origin.get()
        self.serial = next(_serials)  # the order of writing, which is also an order of evaluation

    def __repr__(self) -> str:
        return f"Tensor({self.op}, {list(self.shape)})"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def features(self) -> int:
        return self.shape[-1]

    @property
    def batched(self) -> bool:
        return bool(self.shape) and isinstance(self.shape[0], Batch)

    @classmethod
    def apply(cls, name: str, *args: Any) -> Tensor:
        tensors = tuple(arg if isinstance(arg, Tensor) else constant(arg) for arg in args)
        if name in _NEUTRAL:
            for kept, other in (tensors, tensors[::-1]):
                if other.op == _NEUTRAL[name]:
                    return kept
        return Tensor(Map(name), tensors, _broadcast_shape([tensor.shape for tensor in tensors]))


@dataclass(frozen=True)
class Constant(Op):
    value: float

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return np.array(self.value)


_NEUTRAL = {"add": Constant(0.0), "mul": Constant(1.0)}


def constant(value: float) -> Tensor:
    return Tensor(Constant(float(value)), (), ())


@dataclass(frozen=True)
class Map(Op):
    """One scalar operation on each element, with NumPy's broadcasting."""

    name: str

    def evaluate(self, shape: Shape, *args: np.ndarray) -> np.ndarray:
        return OPERATIONS[self.name].evaluate(*args)

    def gradient(self, node: Tensor, g: Tensor, position: int) -> Tensor | None:
        rule = OPERATIONS[self.name].derivatives[position]
        return rule(g, node, *node.args) if rule else None


def _broadcast_shape(shapes: list[Shape]) -> Shape:
    result = []
    for lengths in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        if len(set(lengths) - {1}) > 1:
            raise ShapeError("shape-mismatch", "shapes differ: " + " and ".join(str(list(s)) for s in shapes if s))
        result.append(max(lengths, key=lambda length: (length, isinstance(length, Batch))))
    return tuple(reversed(result))
