"""The float64 NumPy back end: the oracle for tests and `gradcheck`, never the training path."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import networkx as nx
import numpy as np

from nnspec.ir.autodiff import differentiate
from nnspec.ir.program import Program, needs, scans
from nnspec.ir.sources import Input, RowSource, State, Variable
from nnspec.ir.tensor import Shape, Tensor

Values = dict[Tensor, np.ndarray]


class Interpreter:
    def __init__(self) -> None:
        self._variables: dict[str, np.ndarray] = {}

    def read(self, name: str) -> np.ndarray:
        return self._variables[name].copy()

    def write(self, name: str, value: np.ndarray) -> None:
        self._variables[name] = np.array(value, dtype=float)

    def compile(self, program: Program) -> Callable[..., dict[str, np.ndarray]]:
        program = differentiate(program)
        groups = _in_order(program.nodes)

        def run(arrays: Mapping[str, np.ndarray], steps: int = 1) -> dict[str, np.ndarray]:
            outputs = {name: np.empty((steps, *node.shape)) for name, node in program.outputs.items()}
            for step in range(steps):
                values: Values = {}
                with np.errstate(all="ignore"):
                    for group in groups:
                        if len(group) > 1:
                            _scan(group, values)
                        else:
                            values[group[0]] = self._value(group[0], values, arrays, step)
                for name, node in program.outputs.items():
                    outputs[name][step] = values[node]
                for target, node in program.updates.items():
                    assert isinstance(target.op, Variable)
                    self.write(target.op.name, values[node])
            return outputs

        return run

    def _value(self, node: Tensor, values: Values, arrays: Mapping[str, np.ndarray], step: int) -> np.ndarray:
        match node.op:
            case Variable(name):
                return self._variables.setdefault(name, np.zeros(node.shape))
            case Input(name):
                return np.asarray(arrays[name][step], dtype=float).reshape(node.shape)
            case RowSource(name):
                return arrays[name]
            case State(reverse):  # one that is on no cycle is a plain delay
                delayed = np.roll(values[needs(node)[0]], -1 if reverse else 1, axis=1)
                delayed[:, -1 if reverse else 0] = 0
                return delayed
        return _evaluate(node, node.shape, [values[arg] for arg in node.args])


def _evaluate(node: Tensor, shape: Shape, args: list[np.ndarray]) -> np.ndarray:
    return np.broadcast_to(node.op.evaluate(shape, *args), shape)


def _in_order(nodes: list[Tensor]) -> list[list[Tensor]]:
    """Single nodes and whole scans, each after all that it needs."""
    cycles = scans(nodes)
    in_cycles = {node for cycle in cycles for node in cycle}
    groups = cycles + [[node] for node in nodes if node not in in_cycles]
    graph = nx.DiGraph((need, node) for node in nodes for need in needs(node))
    graph.add_nodes_from(nodes)
    return [groups[number] for number in nx.topological_sort(nx.condensation(graph, groups))]


def _scan(cycle: list[Tensor], values: Values) -> None:
    length = cycle[0].shape[1]
    reverse = any(isinstance(node.op, State) and node.op.reverse for node in cycle)
    values.update({node: np.zeros(node.shape) for node in cycle})

    def at(node: Tensor, time: int) -> np.ndarray:
        return values[node][:, time : time + 1] if node.batched and node.shape[1:2] == (length,) else values[node]

    for time in reversed(range(length)) if reverse else range(length):
        earlier = time + 1 if reverse else time - 1
        for node in cycle:
            now = at(node, time)
            if not isinstance(node.op, State):
                now[...] = _evaluate(node, now.shape, [at(arg, time) for arg in node.args])
            elif 0 <= earlier < length:
                now[...] = at(needs(node)[0], earlier)
