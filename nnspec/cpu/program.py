"""A compiled stage with its memory."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import psutil

from nnspec.cpu import linker
from nnspec.cpu.entry import CLOCKS_SLOT, SLOTS_BEFORE_TABLE
from nnspec.cpu.printer import print_module
from nnspec.cpu.variables import Variables
from nnspec.errors import NnspecError
from nnspec.ir.tensor import Origin
from nnspec.loops.nest import Buffer, Role, Section
from nnspec.loops.schedule import FLOAT_BYTES, LINE
from nnspec.passes.plan import Call, Plan, calls, executions

COPIED = 4096  # floats; copying a smaller array takes less time than asking NumPy for its address


class Timing(NamedTuple):
    origin: Origin
    seconds: float
    multiply_adds: int  # those really done, which Winograd's method makes fewer than the layer's


def _aligned(floats: int) -> np.ndarray:
    memory = np.zeros(floats + LINE, np.float32)
    return memory[-memory.ctypes.data // FLOAT_BYTES % LINE :][:floats]


class CpuProgram:
    def __init__(self, plan: Plan, variables: Variables) -> None:
        self.plan, self._variables = plan, variables
        self.memory_bytes = plan.arena * FLOAT_BYTES
        if self.memory_bytes > (available := psutil.virtual_memory().available):
            raise NnspecError(
                f"this needs {self.memory_bytes / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is free",
                "use a smaller batch or a smaller network",
            )
        self.source = print_module(plan)
        self._functions, self._entry = linker.link(self.source), linker.entry()
        self.arena = _aligned(plan.arena)
        for buffer in (buffer for buffer in plan.sizes if buffer.fill):
            for memory in self.memory_of(buffer):
                memory.fill(buffer.fill)

        externals = [buffer for buffer in plan.places if buffer.external]
        self._slots = np.zeros(SLOTS_BEFORE_TABLE + 1 + len(externals), np.int64)
        self._table = self._slots.ctypes.data + SLOTS_BEFORE_TABLE * self._slots.itemsize
        self._slots[SLOTS_BEFORE_TABLE] = self.arena.ctypes.data
        self._ports = [_Port(buffer, SLOTS_BEFORE_TABLE + plan.places[buffer].region) for buffer in externals]
        self._inputs = [port for port in self._ports if port.buffer.role is not Role.OUTPUT]
        self._outputs = [port for port in self._ports if port.buffer.role is Role.OUTPUT]

        self.variables = {buffer.name: buffer for buffer in plan.places if buffer.role is Role.VARIABLE}
        written = (buffer for steps in plan.sections.values() for call in calls(steps) for buffer in call.nest.writes)
        self.updated = [buffer.name for buffer in written if buffer.role is Role.VARIABLE]
        self._prepared = False

    def memory_of(self, buffer: Buffer) -> list[np.ndarray]:
        """Its part of the arena, or each thread's."""
        place, size = self.plan.places[buffer], self.plan.sizes[buffer]
        copies = self.plan.threads if place.per_thread >= size else 1
        return [self.arena[place.offset + thread * place.per_thread :][:size] for thread in range(copies)]

    def read(self, name: str) -> np.ndarray:
        buffer = self.variables[name]
        value = np.empty(buffer.shape, np.float32)
        for laid_out, plain in self.plan.layouts[buffer].pieces(self.memory_of(buffer)[0], value):
            plain[...] = laid_out
        return value

    def write(self, name: str, value: np.ndarray) -> None:
        buffer = self.variables[name]
        for laid_out, plain in self.plan.layouts[buffer].pieces(self.memory_of(buffer)[0], value.reshape(buffer.shape)):
            laid_out[...] = plain
        self._prepared = False

    def __call__(self, arrays: Mapping[str, np.ndarray], steps: int = 1) -> dict[str, np.ndarray]:
        return self._run(self._functions, arrays, steps)

    def _run(self, functions: dict[str, int], arrays: Mapping[str, np.ndarray], steps: int) -> dict[str, np.ndarray]:
        with self._variables.lock:
            self._variables.lend(self)
            for port in self._inputs:
                self._slots[port.slot] = port.give(arrays[port.buffer.name], steps)
            for port in self._outputs:
                self._slots[port.slot] = port.make_room(steps)
            if not self._prepared:
                self._launch(1, functions.get("prepare", 0), 0)
                self._prepared = True
            if steps:
                self._launch(steps, functions.get("forward", 0), functions.get("backward", 0))
            for port in self._inputs:
                port.array = None
            return {port.buffer.name: port.take() for port in self._outputs}

    def _launch(self, steps: int, first: int, second: int) -> None:
        entry, table, threads = self._entry, self._table, self.plan.threads
        if first or second:
            self._variables.team.run(lambda thread: entry(table, thread, threads, steps, first, second), threads)

    def time_calls(self, arrays: Mapping[str, np.ndarray], steps: int) -> dict[Call, float]:
        """Runs the steps with a clock after each kernel; seconds a step. A barrier counts for what ran before it."""
        listed = [call for steps in self.plan.sections.values() for call in calls(steps)]
        functions = linker.link(print_module(self.plan, timed=True)) | {"prepare": self._functions.get("prepare", 0)}
        ticks = np.zeros(1 + len(listed), np.int64)
        self._slots[SLOTS_BEFORE_TABLE + CLOCKS_SLOT] = ticks.ctypes.data
        self._run(functions, arrays, 0)
        start = time.perf_counter()
        self._run(functions, arrays, steps)
        return dict(zip(listed, ticks[1:] / ticks[1:].sum() * (time.perf_counter() - start) / steps))

    def profile(self, arrays: Mapping[str, np.ndarray], steps: int) -> list[Timing]:
        """`time_calls`, added up for each step of the spec and each direction."""
        measured = self.time_calls(arrays, steps)
        seconds: dict[Origin, float] = defaultdict(float)
        multiply_adds: dict[Origin, int] = defaultdict(int)
        for call, times in executions(self.plan.sections[Section.FORWARD] + self.plan.sections[Section.BACKWARD]):
            seconds[call.nest.origin] += measured[call]
            multiply_adds[call.nest.origin] += call.nest.product * call.nest.iterations * times
        return [Timing(origin, seconds[origin], multiply_adds[origin]) for origin in seconds]


