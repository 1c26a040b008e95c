"""nnspec, through its public API and with its default settings."""

from functools import partial

import nnspec
from benchmarks.job import Job
from benchmarks.turns import Call
from nnspec.model import Model


def load(job: Job) -> Model:
    return nnspec.load(job.spec, overrides=job.overrides)


def training(job: Job) -> partial:
    inputs, targets = job.samples()
    return partial(load(job).fit, inputs, None if job.reconstructs else targets, epochs=1, clip=None)


def inference(job: Job, batch: int) -> Call:
    (x,) = job.samples(batch)[0].values()
    return partial(load(job).forward, x)


def generation(job: Job, prompt: str, length: int) -> Call:
    return partial(load(job).generate, prompt, length)
