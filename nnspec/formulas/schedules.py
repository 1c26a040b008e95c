"""Learning-rate schedules. Each gives the factor on `lr`, for many steps at once, from the run's past alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from nnspec.argument_types import Count, NonNegative, Positive, Share, Size


@dataclass(frozen=True)
class Clock:
    steps: np.ndarray  # the steps asked about, from 0
    horizon: int  # the steps that the schedule spans
    unit: int  # the steps in an epoch; 1 if the run's length is given in steps
    scores: Sequence[float]  # the validation losses so far, or the training losses if there is no validation


def constant(clock: Clock) -> np.ndarray:
    """The same rate throughout."""
    return np.ones(len(clock.steps))


def cosine(clock: Clock, *, warmup: NonNegative = 0.0, floor: Share = 0.0) -> np.ndarray:
    """Rises for `warmup` steps (below 1, that share of the run), then falls along half a cosine to `floor` * lr."""
    rise = round(warmup * clock.horizon if warmup < 1 else warmup)
    fallen = np.minimum((clock.steps - rise) / max(clock.horizon - rise, 1), 1)
    falling = floor + (1 - floor) * (1 + np.cos(np.pi * fallen)) / 2
    return np.where(clock.steps < rise, (clock.steps + 1) / max(rise, 1), falling)


def stepwise(clock: Clock, *, every: Size, factor: Positive = 0.1) -> np.ndarray:
    """Multiplies the rate by `factor` every so many epochs, or steps if the run is counted in steps."""
    return float(factor) ** (clock.steps // (every * clock.unit))


def plateau(clock: Clock, *, patience: Count = 10, factor: Positive = 0.1) -> np.ndarray:
    """Multiplies the rate by `factor` when more than `patience` validations in a row bring no gain."""
    best, stalled, cuts = math.inf, 0, 0
    for score in clock.scores:
        best, stalled = (score, 0) if score < best * (1 - 1e-4) else (best, stalled + 1)
        if stalled > patience:
            cuts, stalled = cuts + 1, 0
    return np.full(len(clock.steps), float(factor) ** cuts)


SCHEDULES: dict[str, Callable[..., np.ndarray]] = {
    "constant": constant,
    "cosine": cosine,
    "stepwise": stepwise,
    "plateau": plateau,
}
