"""Each program keeps the variables in a layout of its own. This knows which copies are current."""

from __future__ import annotations

import mmap
import threading
from typing import Protocol

import numpy as np

from nnspec.backends.cpu.machine import FLOAT_BYTES
from nnspec.backends.cpu.runtime.compiled_plan import PlannedBuffer

LARGE = 2**18  # values


class Holder(Protocol):
    variables: dict[str, PlannedBuffer]
    updated: list[str]

    def read(self, name: str) -> np.ndarray: ...

    def write(self, name: str, value: np.ndarray) -> None: ...


class Variables:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._written: dict[str, np.ndarray] = {}  # from outside, and not yet in any program
        self._current: dict[str, list[Holder]] = {}
        self._borrower: Holder | None = None

    def read(self, name: str) -> np.ndarray:
        with self.lock:
            holders = self._current[name]
            return holders[0].read(name) if holders else self._written[name].copy()

    def write(self, name: str, value: np.ndarray) -> None:
        with self.lock:
            self._written[name], self._current[name], self._borrower = _copy(value), [], None

    def lend(self, executable: Holder) -> None:
        """Brings the program's copies up to date, and makes them the only ones of those that it is about to change."""
        if executable is self._borrower:
            return
        for name in executable.variables:
            holders = self._current.setdefault(name, [executable])  # one never written is zero, as a new arena is
            if executable not in holders:
                executable.write(name, holders[0].read(name) if holders else self._written[name])
                holders.append(executable)
                self._written.pop(name, None)
        self._current.update({name: [executable] for name in executable.updated})
        self._borrower = executable


def _copy(value: np.ndarray) -> np.ndarray:
    """A large one gets pages of its own, which go back to the system as soon as a program has taken it over."""
    if np.size(value) < LARGE:
        return np.array(value, np.float32)
    copy = np.ndarray(value.shape, np.float32, mmap.mmap(-1, FLOAT_BYTES * value.size, mmap.MAP_PRIVATE))
    copy[...] = value
    return copy
