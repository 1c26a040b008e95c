"""Turns a network's steps into IR by calling their layers. Checking, compiling and exporting all go through here."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from nnspec.graph.nodes import LayerNode, Result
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
        arguments = {slot.name: self._resolved(step.arguments[slot.name], step) for slot in slots}
        leading: list[Any] = []
        if variadic := next((slot.name for slot in slots if slot.variadic), None):  # those before it go by position
            leading = [arguments.pop(name) for name in itertools.takewhile(variadic.__ne__, list(arguments))]
            leading += arguments.pop(variadic)
        x = self._resolved(Result(source.name), step)
        self.tensors[step.name] = as_result(step.layer.function(x, scope, *leading, **arguments))
        return self.tensors[step.name], scope

    def _resolved(self, value: Any, step: LayerNode) -> Any:
        if isinstance(value, tuple) and any(isinstance(item, Result) for item in value):
            return tuple(self._resolved(item, step) for item in value)
        if not isinstance(value, Result):
            return value
        return self._along_time(value.step, self.tensors[step.sequence]) if step.sequence else self.tensors[value.step]

    def _along_time(self, name: str, sequence: Tensor) -> Tensor:
        """What a scan's body sees of a result: a sequence step by step, and a vector at every step."""
        x = self.tensors[name]
        if x.rank == VECTOR:
            return broadcast(reshape(x, (x.shape[0], 1, x.features)), (*sequence.shape[:2], x.features))
        if x.shape[:-1] != sequence.shape[:-1]:
            shape = list(self._steps[name].shape)
            message = f"this scan has {sequence.shape[1]} time steps, so it cannot read {name}: {shape}"
            raise StepError("shape-mismatch", message)
        return x
