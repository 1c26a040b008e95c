"""One node of the layer DAG, and how it becomes IR."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nnspec.frontend.binding import slots_of
from nnspec.frontend.values import Result
from nnspec.ir.tensor import Shape, Tensor
from nnspec.ir.views import broadcast, reshape
from nnspec.layers import LAYERS, Scope, StepError
from nnspec.layers.registry import Layer
from nnspec.layers.scope import Reads, TraceState
from nnspec.layers.shapes import VECTOR, as_result
from nnspec.syntax import tree
from nnspec.syntax.source import Span


@dataclass(frozen=True)
class BlockUse:
    name: str  # such as Basic3
    block: str
    span: Span


@dataclass(frozen=True)
class LayerNode:
    name: str
    kind: str  # a layer's name, or "input". A residual ends in an "add"
    span: Span
    inputs: tuple[str, ...] = ()  # the value that it takes comes first
    arguments: Mapping[str, Any] = field(default_factory=dict)  # every one, defaults included
    owner: str = ""  # the name that its weights are kept under
    blocks: tuple[BlockUse, ...] = ()  # outermost first
    sequence: str | None = None  # inside a scan: the step whose time steps it goes through
    call: tree.CallExpr | None = None
    # What building its IR showed:
    shape: Shape = ()  # as users see it; () if unknown
    ids: int | None = None
    parameters: tuple[str, ...] = ()  # all that it reads, its own or shared
    macs: int = 0
    reads: Reads = "same"
    working: tuple[str, ...] = ()
    description: str = ""

    @property
    def layer(self) -> Layer | None:
        return LAYERS.get(self.kind)


def apply_step(
    step: LayerNode, steps: Mapping[str, LayerNode], tensors: Mapping[str, Tensor], trace_state: TraceState
) -> tuple[Tensor, Scope]:
    """Calls the step's layer on the tensors of its inputs."""
    layer, source = LAYERS[step.kind], steps[step.inputs[0]]

    def tensor(name: str) -> Tensor:
        return _along_time(tensors[name], tensors[step.sequence], steps[name]) if step.sequence else tensors[name]

    def resolved(value: Any) -> Any:
        if isinstance(value, tuple) and any(isinstance(item, Result) for item in value):
            return tuple(map(resolved, value))
        return tensor(value.step) if isinstance(value, Result) else value

    reads: Reads = "same" if layer.positionwise else "all"
    scope = Scope(trace_state, step.name, step.owner, source.shape, source.ids, bool(step.sequence), reads)
    slots = slots_of(layer.function)
    arguments = {slot.name: resolved(step.arguments[slot.name]) for slot in slots}
    leading: list[Any] = []
    if any(slot.variadic for slot in slots):  # then Python takes those up to the variadic one by position only
        for slot in slots:
            value = arguments.pop(slot.name)
            leading += value if slot.variadic else [value]
            if slot.variadic:
                break
    return as_result(layer.function(tensor(source.name), scope, *leading, **arguments)), scope


def _along_time(x: Tensor, sequence: Tensor, source: LayerNode) -> Tensor:
    """What a scan's body sees of a result: a sequence step by step, and a vector at every step."""
    if x.rank == VECTOR:
        return broadcast(reshape(x, (x.shape[0], 1, x.features)), (*sequence.shape[:2], x.features))
    if x.shape[:-1] != sequence.shape[:-1]:
        message = f"this scan has {sequence.shape[1]} time steps, so it cannot read {source.name}: {list(source.shape)}"
        raise StepError("shape-mismatch", message)
    return x
