"""Passes the caller's arrays in and out. Compiled code checks no bounds, so sizes are checked here."""

from __future__ import annotations

import math

import numpy as np

from nnspec.cpu.blueprint import Array
from nnspec.loops.nest import Role

COPIED = 4096  # values; copying a smaller array takes less time than asking NumPy for its address


class Port:
    def __init__(self, array: Array) -> None:
        self.name, self.region, self._dtype = array.name, array.place.region, array.dtype
        self._is_table = array.role is Role.TABLE
        self._row = tuple(array.layout.shape[self._is_table :])  # of one sample of a table, or else of one step
        self._row_size = math.prod(self._row)
        self.held: np.ndarray | None = None  # keeps it alive while compiled code uses it
        self._single = np.empty((1, *self._row) if self._row_size <= COPIED else 0, self._dtype)
        self._single_address = self._single.ctypes.data

    def give(self, values: np.ndarray, steps: int) -> int:
        """The address that compiled code is to read."""
        if steps == 1 and values.shape == self._single.shape and values.size:
            self._single[...] = values
            return self._single_address
        self.held = values = np.ascontiguousarray(values, self._dtype)
        if values.size < (1 if self._is_table else steps) * self._row_size or values.size % self._row_size:
            raise ValueError(f"{self.name}: {values.shape} does not suit {steps} steps on rows of {self._row}")
        return values.ctypes.data

    def make_room(self, steps: int) -> int:
        """The address that compiled code is to write."""
        if steps == 1 and self._single.size:
            return self._single_address
        self.held = np.empty((steps, *self._row), np.float32)
        return self.held.ctypes.data

    def take(self) -> np.ndarray:
        values, self.held = self.held, None
        return self._single.copy() if values is None else values