class _Port:
    """Passes one of the caller's arrays in or out. Compiled code checks no bounds, so sizes are checked here."""

    def __init__(self, buffer: Buffer, slot: int) -> None:
        self.buffer, self.slot = buffer, slot
        self.array: np.ndarray | None = None  # keeps it alive while compiled code uses it
        self._small = np.empty((1, *buffer.shape), np.float32) if buffer.size <= COPIED else None
        self._small_address = 0 if self._small is None else self._small.ctypes.data

    def give(self, array: np.ndarray, steps: int) -> int:
        if steps == 1 and self._small is not None and array.shape == self._small.shape:
            self._small[...] = array
            return self._small_address
        self.array = array = np.ascontiguousarray(array, self.buffer.dtype)
        if self.buffer.role is Role.TABLE:
            fits = len(array) > 0 and array[0].size == self.buffer.size // self.buffer.shape[0]
        else:
            fits = array.size >= steps * self.buffer.size
        if not fits:
            raise ValueError(f"{self.buffer.name}: {array.shape} does not suit {steps} steps of {self.buffer.shape}")
        return array.ctypes.data

    def make_room(self, steps: int) -> int:
        if steps == 1 and self._small is not None:
            return self._small_address
        self.array = np.empty((steps, *self.buffer.shape), np.float32)
        return self.array.ctypes.data

    def take(self) -> np.ndarray:
        array, self.array = self.array, None
        return np.array(self._small) if array is None else array
