"""The CPU back end, as the rest of nnspec sees it."""

from __future__ import annotations

import functools
import time
from collections.abc import Callable

import numpy as np

from nnspec.cpu.blueprint import Blueprint
from nnspec.cpu.host import host, usable_cores
from nnspec.cpu.program import CpuProgram
from nnspec.cpu.team import Teams
from nnspec.cpu.variables import Variables
from nnspec.ir.reductions import einsum
from nnspec.ir.sources import variable
from nnspec.ir.stage import Stage
from nnspec.ir.tensor import Batch
from nnspec.loops.schedule import FLOAT_BYTES, Machine
from nnspec.passes.pipeline import plan
from nnspec.passes.plan import Plan


class CpuBackend:
    def __init__(self, threads: int | None = None, machine: Machine | None = None) -> None:
        """A `machine` replaces the host's vector width and threads, and all its threads are used on any stage."""
        self._machine = machine or host().machine(threads or usable_cores())
        self._every_thread = machine is not None
        self._variables, self._teams = Variables(), Teams()
        self.threads = self._machine.threads

    def capacity(self, batch: int) -> int:
        """The batch to compile for: a multiple of the threads, if that adds few dead samples."""
        rounded = -(-batch // self.threads) * self.threads
        return rounded if rounded <= 1.2 * batch else batch

    def source(self, stage: Stage) -> str:
        return self._blueprint(stage).source

    def memory_bytes(self, stage: Stage) -> int:
        return self._planner(stage)().arena * FLOAT_BYTES

    def compile(self, stage: Stage) -> CpuProgram:
        return CpuProgram(self._blueprint(stage), self._planner(stage), self._variables, self._teams)

    def _planner(self, stage: Stage) -> Callable[[], Plan]:
        return functools.partial(plan, stage, self._machine, self._every_thread)

    def _blueprint(self, stage: Stage) -> Blueprint:
        return Blueprint.cached(stage, (self._machine, self._every_thread), self._planner(stage))

    def read(self, name: str) -> np.ndarray:
        return self._variables.read(name)

    def write(self, name: str, value: np.ndarray) -> None:
        self._variables.write(name, value)

    def peak_multiply_adds(self) -> float:
        """A second, on all threads: the best of a few runs of a product that stays in each core's first cache."""
        x = variable("x", (Batch(self.threads), 96, 256))
        w = variable("w", (256, self._machine.panel))
        y = variable("y", (*x.shape[:2], w.features))
        program = CpuBackend(machine=self._machine).compile(Stage({}, {y: einsum("nri,io->nro", x, w)}))
        steps, best = 1000, float("inf")
        for _ in range(10):
            start = time.perf_counter()
            program({}, steps)
            best = min(best, time.perf_counter() - start)
        return steps * x.size * w.features / best
