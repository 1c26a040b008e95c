"""All of a plan that running it needs, in a form that can be cached, so that a second run skips the passes."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import NamedTuple

from nnspec.cpu import cache
from nnspec.cpu.printer import print_module
from nnspec.ir.sources import State
from nnspec.ir.stage import Stage, needs
from nnspec.loops.nest import Role
from nnspec.passes.layout import Layout
from nnspec.passes.plan import Place, Plan, calls


class Array(NamedTuple):
    name: str
    role: Role
    dtype: str
    fill: float | None
    written: bool
    size: int  # as allocated; 0 for the caller's
    place: Place
    layout: Layout


@dataclass(frozen=True)
class Blueprint:
    source: str
    threads: int
    arena: int
    arrays: list[Array]

    @classmethod
    def of(cls, plan: Plan) -> Blueprint:
        written = {buffer for steps in plan.sections.values() for call in calls(steps) for buffer in call.nest.writes}
        arrays = [
            Array(b.name, b.role, b.dtype, b.fill, b in written, plan.sizes.get(b, 0), place, plan.layouts[b])
            for b, place in plan.places.items()
        ]
        return cls(print_module(plan), plan.threads, plan.arena, arrays)

    @classmethod
    def cached(cls, stage: Stage, options: object, planner: Callable[[], Plan]) -> Blueprint:
        key = cache.symbol_for(repr((options, _spelt(stage))))
        if stored := cache.fetch(key):
            fields = json.loads(stored)
            arrays = [
                Array(name, Role(role), *middle, Place(*place), Layout(*layout))  # type: ignore[call-arg]
                for name, role, *middle, place, layout in fields.pop("arrays")
            ]
            return cls(**fields, arrays=arrays)
        blueprint = cls.of(planner())
        cache.keep(key, json.dumps(asdict(blueprint)).encode())
        return blueprint


def _spelt(stage: Stage) -> list:
    """Everything about a stage that its plan depends on."""
    numbers = {node: number for number, node in enumerate(stage.nodes)}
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
    outputs = {name: numbers[node] for name, node in stage.outputs.items()}
    return [nodes, outputs, {numbers[target]: numbers[value] for target, value in stage.updates.items()}]
