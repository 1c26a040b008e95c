"""A compiled stage with its memory."""

from __future__ import annotations

import functools
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import psutil

from nnspec.cpu import linker
from nnspec.cpu.blueprint import Array, Blueprint
from nnspec.cpu.entry import CLOCKS_SLOT, SLOTS_BEFORE_TABLE
from nnspec.cpu.ports import Port
from nnspec.cpu.printer import print_module
from nnspec.cpu.variables import Variables
from nnspec.errors import NnspecError
from nnspec.ir.tensor import Origin
from nnspec.loops.nest import Role, Section
from nnspec.loops.schedule import FLOAT_BYTES, LINE
from nnspec.passes.plan import Call, Plan, calls, executions


class Timing(NamedTuple):
    origin: Origin
    seconds: float
    multiply_adds: int  # those really done, which Winograd's method makes fewer than the layer's


def _aligned(floats: int) -> np.ndarray:
    memory = np.zeros(floats + LINE, np.float32)
    return memory[-memory.ctypes.data // FLOAT_BYTES % LINE :][:floats]


class CpuProgram:
    def __init__(self, blueprint: Blueprint, planner: Callable[[], Plan], variables: Variables) -> None:
        self.blueprint, self._planner, self._variables = blueprint, planner, variables
        self.source, self.threads = blueprint.source, blueprint.threads
        self.memory_bytes = blueprint.arena * FLOAT_BYTES
        if self.memory_bytes > (available := psutil.virtual_memory().available):
            raise NnspecError(
                f"this needs {self.memory_bytes / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB is free",
                "use a smaller batch or a smaller network",
            )
        self._functions, self._entry = linker.link(self.source), linker.entry()
        self.arena = _aligned(blueprint.arena)
        for array in (array for array in blueprint.arrays if array.fill):
            for memory in self.memory_of(array):
                memory.fill(array.fill)

        self._inputs = [Port(array) for array in blueprint.arrays if array.role in (Role.FEED, Role.TABLE)]
        self._outputs = [Port(array) for array in blueprint.arrays if array.role is Role.OUTPUT]
        self._slots = np.zeros(SLOTS_BEFORE_TABLE + 1 + len(self._inputs) + len(self._outputs), np.int64)
        self._table = self._slots[SLOTS_BEFORE_TABLE:].data
        self._table[0], self._table_address = self.arena.ctypes.data, self._slots[SLOTS_BEFORE_TABLE:].ctypes.data

        self.variables = {array.name: array for array in blueprint.arrays if array.role is Role.VARIABLE}
        self.updated = [name for name, array in self.variables.items() if array.written]
        self._prepared = False

    @functools.cached_property
    def plan(self) -> Plan:
        return self._planner()

    def memory_of(self, array: Array) -> list[np.ndarray]:
        """Its part of the arena, or each thread's."""
        copies = self.threads if array.place.per_thread >= array.size else 1
        return [self.arena[array.place.offset + k * array.place.per_thread :][: array.size] for k in range(copies)]

    def read(self, name: str) -> np.ndarray:
        array = self.variables[name]
        value = np.empty(array.layout.shape, np.float32)
        for laid_out, plain in array.layout.pieces(self.memory_of(array)[0], value):
            plain[...] = laid_out
        return value

    def write(self, name: str, value: np.ndarray) -> None:
        array = self.variables[name]
        for laid_out, plain in array.layout.pieces(self.memory_of(array)[0], value.reshape(array.layout.shape)):
            laid_out[...] = plain
        self._prepared = False

    def __call__(self, arrays: Mapping[str, np.ndarray], steps: int = 1) -> dict[str, np.ndarray]:
        return self._run(self._functions, arrays, steps)

    def _run(self, functions: dict[str, int], arrays: Mapping[str, np.ndarray], steps: int) -> dict[str, np.ndarray]:
        with self._variables.lock:
            self._variables.lend(self)
            try:
                for port in self._inputs:
                    self._table[port.region] = port.give(arrays[port.name], steps)
                for port in self._outputs:
                    self._table[port.region] = port.make_room(steps)
                if not self._prepared:
                    self._launch(1, functions.get("prepare", 0), 0)
                    self._prepared = True
                if steps:
                    self._launch(steps, functions.get("forward", 0), functions.get("backward", 0))
                return {port.name: port.take() for port in self._outputs}
            finally:
                for port in self._inputs + self._outputs:
                    port.held = None

    def _launch(self, steps: int, first: int, second: int) -> None:
        if self.threads == 1:
            self._entry(self._table_address, 1, steps, first, second, 0)
        elif first or second:
            job = functools.partial(self._entry, self._table_address, self.threads, steps, first, second)
            self._variables.team.run(job, self.threads, self._slots)

    def time_calls(self, arrays: Mapping[str, np.ndarray], steps: int) -> dict[Call, float]:
        """Runs the steps with a clock after each kernel; seconds a step. A barrier counts for what ran before it."""
        listed = [call for steps in self.plan.sections.values() for call in calls(steps)]
        self._run(self._functions, arrays, 0)
        functions = linker.link(print_module(self.plan, timed=True))
        ticks = np.zeros(1 + len(listed), np.int64)
        self._slots[SLOTS_BEFORE_TABLE + CLOCKS_SLOT] = ticks.ctypes.data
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
