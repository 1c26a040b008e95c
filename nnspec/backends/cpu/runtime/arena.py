"""The memory of one compiled program."""

from __future__ import annotations

import numpy as np

from nnspec.backends.cpu.machine import LINE
from nnspec.backends.cpu.runtime.compiled_plan import CompiledPlan, PlannedBuffer
from nnspec.ir.types import BFLOAT16, PAIR
from nnspec.loops.nest import Role
from nnspec.resources import require_memory

_AS_BITS = {BFLOAT16: "uint16", PAIR: "uint32"}  # NumPy has neither


class Arena:
    def __init__(self, plan: CompiledPlan) -> None:
        require_memory(plan.arena, "running the network", "use a smaller batch or a smaller network", extra=True)
        memory = np.zeros(plan.arena + LINE, np.uint8)
        self.memory, self._threads = memory[-memory.ctypes.data % LINE :][: plan.arena], plan.threads
        self.variables = {buffer.name: buffer for buffer in plan.buffers if buffer.role is Role.VARIABLE}
        self.updated = [name for name, buffer in self.variables.items() if buffer.written]
        self.is_prepared = False  # whether `prepare` has run since a variable was last written
        for buffer in (buffer for buffer in plan.buffers if buffer.fill):
            for cells in self.cells_of(buffer):
                cells.fill(np.float32(buffer.fill).view(np.uint32) >> 16 if buffer.dtype is BFLOAT16 else buffer.fill)

    def cells_of(self, buffer: PlannedBuffer) -> list[np.ndarray]:
        """Its part of the arena, or each thread's."""
        slot = buffer.slot
        starts = [
            slot.offset + k * slot.per_thread for k in range(self._threads if slot.per_thread >= buffer.nbytes else 1)
        ]
        return [
            self.memory[start : start + buffer.nbytes].view(_AS_BITS.get(buffer.dtype, buffer.dtype))
            for start in starts
        ]

    def read(self, name: str) -> np.ndarray:
        buffer = self.variables[name]
        value = np.empty(buffer.layout.shape, buffer.dtype)
        for laid_out, plain in buffer.layout.pieces(self.cells_of(buffer)[0], value):
            plain[...] = laid_out
        return value

    def write(self, name: str, value: np.ndarray) -> None:
        buffer = self.variables[name]
        for laid_out, plain in buffer.layout.pieces(self.cells_of(buffer)[0], value.reshape(buffer.layout.shape)):
            laid_out[...] = plain
        self.is_prepared = False
