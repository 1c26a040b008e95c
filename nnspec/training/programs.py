"""The programs of training: a whole step in one, or its gradients and its update apart."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass

from nnspec.config.train import TrainSettings
from nnspec.formulas.optimizers import ByStep, Update
from nnspec.graph.network import Network
from nnspec.graph.nodes import LayerNode
from nnspec.ir.autodiff import gradient
from nnspec.ir.program import Program
from nnspec.ir.reductions import total
from nnspec.ir.scalar import minimum, sqrt, where
from nnspec.ir.sources import Input, feed, variable
from nnspec.ir.tensor import Origin, Tensor, originating
from nnspec.ir.types import INT32
from nnspec.layers.scope import Training
from nnspec.runtime.engine import chunk_size, name_of
from nnspec.runtime.minibatch import Minibatch
from nnspec.training.objective import Objective, Scores

LARGEST_CHUNK = 1024
FAILED = "a loss was not finite"


@dataclass(frozen=True)
class Task:
    """All that the forward and backward passes of training depend on, but the batch's size."""

    network: Network
    objective: Objective
    frozen: frozenset[str]
    pixels: tuple[str, ...]

    @property
    def key(self) -> tuple:
        return self.objective.text, self.frozen, self.pixels

    @property
    def learned(self) -> list[str]:
        return [
            name
            for name, weight in self.network.parameters.items()
            if weight.trained and weight.step not in self.frozen
        ]

    @property
    def unfrozen(self) -> list[LayerNode]:
        return [layer for layer in self.network.steps.values() if layer.owner not in self.frozen]

    @property
    def chunk(self) -> int:
        """How many samples to take at a time, where a batch can be cut."""
        return chunk_size(self.network, LARGEST_CHUNK)

    @property
    def normalizes_batches(self) -> bool:
        """Whether a batch must be computed whole."""
        return any(layer.traits.mixes_samples or layer.traits.updates_statistics for layer in self.unfrozen)


class Pass:
    """One batch, forward in training mode. `totals` are sums over its samples; `loss` is their share of the mean."""

    def __init__(self, task: Task, capacity: int) -> None:
        self.batch = Minibatch(task.network, capacity, task.pixels)
        self.trace = task.network.trace(self.batch.inputs, Training(self.batch.live, self.batch.keys, task.frozen))
        scores = Scores(task.objective, self.trace, self.batch)
        with originating(scores.loss.origin):
            self.totals = {"loss": self.batch.total(scores.loss)}
            self.loss = self.totals["loss"] * feed("share", ())
            self.totals |= {name: self.batch.total(right) for name, right in scores.accuracies().items()}

    def gradients(self, names: list[str]) -> dict[Tensor, Tensor]:
        return {self.trace.variables[name]: gradient(self.loss, self.trace.variables[name]) for name in names}


@dataclass(frozen=True)
class Learning:
    """The optimizer's part of a step: what it updates, which of that is its own, and the scalars that it needs."""

    updates: dict[Tensor, Tensor]
    slots: dict[str, tuple[int, ...]]
    scalars: dict[str, ByStep]


def learn(gradients: Mapping[Tensor, Tensor], settings: TrainSettings) -> Learning:
    learning = Learning({}, {}, {})
    with originating(Origin("update", settings.optimizer.name)):
        arguments = {**settings.optimizer.arguments, "lr": feed("lr", ())}
        factor = _clipping(gradients, settings.clip) if settings.clip else 1.0
        supplied: dict[str, Tensor] = {}
        for weight, slope in gradients.items():
            update = Update(name_of(weight), weight, slope * factor, scalars=learning.scalars, feeds=supplied)
            learning.updates[weight] = settings.optimizer.function(update, **arguments)
            learning.updates.update(update.slots)
            learning.slots.update({name_of(slot): slot.shape for slot in update.slots})
    return learning


def _clipping(gradients: Mapping[Tensor, Tensor], longest: float) -> Tensor:
    norm = sqrt(functools.reduce(operator.add, (total(slope * slope) for slope in gradients.values())))
    return minimum(longest / (norm + 1e-6), 1)


def whole_step(task: Task, capacity: int, settings: TrainSettings) -> tuple[Program, Learning]:
    """From the first loss that is not finite, steps change nothing. So the weights that met it are kept, to go on
    with and to find its cause, without a copy of them."""
    forward = Pass(task, capacity)
    with originating(Origin("update", "stop if the loss is not finite")):
        failed = variable(FAILED, ())
        sound = (abs(forward.totals["loss"]) < math.inf) * (1 - failed)
        updates = {failed: 1 - sound}
    learning = learn(forward.gradients(task.learned), settings)
    for kept, value in (learning.updates | forward.trace.updates).items():
        with originating(value.origin):
            updates[kept] = where(sound, value, kept)
    return Program(forward.totals, updates), learning


def gradients_only(task: Task, capacity: int, names: list[str]) -> Program:
    """Changes nothing. Under a weight's name is its gradient, and under a running statistic's, its next value."""
    forward = Pass(task, capacity)
    results = forward.gradients(names) | forward.trace.updates
    return Program(forward.totals | {name_of(kept): value for kept, value in results.items()})


def update_only(task: Task, names: list[str], settings: TrainSettings) -> tuple[Program, Learning]:
    """Applies those results of `gradients_only` that `names` lists, fed under the same names."""
    shapes = {name: task.network.parameters[name].shape for name in names}
    fed = {variable(name, shape): feed(fed_as(name), shape) for name, shape in shapes.items()}
    learned = set(task.learned)
    learning = learn({kept: value for kept, value in fed.items() if name_of(kept) in learned}, settings)
    return Program({}, fed | learning.updates), learning


def fed_as(name: str) -> str:
    return f"result for {name}"


def is_random(program: Program) -> bool:
    return any(node.op == Input("keys", INT32) for node in program.nodes)
