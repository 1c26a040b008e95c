"""A checked network: the DAG of its steps, its weights, and the way to replay it into IR."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nnspec.config.request import DataShapes
from nnspec.graph.nodes import LayerNode, apply_step
from nnspec.ir.sources import feed
from nnspec.ir.tensor import Origin, Tensor, originating
from nnspec.ir.types import FLOAT32, INT32, Batch, DType, Shape
from nnspec.layers.parameters import Parameter
from nnspec.layers.scope import TraceState, Training
from nnspec.layers.shapes import as_shown, features_last, with_time
from nnspec.syntax.diagnostics import Diagnostic
from nnspec.syntax.source import Span

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class NetworkInput:
    name: str
    shape: Shape
    ids: int | None  # how many different ids it holds; None for numbers

    @property
    def dtype(self) -> DType:
        return INT32 if self.ids else FLOAT32

    @property
    def axes(self) -> Shape:
        return with_time(self.shape, bool(self.ids))


@dataclass(frozen=True)
class NetworkOutput:
    name: str  # "output" if the spec names none
    step: str
    shape: Shape
    activation: str | None  # a final softmax, sigmoid or step
    linear: bool  # nothing bounds its values


@dataclass(frozen=True)
class Trace:
    """One replay of a network. Tensors have the shapes that users see, but for `logits`, whose features are last."""

    outputs: dict[str, Tensor]
    logits: dict[str, Tensor]  # what goes into an output's final activation; without one, the output itself
    values: dict[str, Tensor]  # by any name in `Network.results`
    variables: dict[str, Tensor]  # by parameter
    updates: dict[Tensor, Tensor]  # running statistics, and their next values
    states: dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Network:
    """While its data is unread, a network is only an outline: the shapes that depend on the data are ()."""

    name: str
    span: Span
    steps: dict[str, LayerNode]  # in the order written, so each comes after its inputs
    outputs: tuple[NetworkOutput, ...]
    results: dict[str, str]  # the step behind each name of a step, a block use or an output
    parameters: dict[str, Parameter]  # in the order written
    data_shapes: DataShapes | None = None
    warnings: list[Diagnostic] = field(default_factory=list)

    @functools.cached_property
    def graph(self) -> nx.DiGraph:
        """Nodes are the steps' names, each with its `step`. Edges carry the `shape` that flows along them."""
        import networkx as nx  # here, since importing it takes longer than checking ResNet-50

        graph = nx.DiGraph()
        for step in self.steps.values():
            graph.add_node(step.name, step=step)
            graph.add_edges_from((source, step.name, {"shape": self.steps[source].shape}) for source in step.inputs)
        return graph

    @functools.cached_property
    def readers(self) -> Counter[str]:
        """How many steps read each step's result."""
        return Counter(source for step in self.steps.values() for source in set(step.inputs))

    def upstream(self, name: str) -> set[str]:
        """The steps that this one depends on."""
        import networkx as nx

        return nx.ancestors(self.graph, name)

    @functools.cached_property
    def inputs(self) -> tuple[NetworkInput, ...]:
        return tuple(
            NetworkInput(step.name, step.shape, step.ids) for step in self.steps.values() if step.kind == "input"
        )

    @property
    def params(self) -> int:
        return sum(parameter.size for parameter in self.parameters.values() if parameter.trained)

    @property
    def macs(self) -> int:
        """Multiply-adds in one sample's forward pass."""
        return sum(step.macs for step in self.steps.values())

    @property
    def recurrent_only(self) -> bool:
        """Whether time steps meet only in forward recurrences, so that it can be run one step at a time."""
        return all(
            step.reads == "earlier" if step.kind in _RECURRENCES else step.reads == "same" and step.kind != "position"
            for step in self.steps.values()
        )

    def steps_under(self, names: Iterable[str]) -> frozenset[str]:
        """The steps with these names, and those inside the block uses with these names."""
        prefixes = tuple(f"{name}." for name in names)
        return frozenset(name for name in self.steps if f"{name}.".startswith(prefixes))

    def feeds(self, batch: int) -> dict[str, Tensor]:
        return {given.name: feed(given.name, (Batch(batch), *given.axes), given.dtype) for given in self.inputs}

    def trace(self, inputs: Mapping[str, Tensor], training: Training | None = None) -> Trace:
        """Builds the IR anew, for these inputs' batch size; in inference mode unless `training` is given."""
        trace_state = TraceState(training)
        tensors: dict[str, Tensor] = {}
        shown: dict[str, Tensor] = {}
        for name, step in self.steps.items():
            with originating(Origin(name, step.description)):
                if step.kind == "input":
                    shown[name], tensors[name] = inputs[name], features_last(inputs[name])
                else:
                    tensors[name], _ = apply_step(step, self.steps, tensors, trace_state)
                    shown[name] = as_shown(tensors[name])
        last = {out.name: self.steps[out.step].inputs[0] if out.activation else out.step for out in self.outputs}
        return Trace(
            outputs={output.name: shown[output.step] for output in self.outputs},
            logits={name: tensors[step] for name, step in last.items()},
            values={name: shown[step] for name, step in self.results.items()},
            variables=trace_state.variables,
            updates=trace_state.updates,
            states=trace_state.states,
        )


_RECURRENCES = ("recurrent", "lstm", "gru", "scan")
