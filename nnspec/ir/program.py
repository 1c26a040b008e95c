"""A program is what a back end compiles: a whole graph, with its results and its effect on the variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from nnspec.ir.sources import State, store
from nnspec.ir.tensor import Tensor, originating


@dataclass(frozen=True)
class Program:
    outputs: dict[str, Tensor]
    updates: dict[Tensor, Tensor] = field(default_factory=dict)  # variable -> its value for the next step

    @property
    def nodes(self) -> list[Tensor]:
        return ancestors([*self.outputs.values(), *self.updates, *self.updates.values()])

    def replaced(self, new: Mapping[Tensor, Tensor]) -> Program:
        return Program(
            {name: new.get(value, value) for name, value in self.outputs.items()},
            {new.get(target, target): new.get(value, value) for target, value in self.updates.items()},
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


def scans(nodes: list[Tensor]) -> list[list[Tensor]]:
    """The cycles of the graph: each is a group of nodes that must run together, one time step after another."""
    if not any(isinstance(node.op, State) for node in nodes):
        return []
    import networkx as nx  # slow to import, and `inspect` never gets here

    graph = nx.DiGraph((need, node) for node in nodes for need in needs(node))
    groups = (group for group in nx.strongly_connected_components(graph) if len(group) > 1)
    return sorted((sorted(group, key=lambda node: node.serial) for group in groups), key=lambda group: group[0].serial)


def rewrite(program: Program, rule: Callable[[Tensor], Tensor | None]) -> Program:
    """A copy of the program in which `rule` has seen each node, after its arguments, and may have replaced it."""
    new: dict[Tensor, Tensor] = {}
    nodes = program.nodes
    for node in nodes:
        with originating(node.origin):
            op = State(node.op.reverse) if isinstance(node.op, State) else node.op
            copy = Tensor(op, tuple(new[arg] for arg in node.args), node.shape)
            new[node] = rule(copy) or copy
    for node in nodes:
        if isinstance(node.op, State) and isinstance(new[node].op, State):
            store(new[node], new[needs(node)[0]])
    return program.replaced(new)
