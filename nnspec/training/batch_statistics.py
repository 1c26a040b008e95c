"""Batchnorm's running statistics, recomputed for the weights as they are now.

Early in a run they still hold their starting values and those of earlier weights, which can cost much accuracy.
"""

from __future__ import annotations

import numpy as np

from nnspec.runtime.engine import Engine
from nnspec.runtime.interrupts import uninterrupted
from nnspec.runtime.minibatch import Arrays, Batches
from nnspec.training import steppers
from nnspec.training.process_group import ProcessGroup
from nnspec.training.programs import Task

HUGE = 2.0**60  # beside it, what a batch adds is lost in rounding
LEAST_MOMENTUM = 1e-5  # less cannot be told from none


def recompute(engine: Engine, task: Task, samples: int, batches: list[Batches], group: ProcessGroup) -> None:
    """Sets each running average to the mean over these batches, of which this rank takes at most `samples`.

    A step makes it `(1 - momentum) * old + gain`, which settles at `gain / momentum`. A pass from 0 shows the gain,
    and one from a huge value the momentum, so a user's own layer is served too. Other kinds of statistic stay.
    """
    layers = (layer for layer in task.unfrozen if layer.traits.mixes_samples and layer.traits.updates_statistics)
    names = {name for layer in layers for name in layer.parameters if not task.network.parameters[name].trained}
    if not names:
        return
    forward = steppers.gradients(engine, task, samples, [])
    statistics = engine.read(names & forward.results.keys())

    def after_a_step(start: float, some: list[Batches]) -> Arrays:
        engine.write({name: np.full_like(old, start) for name, old in statistics.items()})
        sums, count = {name: np.zeros(old.shape) for name, old in statistics.items()}, 0
        for batch in some:
            forward.compute(batch)
            group.all_reduce(forward.flat)
            count += batch.size
            for name, total in sums.items():
                total += batch.size * forward.results[name].astype(float)
        return {name: total / count for name, total in sums.items()}

    try:
        gains, remains = after_a_step(0, batches), after_a_step(HUGE, batches[:1])
        for name, gain in gains.items():
            momentum = 1 - remains[name] / HUGE
            if (momentum > LEAST_MOMENTUM).all() and np.isfinite(gain).all():
                statistics[name] = gain / momentum
    finally:
        with uninterrupted():
            engine.write(statistics)
