"""Collects the steps. Checking one is building its IR; a step that fails has no shape, and nor has what follows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from nnspec.errors import ShapeError
from nnspec.frontend.binding import Faults, match_arguments, slots_of, with_argument
from nnspec.frontend.expressions import ConstantEvaluator, Exhausted
from nnspec.frontend.values import unknown
from nnspec.graph.network import NetworkInput, NetworkOutput
from nnspec.graph.nodes import BlockUse, LayerNode, apply_step
from nnspec.ir.reductions import Einsum
from nnspec.ir.sources import feed
from nnspec.ir.tensor import Batch, Shape, Tensor
from nnspec.layers import StepError
from nnspec.layers.parameters import Parameter
from nnspec.layers.scope import TraceState
from nnspec.layers.shapes import features_last, shown_shape
from nnspec.syntax import limits
from nnspec.syntax.diagnostics import Diagnostic, Label, SpecError, error
from nnspec.syntax.source import Edit, Source, Span

_BATCH = Batch(2)  # any size would do
_FINAL_ACTIVATIONS = ("softmax", "sigmoid", "step")
_LONGEST_CHAIN = 4  # of block uses, in a message


class Builder:
    def __init__(self, main: Source, evaluator: ConstantEvaluator) -> None:
        self.steps: dict[str, LayerNode] = {}
        self.complete = True  # every step so far was built
        self._main = main
        self._evaluator = evaluator
        self._diagnostics: dict[tuple[str, Span], Diagnostic] = {}
        self._tensors: dict[str, Tensor] = {}
        self._trace_state = TraceState()
        self._vectors: set[str] = set()  # steps of unknown shape that are sure to be vectors
        self._unbuilt_owners: set[str] = set()

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(self._diagnostics.values())

    def report(self, fault: SpecError, blocks: Sequence[BlockUse] = ()) -> None:
        """A fault inside a block or a loop is reported once, however often it is met."""
        self.complete = False
        for diagnostic in fault.diagnostics:
            self._diagnostics.setdefault((diagnostic.code, diagnostic.span), within_blocks(diagnostic, blocks))

    def add(self, step: LayerNode) -> None:
        """A step that fails is still added, so that later ones have something to refer to."""
        if len(self.steps) >= limits.STEPS:
            raise Exhausted(too_many_steps(step.span))
        try:
            self.steps[step.name] = self._placed(step) if step.kind == "input" else self._built(step)
        except SpecError as fault:
            self.report(fault, step.blocks)
            self._unbuilt_owners.add(step.owner)
            self.steps[step.name] = self._placed(replace(step, shape=self._assumed_shape(step)))

    def _placed(self, step: LayerNode) -> LayerNode:
        """A step whose shape is given, and not worked out."""
        if step.shape:
            given = NetworkInput(step.name, step.shape, step.ids)
            self._tensors[step.name] = features_last(feed(step.name, (_BATCH, *given.axes), given.dtype))
        else:
            self.complete = False
        return replace(step, description=f"{self._where(step.span)}: input {step.name}: {list(step.shape)}")

    def _built(self, step: LayerNode) -> LayerNode:
        inputs = [self.steps[name] for name in (*step.inputs, step.sequence) if name]
        if step.layer is None or len(step.arguments) < len(slots_of(step.layer.function)):
            raise unknown()
        if not all(source.shape for source in inputs) or {step.owner, step.arguments.get("tie")} & self._unbuilt_owners:
            raise unknown()
        start = feed("", ()).serial
        try:
            _check_ids(step, inputs)
            tensor, scope = apply_step(step, self.steps, self._tensors, self._trace_state)
        except ShapeError as fault:
            raise _located(fault, step) from None
        self._tensors[step.name] = tensor
        self._evaluator.spend(max(0, tensor.serial - start), step.span)
        shape = (tensor.features,) if step.sequence and step.kind != "scan" else shown_shape(tensor)
        products = [(node.size // _BATCH, _inner_length(node)) for node in _products(tensor, start)]
        macs = sum(cells * inner for cells, inner in products)
        if products:
            scope.explain(
                f"multiply-adds: {' + '.join(f'{cells:,}*{inner:,}' for cells, inner in products)} = {macs:,}"
            )
        text = " ".join(step.span.text[:100].split())
        return replace(
            step,
            shape=shape,
            parameters=tuple(scope.used),
            macs=macs,
            reads=scope.reads,
            working=tuple(scope.working),
            description=f"{self._where(step.span)}: {text}: {list(inputs[0].shape)} -> {list(shape)}",
        )

    def _where(self, span: Span) -> str:
        return f"line {span.line}" if span.source == self._main else f"{Path(span.source.name).name} line {span.line}"

    def _assumed_shape(self, step: LayerNode) -> Shape:
        """A failed step's shape where it is beyond doubt, so that the steps after it are still checked."""
        source = self.steps[step.inputs[0]] if step.inputs else step
        if step.sequence or source.ids:
            return ()
        from_vector = source.name in self._vectors or len(source.shape) == 1
        collapses = step.kind == "flatten" or "global" in step.arguments.values() or "last" in step.arguments.values()
        if collapses or (from_vector and step.layer and step.layer.positionwise):
            self._vectors.add(step.name)
        return (step.arguments["units"],) if step.kind == "dense" and step.arguments and from_vector else ()

    def output(self, name: str, step_name: str) -> NetworkOutput:
        last = source = self.steps[step_name]
        while source.layer and source.layer.transparent and source.inputs:
            source = self.steps[source.inputs[0]]
        activation = last.kind if last.kind in _FINAL_ACTIVATIONS else None
        return NetworkOutput(name, step_name, last.shape, activation, bool(source.layer and source.layer.linear))

    def parameters(self) -> dict[str, Parameter]:
        """The weights, each told what follows it, since their starting values depend on that."""
        followers: dict[str, str] = {}
        for step in reversed(self.steps.values()):
            passes = (step.layer and step.layer.transparent) or step.kind in ("batchnorm", "layernorm")
            for source in step.inputs:
                followers[source] = followers.get(step.name, "") if passes else step.kind
        tied = {step.arguments.get("tie") for step in self.steps.values()}
        return {
            name: replace(parameter, follower=followers.get(parameter.step, ""), tied=parameter.step in tied)
            for name, parameter in self._trace_state.parameters.items()
        }


