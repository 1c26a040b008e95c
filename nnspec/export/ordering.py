"""A graph as a list of single nodes and of loops over time."""

from __future__ import annotations

from dataclasses import dataclass

import networkx as nx

from nnspec.ir.program import Program, needs, scans
from nnspec.ir.sources import State
from nnspec.ir.tensor import Shape, Tensor


@dataclass(frozen=True)
class Loop:
    """A scan. Inside it every node keeps its time axis, with a length of 1."""

    states: dict[Tensor, Tensor]  # each with what is stored in it
    body: list[Tensor]
    results: list[Tensor]  # the states and the nodes of the body that are read after the loop, at all time steps
    reverse: bool

    @property
    def length(self) -> int:
        return next(iter(self.states)).shape[1]

    def steps_through(self, node: Tensor) -> bool:
        """Whether the body sees one time step of this value from before the loop, and not all of it."""
        return node.batched and node.shape[1:2] == (self.length,)


def one_step(shape: Shape) -> Shape:
    return (shape[0], 1, *shape[2:])


def in_order(program: Program) -> list[Tensor | Loop]:
    """Each after all that it needs, and otherwise as written. A state that is in no loop is a plain delay."""
    nodes = program.nodes
    graph = nx.DiGraph((need, node) for node in nodes for need in needs(node))
    graph.add_nodes_from(nodes)
    cycles = scans(nodes)
    in_cycles = {node for cycle in cycles for node in cycle}
    groups = [*cycles, *([node] for node in nodes if node not in in_cycles)]
    order = nx.lexicographical_topological_sort(nx.condensation(graph, groups), lambda at: groups[at][-1].serial)

    def loop(cycle: list[Tensor]) -> Loop:
        inside, outputs = set(cycle), set(program.outputs.values())
        states = {node: needs(node)[0] for node in cycle if isinstance(node.op, State)}
        results = [node for node in cycle if node in outputs or not inside.issuperset(graph.successors(node))]
        reverse = any(isinstance(node.op, State) and node.op.reverse for node in cycle)
        return Loop(states, [node for node in cycle if node not in states], results, reverse)

    return [loop(groups[at]) if at < len(cycles) else groups[at][0] for at in order]
