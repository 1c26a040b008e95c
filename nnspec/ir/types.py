"""A tensor's type: its shape, in which the batch and time axes are named, and the type of its elements."""

from __future__ import annotations

import enum

Shape = tuple[int, ...]


class Dim(int):
    """The length of a named axis. Shape rules pass the name from a primitive's operands to its result."""


class Batch(Dim):
    """The axis along which samples lie."""


class Time(Dim):
    """The axis along which a sequence's steps lie, and a recurrence runs."""


def resized(dim: int, length: int) -> int:
    """The same axis with another length."""
    return type(dim)(length)


def named(*dims: int) -> int:
    """Of lengths that are equal or broadcast, the longest, and among those one with a name."""
    return max(dims, key=lambda dim: (dim, isinstance(dim, Batch), isinstance(dim, Time)))


def same_axes(first: Shape, second: Shape) -> bool:
    return first == second and list(map(type, first)) == list(map(type, second))


class DType(enum.StrEnum):
    """Those that NumPy has are spelt as it spells them."""

    BOOL = "bool"
    UINT8 = "uint8"  # pixels, as stored
    INT32 = "int32"  # ids, classes, row numbers and positions
    FLOAT32 = "float32"
    # Only inside a back end:
    FLOAT64 = "float64"  # long sums
    BFLOAT16 = "bfloat16"  # a float32 that is stored with 8 significant bits
    PAIR = "bfloat16x2"  # two terms of a product's sum

    @property
    def itemsize(self) -> int:
        return {"bool": 1, "uint8": 1, "bfloat16": 2, "float64": 8}.get(self, 4)

    @property
    def is_float(self) -> bool:
        return "float" in self

    def scalar(self, value: float) -> float:
        """The value as a Python number of this type."""
        return float(value) if self.is_float else bool(value) if self is DType.BOOL else int(value)


BOOL, UINT8, INT32, FLOAT32, FLOAT64, BFLOAT16, PAIR = DType
