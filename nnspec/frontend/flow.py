"""The state of an elaboration that every kind of statement shares: the steps so far, and the current value."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from nnspec.config.request import DataShapes
from nnspec.frontend.binding import Binder
from nnspec.frontend.builder import Builder
from nnspec.frontend.environment import Environment
from nnspec.frontend.expressions import ConstantEvaluator
from nnspec.frontend.naming import StepName
from nnspec.frontend.values import unknown
from nnspec.graph.nodes import LayerNode, Result, within_blocks
from nnspec.layers.registry import Layer
from nnspec.layers.shapes import feature_count
from nnspec.syntax import limits, tree
from nnspec.syntax.diagnostics import Diagnostic, SpecError, error
from nnspec.syntax.source import Source, Span

_WORK_OF_A_MESSAGE = 30


class Flow:
    def __init__(self, main: Source, data_shapes: DataShapes | None) -> None:
        self.data_shapes = data_shapes
        self.evaluator = ConstantEvaluator()
        self.steps: dict[str, LayerNode] = {}
        self.builder = Builder(self.steps, main, self.evaluator)
        self.complete = True  # every step so far was built
        self.diagnostics: dict[tuple[str, Span], Diagnostic] = {}
        self.binder = Binder(self.evaluator, self._weights_of)
        self.current: str | None = None
        self.results: dict[str, str] = {}
        self.data_needs: list[Diagnostic] = []  # what cannot be known until the data is read

    def report(self, fault: SpecError, env: Environment) -> None:
        """An error inside a block or a loop is reported once, however often it is met."""
        self.complete = False
        for diagnostic in fault.diagnostics:
            self.diagnostics.setdefault((diagnostic.code, diagnostic.span), within_blocks(diagnostic, env.blocks))
            self.evaluator.spend(_WORK_OF_A_MESSAGE, diagnostic.span)

    @contextmanager
    def reporting(self, env: Environment) -> Iterator[None]:
        """Reports a fault, and goes on after the block."""
        try:
            yield
        except SpecError as fault:
            self.report(fault, env)

    def step(self, needed_by: Span) -> LayerNode:
        """The step that made the current value."""
        if self.current is None:
            help = "start the net with a line such as `input x: [784]`"
            raise error("no-input", "there is no value here yet", needed_by, help=help)
        return self.steps[self.current]

    def seen_from(self, env: Environment, needed_by: Span) -> LayerNode:
        """The same, but a scan's body sees a sequence as one time step."""
        step = self.step(needed_by)
        return replace(step, shape=step.shape[1:]) if env.scan and len(step.shape) == 2 else step

    def steps_since(self, count: int) -> list[LayerNode]:
        return list(itertools.islice(reversed(self.steps.values()), len(self.steps) - count))[::-1]

    def latest(self, result: Result, env: Environment) -> Result:
        """After `store(h)`, `h` is the value stored."""
        return Result(env.scan.stores.get(result.step, result.step)) if env.scan else result

    def add(
        self,
        layer: Layer | None,
        name: StepName,
        span: Span,
        env: Environment,
        arguments: Mapping[str, Any],
        call: tree.CallExpr | None = None,
        also_reads: tuple[str, ...] = (),
    ) -> None:
        """Adds a step that takes the current value, and makes its result the current one."""
        values = [item for value in arguments.values() for item in (value if isinstance(value, tuple) else [value])]
        named = [value.step for value in values if isinstance(value, Result)]
        inputs = (*filter(None, [self.current]), *named, *also_reads)
        sequence = env.scan.sequence if env.scan else None
        step = LayerNode(name.full, span, layer, False, inputs, arguments, name.owner, env.blocks, sequence, call)
        self.append(replace(step, traits=layer.traits) if layer else step, env)

    def append(self, step: LayerNode, env: Environment) -> None:
        limits.check_steps(len(self.steps) + 1, step.span)
        try:
            step = self.builder.given(step) if step.is_input else self.builder.built(step)
        except SpecError as fault:
            self.report(fault, env)
            step = self.builder.failed(step)
        self.complete &= bool(step.shape)
        self.steps[step.name] = step
        self.current = self.results[step.name] = step.name

    def add_unknown(self, env: Environment, span: Span) -> None:
        """Stands in for what could not be read, so that the steps after it are not blamed."""
        self.add(None, env.naming.numbered("unknown"), span, env, {})

    def needs_data(self, message: str, span: Span, help: str) -> SpecError:
        self.data_needs.append(Diagnostic("needs-data", message, span, help=help))
        return unknown()

    def features(self, span: Span) -> int:
        if not self.step(span).shape:
            raise unknown()
        return feature_count(self.step(span).shape)

    def classes(self, span: Span) -> int:
        if self.data_shapes is None:
            help = "write the number, or name the data in `data { path = ... }`"
            raise self.needs_data("`classes` comes from the data, and there is none", span, help)
        if self.data_shapes.classes is None:
            help = "the target is read as classes when the net ends in `softmax`"
            raise error("needs-data", "this data has no classes", span, help=help)
        return self.data_shapes.classes

    def _weights_of(self, result: Result) -> str:
        return self.steps[result.step].owner if result.name in ("", result.step) else result.name
