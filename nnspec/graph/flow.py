"""The state of an elaboration that every kind of statement shares: the steps so far, and the current value."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from nnspec.data.wants import Facts
from nnspec.graph.binding import Binder
from nnspec.graph.builder import Builder
from nnspec.graph.expressions import Evaluator
from nnspec.graph.naming import StepName
from nnspec.graph.place import Place
from nnspec.graph.steps import Step
from nnspec.graph.values import Result, unknown
from nnspec.layers.shapes import feature_count
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import Diagnostic, SpecError, error
from nnspec.syntax.source import Source, Span

_WORK_OF_A_MESSAGE = 30


class Flow:
    def __init__(self, main: Source, facts: Facts | None) -> None:
        self.facts = facts
        self.evaluator = Evaluator()
        self.builder = Builder(main, self.evaluator)
        self.steps = self.builder.steps
        self.binder = Binder(self.evaluator, self._weights_of)
        self.current: str | None = None
        self.results: dict[str, str] = {}
        self.data_needs: list[Diagnostic] = []  # what cannot be known until the data is read

    def report(self, fault: SpecError, place: Place) -> None:
        self.builder.report(fault, place.blocks)
        for diagnostic in fault.diagnostics:
            self.evaluator.spend(_WORK_OF_A_MESSAGE, diagnostic.span)

    @contextmanager
    def reporting(self, place: Place) -> Iterator[None]:
        """Reports a fault, and goes on after the block."""
        try:
            yield
        except SpecError as fault:
            self.report(fault, place)

    def step(self, needed_by: Span) -> Step:
        """The step that made the current value."""
        if self.current is None:
            help = "start the net with a line such as `input x: [784]`"
            raise error("no-input", "there is no value here yet", needed_by, help=help)
        return self.steps[self.current]

    def seen_from(self, place: Place, needed_by: Span) -> Step:
        """The same, but a scan's body sees a sequence as one time step."""
        step = self.step(needed_by)
        return replace(step, shape=step.shape[1:]) if place.scan and len(step.shape) == 2 else step

    def steps_since(self, count: int) -> list[Step]:
        return list(itertools.islice(reversed(self.steps.values()), len(self.steps) - count))[::-1]

    def latest(self, result: Result, place: Place) -> Result:
        """After `store(h)`, `h` is the value stored."""
        return Result(place.scan.stores.get(result.step, result.step)) if place.scan else result

    def add(
        self,
        kind: str,
        name: StepName,
        span: Span,
        place: Place,
        arguments: Mapping[str, Any],
        call: tree.Call | None = None,
        also_reads: tuple[str, ...] = (),
    ) -> None:
        """Adds a step that takes the current value, and makes its result the current one."""
        values = [item for value in arguments.values() for item in (value if isinstance(value, tuple) else [value])]
        named = [value.step for value in values if isinstance(value, Result)]
        inputs = (*filter(None, [self.current]), *named, *also_reads)
        sequence = place.scan.sequence if place.scan else None
        self.builder.add(Step(name.full, kind, span, inputs, arguments, name.owner, place.blocks, sequence, call))
        self.current = self.results[name.full] = name.full

    def add_unknown(self, place: Place, span: Span) -> None:
        """Stands in for what could not be read, so that the steps after it are not blamed."""
        self.add("unknown", place.naming.numbered("unknown"), span, place, {})

    def needs_data(self, message: str, span: Span, help: str) -> SpecError:
        self.data_needs.append(Diagnostic("needs-data", message, span, help=help))
        return unknown()

    def features(self, span: Span) -> int:
        if not self.step(span).shape:
            raise unknown()
        return feature_count(self.step(span).shape)

    def classes(self, span: Span) -> int:
        if self.facts is None:
            help = "write the number, or name the data in `data { path = ... }`"
            raise self.needs_data("`classes` comes from the data, and there is none", span, help)
        if self.facts.classes is None:
            help = "the target is read as classes when the net ends in `softmax`"
            raise error("needs-data", "this data has no classes", span, help=help)
        return self.facts.classes

    def _weights_of(self, result: Result) -> str:
        return self.steps[result.step].owner if result.name in ("", result.step) else result.name
