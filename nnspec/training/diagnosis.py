"""Finds where a loss that is not finite came from."""

from __future__ import annotations

import math

import numpy as np

from nnspec.errors import NnspecError
from nnspec.ir.reductions import total
from nnspec.ir.scalar import where
from nnspec.ir.stage import Stage
from nnspec.training import stages
from nnspec.training.engine import Engine
from nnspec.training.minibatch import Batches
from nnspec.training.progress import Progress
from nnspec.training.stages import Pass, Task
from nnspec.training.team import Team

DIVERGED = "training has diverged: lower the learning rate, or set  clip = 1"
LARGE_INPUT = 100


def check_batch(task: Task, batch: int) -> None:
    """A variance taken from one value would be the first thing to go wrong."""
    for held in task.network.parameters.values():
        step = task.network.steps[held.step]
        if batch == 1 and not held.trained and step.name not in task.frozen and math.prod(step.shape) == held.shape[0]:
            raise NnspecError(f"{step.name} cannot normalise a batch of one sample", "use a larger batch, or layernorm")


def explain(engine: Engine, task: Task, capacity: int, batch: Batches, team: Team, progress: Progress) -> NnspecError:
    """`batch` is the one whose loss was not finite, and the weights are still those that met it."""
    found = _in_data(batch) or _in_weights(engine) or _in_steps(engine, task, capacity, batch)
    where, help = next(filter(None, team.gather(found)), (f"it arose in the loss, {task.objective.text}", None))
    if help is None:
        help = _likely_cause(batch, progress)
    return NnspecError(
        f"the loss is not finite at step {progress.step + 1}, in epoch {progress.epoch + 1}: {where}", help
    )


def _in_data(batch: Batches) -> tuple[str, str | None] | None:
    for name, values in batch.tables.items():
        for row in batch.rows[0]:
            if not np.isfinite(values[row]).all():
                return (
                    f"sample {row + 1} (counting from 1) holds NaN or infinity in its {name}",
                    "fill in or drop such samples",
                )
    return None


def _in_weights(engine: Engine) -> tuple[str, str | None] | None:
    for name, held in engine.network.parameters.items():
        if not np.isfinite(engine.read([name])[name]).all():
            step = engine.network.steps[held.step]
            help = f"{DIVERGED}; in a formula, sqrt and log have no finite gradient at 0"
            return f"it arose in {step.name}, {step.description}, when the last update overflowed {name}", help
    return None


def _in_steps(engine: Engine, task: Task, capacity: int, batch: Batches) -> tuple[str, str | None] | None:
    forward, faults = Pass(task, capacity), {}
    for name in task.network.steps:
        if values := forward.trace.values.get(name):
            faults[name] = forward.batch.total(total(where(abs(values) < math.inf, 0, 1), range(1, values.rank)))
    stage = Stage(faults)
    program = engine.backend.compile(stage)
    for start in range(0, batch.rows.shape[1], capacity):
        counts = program(batch.part(start, start + capacity).feeds(capacity, stages.is_random(stage)))
        for name in faults:
            if counts[name][0]:
                step = task.network.steps[name]
                help = "check the formula for a division by zero, an exp that overflows, or a log or sqrt below zero"
                return f"it first arose in {name}, {step.description}", help if step.kind == "map" else None
    return None


def _likely_cause(batch: Batches, progress: Progress) -> str:
    for name, values in batch.tables.items():
        largest = np.abs(values[batch.rows[0]]).max(initial=0)
        if values.dtype != np.uint8 and largest > LARGE_INPUT and np.any(values[batch.rows[0]] % 1 or largest > 2**16):
            return f"{name} has values as large as {largest:g}: scale it, or lower the learning rate"
    return (
        DIVERGED if progress.step else "no step has been taken yet, so check the starting weights and the data's scale"
    )
