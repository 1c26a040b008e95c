"""A program is what a back end compiles: a whole graph, with its results and its effect on the variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nnspec.ir.sources import State, store
from nnspec.ir.tensor import Tensor, originating
from nnspec.ir.types import FLOAT32, DType


@dataclass(frozen=True, eq=False)
class Program:
    outputs: dict[str, Tensor]
    updates: dict[Tensor, Tensor] = field(default_factory=dict)  # variable -> its value for the next step
    precision: DType = FLOAT32  # the narrowest that products' operands and activations may have

    @property
    def nodes(self) -> list[Tensor]:
        return ancestors([*self.outputs.values(), *self.updates, *self.updates.values()])

    def replaced(self, new: Mapping[Tensor, Tensor]) -> Program:
        return Program(
            {name: new.get(value, value) for name, value in self.outputs.items()},
            {new.get(target, target): new.get(value, value) for target, value in self.updates.items()},
            self.precision,
        )


def needs(node: Tensor) -> tuple[Tensor, ...]:
    """The node's arguments; for a state, the value that it carries over."""
    return (node.op.stored,) if isinstance(node.op, State) and node.op.stored is not None else node.args


def ancestors(roots: Iterable[Tensor]) -> list[Tensor]:
    """The roots and all that they need, each after its arguments."""
    seen = set(roots)
    waiting = list(seen)
    while waiting:
        fresh = set(needs(waiting.pop())) - seen
        seen |= fresh
        waiting += fresh
    return sorted(seen, key=lambda node: node.serial)


@dataclass(frozen=True, eq=False)
class Cycle:
    """A recurrence: nodes that must all take one time step before any takes the next."""

    nodes: list[Tensor]

    @cached_property
    def states(self) -> dict[Tensor, Tensor]:
        """Each with what is stored in it."""
        return {node: needs(node)[0] for node in self.nodes if isinstance(node.op, State)}

    @property
    def body(self) -> list[Tensor]:
        return [node for node in self.nodes if node not in self.states]

    @property
    def length(self) -> int:
        return int(next(iter(self.states)).shape[1])

    @property
    def reverse(self) -> bool:
        return any(isinstance(node.op, State) and node.op.reverse for node in self.states)

    def steps_through(self, node: Tensor) -> bool:
        """Whether it sees one time step of this value at a time, and not all of it."""
        return node.batched and node.time_axis == 1 and node.shape[1] == self.length


def in_order(nodes: list[Tensor]) -> list[Tensor | Cycle]:
    """Single nodes and whole cycles, each after all that it needs, and otherwise as written.

    A state that is on no cycle is a plain delay.
    """
    if not any(isinstance(node.op, State) for node in nodes):
        return list(nodes)
    import networkx as nx

    graph = nx.DiGraph((need, node) for node in nodes for need in needs(node))
    graph.add_nodes_from(nodes)
    groups = [sorted(group, key=lambda node: node.serial) for group in nx.strongly_connected_components(graph)]
    order = nx.lexicographical_topological_sort(nx.condensation(graph, groups), lambda at: groups[at][-1].serial)
    return [Cycle(groups[at]) if len(groups[at]) > 1 else groups[at][0] for at in order]


def cycles(nodes: list[Tensor]) -> list[Cycle]:
    return [item for item in in_order(nodes) if isinstance(item, Cycle)]


def rewrite(program: Program, rule: Callable[[Tensor], Tensor | None]) -> Program:
    """A copy of the program in which `rule` has seen each node, after its arguments, and may have replaced it."""
    new: dict[Tensor, Tensor] = {}
    nodes = program.nodes
    for node in nodes:
        with originating(node.origin):
            op = State(node.op.reverse) if isinstance(node.op, State) else node.op
            copy = Tensor(op, tuple(new[arg] for arg in node.args), node.shape)
            new[node] = copy if (replacement := rule(copy)) is None else replacement
    for node in nodes:
        if isinstance(node.op, State) and isinstance(new[node].op, State):
            store(new[node], new[needs(node)[0]])
    return program.replaced(new)