def within_blocks(diagnostic: Diagnostic, blocks: Sequence[BlockUse]) -> Diagnostic:
    """The diagnostic, with the chain of block uses that led to it."""
    labels = [Label(use.span, f"in this use of {use.block}, named {use.name}") for use in reversed(blocks)]
    return replace(diagnostic, related=(*diagnostic.related, *labels[:_LONGEST_CHAIN]))


def too_many_steps(span: Span) -> SpecError:
    return limits.exceeded(f"a network may have at most {limits.STEPS:,} steps", span)


def _check_ids(step: LayerNode, inputs: Sequence[LayerNode]) -> None:
    assert step.layer
    if step.layer.takes_ids and not inputs[0].ids:
        message = f"{step.kind} takes ids, but is given numbers"
        raise StepError("wrong-kind", message, "it must come straight after an input such as `input text: [64] of 65`")
    for source in inputs[step.layer.takes_ids :]:
        if source.ids:
            message = f"{step.kind} takes numbers, but `{source.name}` holds ids"
            help = "turn them into vectors with `embedding(size)` or `onehot`"
            raise StepError("wrong-kind", message, help, put_first="onehot" if source is inputs[0] else None)


def _located(fault: ShapeError, step: LayerNode) -> SpecError:
    span, fix, call = step.span, None, step.call
    if not isinstance(fault, StepError):
        return error(fault.code, fault.message, span, help=fault.help)
    if call and step.layer:
        slots = slots_of(step.layer.function)
        if given := match_arguments(call, slots, Faults()).get(fault.argument or ""):
            span = given[0].span
        if fault.set_argument:
            fix = with_argument(call, slots, *fault.set_argument)
        if fault.put_first:
            fix = Edit(step.span.before, f"{fault.put_first} -> ")
    return error(fault.code, fault.message, span, label=fault.label, help=fault.help, fix=fix)


def _products(result: Tensor, start: int) -> Iterator[Tensor]:
    """The matrix products among the nodes made since `start`."""
    seen, waiting = {result}, [result]
    while waiting:
        fresh = {arg for arg in waiting.pop().args if arg.serial > start} - seen
        seen |= fresh
        waiting += fresh
    for node in sorted(seen, key=lambda node: node.serial):
        if isinstance(node.op, Einsum) and node.batched and node.serial > start:
            yield node


def _inner_length(product: Tensor) -> int:
    assert isinstance(product.op, Einsum)
    return math.prod(n for letter, n in zip(product.op.left, product.args[0].shape) if letter not in product.op.result)
