"""The statements of a net that apply no layer: `input`, `output`, `state`, `let` and `expect`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from nnspec.argument_types import Size, spelled
from nnspec.graph.definitions import define
from nnspec.graph.flow import Flow
from nnspec.graph.naming import check_name, duplicate
from nnspec.graph.place import Place
from nnspec.graph.settings import Expectation
from nnspec.graph.steps import Step
from nnspec.graph.values import Result
from nnspec.ir.sources import MAX_ROWS
from nnspec.ir.tensor import Shape
from nnspec.syntax import limits, tree
from nnspec.syntax.diagnostics import error


class Declarations:
    def __init__(self, flow: Flow, blocks: Collection[str]) -> None:
        self.outputs: dict[str, tuple[tree.Name, str]] = {}
        self._flow = flow
        self._blocks = blocks
        self._about_totals: dict[tree.Expect, Place] = {}

    def declare(self, node: tree.Statement, place: Place) -> None:
        match node:
            case tree.Input():
                self._input(node, place)
            case tree.Output():
                self._output(node, place)
            case tree.State():
                self._state(node, place)
            case tree.Let():
                define(node.name, node.value, place, place, self._flow.evaluator)
            case tree.Expect() if not place.unsure:
                self._expect(node, place)

    def check_totals(self, totals: Mapping[str, int]) -> None:
        """The expectations that had to wait for the whole network."""
        for node, place in self._about_totals.items():
            with self._flow.reporting(place):
                Expectation(node, place.names).check(totals)

    def _input(self, node: tree.Input, place: Place) -> None:
        flow, name = self._flow, place.naming.chosen(node.name.text, place.in_loop).full
        shape: Shape = ()
        with flow.reporting(place):
            _require_top_level(node, "input", place)
            shape = self._input_shape(node, place)
        ids, counted = None, False
        with flow.reporting(place):
            ids, counted = self._ids(node, shape, place), True
        flow.builder.add(Step(name, "input", node.span, owner=name, shape=shape, ids=ids))
        flow.current = flow.results[name] = name
        if not counted:
            flow.add_unknown(place, node.span)
        place.define(node.name, Result(flow.current))
        check_name(node.name, self._blocks)

    def _ids(self, node: tree.Input, shape: Shape, place: Place) -> int | None:
        if not node.ids:
            return self._flow.facts.ids.get(node.name.text) if self._flow.facts else None
        if len(shape) == 3:
            raise error("bad-argument", "ids come as [steps] or [height, width]", node.span)
        count = self._flow.binder.checked(node.ids, place.names, "the number of ids", Size)
        if count > MAX_ROWS:
            raise limits.exceeded(f"an input may hold at most {MAX_ROWS:,} different ids", node.ids.span)
        return count

    def _input_shape(self, node: tree.Input, place: Place) -> Shape:
        flow, name = self._flow, node.name.text
        if not node.shape:
            if flow.facts and name in flow.facts.shapes:
                return tuple(flow.facts.shapes[name])
            message, help = f"nothing gives the shape of `{name}`", f"write it, as in `input {name}: [784]`"
            if flow.facts:
                raise error("needs-data", message, node.span, help=help)
            raise flow.needs_data(message, node.span, help + ", or name the data in `data { path = ... }`")
        shape = flow.binder.checked(node.shape, place.names, "a shape", tuple[Size, ...])
        if not 1 <= len(shape) <= 3:
            message = "a shape is [features], [steps, features] or [channels, height, width]"
            raise error("bad-argument", message, node.shape.span, help="leave the batch out" if shape else None)
        return shape

    def _output(self, node: tree.Output, place: Place) -> None:
        _require_top_level(node, "output", place)
        name, step = node.name.text, self._flow.step(node.span).name
        if name in self.outputs and not place.unsure:
            raise duplicate(f"an output named `{name}`", node.name, self.outputs[name][0])
        self.outputs[name] = (node.name, step)
        if place.names.get(name) == Result(step):
            return
        if isinstance(place.names.get(name), Result):
            help = f"`output` marks the current value; to mark that one, write `{name} -> output {name}`"
            raise duplicate(f"a result named `{name}`", node.name, place.definitions.get(name), help)
        self._flow.results[name] = step
        place.define(node.name, Result(step))
        check_name(node.name, self._blocks)

    def _state(self, node: tree.State, place: Place) -> None:
        flow, name = self._flow, place.naming.chosen(node.name.text, place.in_loop)
        arguments: dict[str, Any] = {}
        with flow.reporting(place):
            if not place.scan:
                raise error("misplaced", "a state belongs in a scan", node.span)
            place.scan.states[name.full] = node
            (arguments["size"],) = flow.binder.checked(node.shape, place.names, "a state's shape", tuple[Size])
        before, flow.current = flow.current, place.scan.sequence if place.scan else flow.current
        flow.add("state", name, node.span, place, arguments)
        flow.current = before
        place.define(node.name, Result(name.full))
        check_name(node.name, self._blocks)

    def _expect(self, node: tree.Expect, place: Place) -> None:
        undefined = {part.text for part in tree.walk(node) if isinstance(part, tree.Name)} - place.names.keys()
        if undefined & {"params", "macs"}:
            self._about_totals[node] = place
            return
        wanted = self._flow.evaluator.definite(node.claim, place.names)
        if not isinstance(wanted, tuple):
            Expectation(node, place.names).check({})
            return
        wanted = self._flow.binder.checked(node.claim, place.names, "a shape", tuple[Size, ...])
        step = self._flow.seen_from(place, node.span)
        if step.shape and step.shape != wanted:
            message = f"the shape here is {list(step.shape)}, not {spelled(wanted)}"
            raise error("expect-failed", message, node.claim.span, notes=self._how_it_came(step))

    def _how_it_came(self, step: Step) -> tuple[str, ...]:
        """The working of the last step that changed the shape."""
        while step.inputs and self._flow.steps[step.inputs[0]].shape == step.shape:
            step = self._flow.steps[step.inputs[0]]
        return (step.description, *(line for line in step.working if not line.startswith("multiply-adds")))


def _require_top_level(node: tree.Node, word: str, place: Place) -> None:
    if place.blocks or place.scan or place.in_loop or place.naming.within:
        raise error("misplaced", f"an {word} belongs in the net itself, not in a block, a loop or a scan", node.span)
