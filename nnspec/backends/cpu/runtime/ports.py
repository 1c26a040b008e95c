"""Passes the caller's arrays in and out. Compiled code checks no bounds, so sizes are checked here.

A small network's whole call takes a few microseconds, so each line here counts.
"""

from __future__ import annotations

import ctypes
import math

import numpy as np

from nnspec.backends.cpu.runtime.compiled_plan import PlannedBuffer
from nnspec.loops.nest import Role

COPIED = 1024  # values; copying a smaller array takes less time than finding its address


class Port:
    """Keeps one slot of a program's table pointing at the right memory."""

    def __init__(self, buffer: PlannedBuffer, table: memoryview) -> None:
        self.name, self._table, self._region, self._dtype = (
            buffer.name,
            table,
            buffer.slot.region,
            np.dtype(buffer.dtype),
        )
        self._is_table = buffer.role is Role.ROWS
        self._row = tuple(buffer.layout.shape[self._is_table :])  # of one sample of a table, or else of one step
        self._row_size = math.prod(self._row)
        self._single_shape = (1, *self._row) if self._row_size <= COPIED else None
        self._single = np.empty(self._single_shape or 1, self._dtype)
        self._single_address = _address(self._single)
        self._feed: np.ndarray | None = None  # the last one, which the table still points at

    def give(self, values: np.ndarray, steps: int) -> np.ndarray:
        """Returns what compiled code will read, which the caller must keep alive."""
        if values is self._feed and steps == 1:
            return values
        if self._is_table and values.shape == self._single_shape:
            self._single[...] = values
            self._table[self._region] = self._single_address
            return self._single
        values = np.ascontiguousarray(values, self._dtype)
        if values.size < (1 if self._is_table else steps or 1) * self._row_size or values.size % self._row_size:
            raise ValueError(f"{self.name}: {values.shape} does not suit {steps} steps on rows of {self._row}")
        self._table[self._region], self._feed = _address(values), None if self._is_table else values
        return values

    def make_room(self, steps: int) -> np.ndarray:
        """Returns what compiled code will write, to be passed to `kept` afterwards."""
        if steps == 1 and self._single_shape:
            self._table[self._region] = self._single_address
            return self._single
        values = np.empty((steps, *self._row), self._dtype)
        self._table[self._region] = _address(values)
        return values

    def kept(self, values: np.ndarray) -> np.ndarray:
        return values.copy() if values is self._single else values


def _address(values: np.ndarray) -> int:
    if values.size and values.flags.writeable:
        return ctypes.addressof(ctypes.c_char.from_buffer(values))  # type: ignore[arg-type]
    return values.ctypes.data  # three times as slow
