"""Where a training step's time goes."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from nnspec.training.trainer import Trainer

CALLS = 5  # of about a tenth of a second each
MOST_STEPS = 10_000


@dataclass
class LayerTime:
    step: str
    description: str
    forward_seconds: float = 0.0
    backward_seconds: float = 0.0
    multiply_adds: int = 0
    share_of_peak: float = 0.0


@dataclass(frozen=True)
class Profile:
    """Work that was fused across layers counts for one of them."""

    batch: int
    seconds: float
    peak_multiply_adds: float
    share_of_peak: float
    steps: list[LayerTime]


def profile(trainer: Trainer) -> Profile:
    """Times the first batch over and over, and leaves the weights and the optimizer as they were."""
    engine, stepper = trainer.engine, trainer.stepper
    batch = next(trainer.batches(0, trainer.batch))
    repeats = min(MOST_STEPS, stepper.steps_per_call * CALLS)
    before = engine.read([*engine.network.parameters, *stepper.learning.slots])
    repeated = replace(batch, rows=np.repeat(batch.rows[:, : stepper.capacity], repeats, axis=0))
    idle = {name: np.zeros(repeats, np.float32) for name in ("lr", *stepper.learning.scalars)}
    timings = stepper.program.profile(repeated.feeds(stepper.capacity, random=True) | idle, repeats)
    engine.write(before)

    peak = engine.backend.peak_multiply_adds()
    rows: dict[str, LayerTime] = {}
    for origin, seconds, multiply_adds in timings:
        row = rows.setdefault(origin.step, LayerTime(origin.step, origin.description))
        row.backward_seconds += seconds if origin.backward else 0
        row.forward_seconds += 0 if origin.backward else seconds
        row.multiply_adds += multiply_adds
        row.share_of_peak = row.multiply_adds / peak / max(row.forward_seconds + row.backward_seconds, 1e-12)
    seconds = sum(timing.seconds for timing in timings)
    share = sum(timing.multiply_adds for timing in timings) / peak / seconds
    order = {name: position for position, name in enumerate(["batch", *engine.network.steps])}
    steps = sorted(rows.values(), key=lambda row: order.get(row.step, len(order)))
    return Profile(min(batch.rows.size, stepper.capacity), seconds, peak, share, steps)
