"""All of a plan that running it needs, in a form that can be cached, so that a second run skips the passes."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from nnspec.backends.cpu.codegen.printer import print_module
from nnspec.backends.cpu.passes.layout import Layout
from nnspec.backends.cpu.passes.plan import BufferSlot, Plan, calls
from nnspec.backends.cpu.runtime import cache
from nnspec.ir.program import Program, needs
from nnspec.ir.sources import State
from nnspec.ir.types import DType
from nnspec.loops.nest import Role


class PlannedBuffer(NamedTuple):
    name: str
    role: Role
    dtype: DType
    fill: float | None
    written: bool
    nbytes: int  # as allocated; 0 for the caller's
    slot: BufferSlot
    layout: Layout


@dataclass(frozen=True)
class CompiledPlan:
    source: str
    threads: int
    arena: int
    buffers: list[PlannedBuffer]

    @classmethod
    def of(cls, plan: Plan) -> CompiledPlan:
        written = {buffer for steps in plan.sections.values() for call in calls(steps) for buffer in call.nest.writes}
        buffers = [
            PlannedBuffer(b.name, b.role, b.dtype, b.fill, b in written, plan.sizes.get(b, 0), place, plan.layouts[b])
            for b, place in plan.places.items()
        ]
        return cls(print_module(plan), plan.threads, plan.arena, buffers)

    @classmethod
    def cached(cls, program: Program, options: object, planner: Callable[[], Plan]) -> CompiledPlan:
        key = cache.symbol_for(repr((options, _spelt(program))))
        if stored := cache.fetch(key):
            fields = json.loads(stored)
            buffers = [
                PlannedBuffer(name, Role(role), DType(dtype), *middle, BufferSlot(*place), Layout(*layout))  # type: ignore[call-arg]
                for name, role, dtype, *middle, place, layout in fields.pop("buffers")
            ]
            return cls(**fields, buffers=buffers)
        compiled_plan = cls.of(planner())
        cache.keep(key, json.dumps(asdict(compiled_plan)).encode())
        return compiled_plan


def _spelt(program: Program) -> list:
    """Everything about a program that its plan depends on."""
    numbers = {node: number for number, node in enumerate(program.nodes)}
    nodes = [
        (
            ("state", node.op.reverse) if isinstance(node.op, State) else node.op,
            [numbers[need] for need in needs(node)],
            node.shape,
            node.batched,
            node.origin,
        )
        for node in numbers
    ]
    outputs = {name: numbers[node] for name, node in program.outputs.items()}
    return [
        program.precision,
        nodes,
        outputs,
        {numbers[target]: numbers[value] for target, value in program.updates.items()},
    ]
