"""Turns a network's steps into IR by calling their layers. Checking, compiling and exporting all go through here."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from typing import Any

from nnspec.graph.nodes import LayerNode, Result, map_results
from nnspec.ir.tensor import Tensor
from nnspec.ir.views import broadcast, reshape
from nnspec.layers.scope import Scope, StepError, TraceState, Training
from nnspec.layers.shapes import VECTOR, as_result


class Tracer:
    """One pass through a network, in inference mode unless `training` is given."""

    def __init__(self, steps: Mapping[str, LayerNode], training: Training | None = None) -> None:
        self.state = TraceState(training)
        self.tensors: dict[str, Tensor] = {}  # by step, with the features last. The caller puts in the inputs
        self._steps = steps

    def apply(self, step: LayerNode) -> tuple[Tensor, Scope]:
        """Calls the step's layer on the tensors of its inputs."""
        assert step.layer
        source, slots = self._steps[step.inputs[0]], step.layer.slots
        scope = Scope(self.state, step.kind, step.name, step.owner, source.shape, source.ids, bool(step.sequence))
        scope.reads = "same" if step.traits.positionwise else "all"
        tensor_of = functools.partial(self._seen_by, step)
        arguments = {slot.name: map_results(step.arguments[slot.name], tensor_of) for slot in slots}
        leading: list[Any] = []
        if variadic := next((slot.name for slot in slots if slot.variadic), None):  # those before it go by position
            leading = [arguments.pop(name) for name in itertools.takewhile(variadic.__ne__, list(arguments))]
            leading += arguments.pop(variadic)
        x = tensor_of(Result(source.name))
        self.tensors[step.name] = as_result(step.layer.function(x, scope, *leading, **arguments))
        return self.tensors[step.name], scope

    def _seen_by(self, step: LayerNode, result: Result) -> Tensor:
        """A scan's body sees a sequence step by step, and a vector at every step."""
        name, x = result.step, self.tensors[result.step]
        if not step.sequence:
            return x
        sequence = self.tensors[step.sequence]
        if x.rank == VECTOR:
            return broadcast(reshape(x, (x.shape[0], 1, x.features)), (*sequence.shape[:2], x.features))
        if x.shape[:-1] != sequence.shape[:-1]:
            shape = list(self._steps[name].shape)
            message = f"this scan has {sequence.shape[1]} time steps, so it cannot read {name}: {shape}"
            raise StepError("shape-mismatch", message)
        return x
