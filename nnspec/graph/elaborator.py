"""Goes through a net's statements, unrolling loops and blocks, and hands each step to the builder."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from nnspec.argument_types import Count, WeightsOf
from nnspec.graph.binding import Binder, Faults, match_arguments, slots_of
from nnspec.graph.builder import too_many_steps
from nnspec.graph.declarations import Declarations
from nnspec.graph.definitions import block_slots, define
from nnspec.graph.expressions import Exhausted
from nnspec.graph.flow import Flow
from nnspec.graph.layer_calls import add_layer, unknown_layer
from nnspec.graph.naming import Naming, StepName, check_name, chosen_names
from nnspec.graph.place import OpenScan, Place
from nnspec.graph.residuals import branches_differ
from nnspec.graph.steps import BlockUse
from nnspec.graph.values import UNKNOWN, Invocation, Result, Word, described, unknown
from nnspec.layers import LAYERS
from nnspec.syntax import limits, tree
from nnspec.syntax.diagnostics import SpecError, error

_chosen_names = functools.lru_cache(256)(chosen_names)


class Elaborator:
    def __init__(self, flow: Flow, declarations: Declarations, blocks: dict[str, tree.Block], top: Place) -> None:
        self.used_blocks: set[str] = set()
        self._flow = flow
        self._declarations = declarations
        self._blocks = blocks
        self._top = top
        self._reusable: dict[str, tuple[tree.Step, Place, str]] = {}  # by name: what it was, where, and its owner

    def net(self, body: tree.Body) -> None:
        self._body(body, self._top.inner(naming=Naming(None, _chosen_names(body))))

    def unused_block(self, block: tree.Block) -> None:
        """Finds what is wrong with a block whatever its arguments are."""
        place = self._top.inner(naming=Naming(StepName("?" + block.name.text, ""), ()), unsure=True)
        self._flow.current = None
        self._flow.add_unknown(place, block.span)
        place = replace(place, scan=OpenScan(self._flow.step(block.span).name) if _has_loose_state(block) else None)
        place.names.update({parameter.name.text: UNKNOWN for parameter in block.parameters})
        self._body(block.body, place)

    def _body(self, body: tree.Body, place: Place) -> None:
        place = place.deeper(body.span.first(1))
        self._flow.evaluator.spend(1, body.span.first(1))
        for statement in body.statements:
            self._flow.evaluator.spend(4, statement.span)
            with self._flow.reporting(place):
                if isinstance(statement, tree.Step):
                    self._step(statement, place)
                else:
                    self._declarations.declare(statement, place)

    def _step(self, node: tree.Step, place: Place) -> None:
        name = place.naming.chosen(node.label.text, place.in_loop) if node.label else None
        name = self._form(node, place, name)
        if name and self._flow.current:
            self._flow.results[name.full] = self._flow.current
            self._reusable[name.full] = (node, place, name.owner)
            result, short = Result(self._flow.current, name.full), name.full.rpartition(".")[2]
            if node.label:
                place.define(node.label, result)
                check_name(node.label, self._blocks)
            elif short not in place.definitions and isinstance(place.names.get(short, result), Result):
                place.names[short] = result  # a name such as conv1 never hides a constant

    def _form(self, node: tree.Step, place: Place, name: StepName | None) -> StepName | None:
        """Elaborates a step, under `name` if it is given. Returns the name that it goes by, if it has one."""
        form = node.form
        try:
            if isinstance(form, tree.Call):
                return self._call(node, form, place, name)
            inside = place.inner(naming=Naming(name, _chosen_names(form)), in_loop=False) if name else place
            match form:
                case tree.Residual():
                    name = self._residual(form, inside, name or place.naming.numbered("residual"))
                case tree.Scan():
                    name = self._scan(form, inside, name or place.naming.numbered("scan"))
                case tree.If():
                    self._if(form, inside)
                case _:
                    self._loop(form, inside)
            for definition in inside.definitions.values() if inside is not place else ():
                place.define(definition, inside.names[definition.text])
        except SpecError as fault:
            self._flow.report(fault, place)
            self._flow.add_unknown(place, node.span)
        return name

    def _call(self, node: tree.Step, call: tree.Call, place: Place, name: StepName | None) -> StepName | None:
        word, names = call.name.text, place.names
        if word not in (*LAYERS, *self._blocks, "reuse") and call.bare and word in names:
            match self._flow.evaluator.value(call.name, names):
                case Result() as result:
                    self._continue_from(result, node, place)
                    return name
                case Word(word, span):  # a layer or a block that was passed as an argument
                    call = tree.Call(span, tree.Name(span, word), ())
                case Invocation(call, names):
                    word = call.name.text
        if word in self._blocks:
            return self._block(call, replace(place, names=names), name or place.naming.numbered(word))
        if word == "reuse":
            return self._reuse(call, place, name or place.naming.numbered(word))
        if word not in LAYERS or word in ("scan", "state"):
            fault, word = unknown_layer(call, place, self._blocks)
            self._flow.report(fault, place)
            if word not in LAYERS or call.arguments:
                raise unknown()
        name = name or place.naming.numbered(word)
        add_layer(self._flow, LAYERS[word], call, replace(place, names=names), name)
        return name

    def _continue_from(self, result: Result, node: tree.Step, place: Place) -> None:
        if node.after_arrow:
            word = node.form.span.text
            message = f"`{word}` is an earlier result, so the value before the arrow would be lost"
            help = f"merge them with add({word}) or concat({word}), or start a new line with `{word}`"
            raise error("misplaced", message, node.form.span, help=help)
        self._flow.current = self._flow.latest(result, place).step

    def _block(self, call: tree.Call, place: Place, name: StepName) -> StepName:
        block = self._blocks[call.name.text]
        self.used_blocks.add(block.name.text)
        if place.unsure and any(use.block == block.name.text for use in place.blocks):
            raise unknown()
        faults = Faults()
        given = match_arguments(call, block_slots(block), faults)
        inside = place.inner(
            names=self._top.names.new_child(),
            naming=Naming(name, _chosen_names(block.body)),
            blocks=(*place.blocks, BlockUse(name.full, block.name.text, call.span)),
            in_loop=False,
        )
        for parameter in block.parameters:
            with faults.gathering():
                if arguments := given.get(parameter.name.text):
                    define(parameter.name, arguments[0].value, place, inside, self._flow.evaluator)
                elif parameter.default and not faults:
                    define(parameter.name, parameter.default, inside, inside, self._flow.evaluator)
                else:
                    inside.define(parameter.name, UNKNOWN)
        for fault in faults:
            self._flow.report(fault, place)
        self._body(block.body, inside)
        return name

    def _reuse(self, call: tree.Call, place: Place, name: StepName) -> StepName:
        """Elaborates the named step again, as it stood, with its weights kept under the original's name."""
        binder = Binder(self._flow.evaluator, weights_of=lambda result: result.name or result.step)
        original = binder.bind(call, slots_of(reuse), place.names)["name"]
        first = len(self._flow.steps)
        node, there, owner = self._reusable.get(original, (None, place, ""))
        if node and (node.label or isinstance(node.form, tree.Call)):
            use = BlockUse(name.full, original, call.span)
            there = there.inner(blocks=(*place.blocks, use), scan=place.scan, depth=place.depth, unsure=place.unsure)
            self._form(node, there.deeper(call.span), StepName(name.full, owner))
        if self._flow.builder.complete and not any(step.parameters for step in self._flow.steps_since(first)):
            help = "name a layer with weights, a block, or a residual or scan that has a name from `as`"
            fault = error("shared-weights", f"`{original}` has no weights to reuse", call.span, help=help)
            self._flow.report(fault, place)
        return name

    def _residual(self, node: tree.Residual, place: Place, name: StepName) -> StepName:
        flow, keyword = self._flow, node.span.first(len("residual"))
        start = flow.seen_from(place, keyword)
        branches = []
        for body in (node.body, node.shortcut):
            flow.current, first = start.name, len(flow.steps)
            if body:
                self._body(body, place)
            branches.append([*flow.steps_since(first), flow.seen_from(place, keyword)])
        body_end, shortcut_end = (branch[-1] for branch in branches)
        flow.current = body_end.name
        if body_end.shape and shortcut_end.shape and body_end.shape != shortcut_end.shape:
            flow.report(branches_differ(node, start, *branches), place)
        else:
            flow.add("add", name, keyword, place, {"others": (Result(shortcut_end.name),)})
        return name

    def _scan(self, node: tree.Scan, place: Place, name: StepName) -> StepName:
        flow, span = self._flow, node.call.span
        source, arguments = flow.step(span), {}
        with flow.reporting(place):
            arguments = flow.binder.bind(node.call, slots_of(LAYERS["scan"].function), place.names)
        if place.scan or source.ids or len(source.shape) not in (0, 2):
            given = "one time step" if place.scan else "ids" if source.ids else list(source.shape)
            message = f"scan takes a sequence, [steps, features], but is given {given}"
            flow.report(error("wrong-kind", message, span), place)
            flow.add_unknown(place, span)
        scan = OpenScan(flow.step(span).name)
        inside = place.inner(scan=scan)
        self._body(node.body, inside)
        for step, state in scan.states.items():
            if step not in scan.stores and not _has_unknown_step(flow, step):
                word = state.name.text
                help = f"add `-> store({word})` where its next value is made"
                fault = error("scan-state", f"the state `{word}` is never stored", state.span, help=help)
                flow.report(fault, place)
        flow.add("scan", name, span, inside, arguments, also_reads=tuple(scan.stores.values()))
        return name

    def _if(self, node: tree.If, place: Place) -> None:
        with self._or_unsure(place, node.then, node.otherwise):
            taken = node.then if self._flow.evaluator.truth(node.condition, place.names) else node.otherwise
            if taken:
                self._body(taken, place)

    def _loop(self, node: tree.Repeat | tree.For, place: Place) -> None:
        variables = node.names if isinstance(node, tree.For) else ()
        with self._or_unsure(place, node.body, variables=variables):
            for values in self._passes(node, place):
                inside = place.inner(in_loop=True)
                for variable, value in zip(variables, values):
                    check_name(variable)
                    inside.define(variable, value)
                self._body(node.body, inside)

    def _passes(self, node: tree.Repeat | tree.For, place: Place) -> list[tuple[Any, ...]]:
        if isinstance(node, tree.Repeat):
            count = self._flow.binder.checked(node.count, place.names, "the count", Count)
            if count > limits.STEPS:
                raise Exhausted(too_many_steps(node.count.span))
            return [()] * count
        items = self._flow.evaluator.definite(node.items, place.names)
        if not isinstance(items, tuple):
            raise error("bad-expression", f"`for` goes through a list, not {described(items)}", node.items.span)
        if len(node.names) == 1:
            return [(item,) for item in items]
        for item in items:
            if not isinstance(item, tuple) or len(item) != len(node.names):
                message = f"each item must be a list of {len(node.names)}, but one is {described(item)}"
                raise error("bad-expression", message, node.items.span)
        return list(items)

    @contextmanager
    def _or_unsure(self, place: Place, *bodies: tree.Body | None, variables: tuple[tree.Name, ...] = ()) -> Iterator:
        """If a condition or a count is unknown, goes through each body once, for faults that do not depend on it."""
        try:
            yield
        except SpecError as fault:
            self._flow.report(fault, place)
            for body in filter(None, bodies):
                inside = place.inner(unsure=True)
                inside.names.update({variable.text: UNKNOWN for variable in variables})
                self._flow.add_unknown(place, body.span)
                self._body(body, inside)
                self._flow.add_unknown(place, body.span)
                place.names.update({name: UNKNOWN for name in inside.definitions if name not in place.names})


def reuse(*, name: WeightsOf) -> None:
    """Applies the named step or block again, with the same weights."""


def _has_loose_state(block: tree.Block) -> bool:
    """Whether the block is written to be used inside a scan."""
    kinds = {node.name.text if isinstance(node, tree.Call) else type(node) for node in tree.walk(block)}
    return bool(kinds & {"store", tree.State}) and tree.Scan not in kinds


def _has_unknown_step(flow: Flow, since: str) -> bool:
    """A step that could not be read may have been the `store`."""
    steps = flow.steps_since(list(flow.steps).index(since))
    return any(step.kind == "unknown" or (step.kind == "store" and not step.arguments) for step in steps)
