"""The time of a training step on networks drawn at random."""

import sys

from benchmarks.drawing import FAMILIES, draw
from benchmarks.report import Report
from benchmarks.step_race import PACKAGES, Race, StepTimes, peers_for
from benchmarks.suites import Options

NAMES = tuple(FAMILIES)


def run(names: list[str], options: Options) -> Report:
    steps = StepTimes()
    for family in names:
        description, workload = draw(family, options.seed, options.scratch)
        print(workload.spec.read_text("utf-8"), file=sys.stderr)  # for whoever wants to profile it
        job = workload.job(options.scratch)
        steps.add(description, Race.run(job, peers_for(job, options.quick)))
    steps.add_mean()
    return Report([steps.table], PACKAGES, [f"Drawn with `--seed {options.seed}`."])
