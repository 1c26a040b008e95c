"""`precision = bfloat16`: training beside PyTorch's autocast, and inference beside OpenVINO."""

from dataclasses import replace
from functools import partial

from benchmarks.contenders import open_vino, ours
from benchmarks.job import Job
from benchmarks.report import Report, Table, milliseconds, times
from benchmarks.step_race import JAX, Race, peers_for
from benchmarks.suites import Options
from benchmarks.turns import take_turns
from benchmarks.workloads import STANDARD
from nnspec.backends import open_backend

NAMES = tuple(STANDARD)
FOR_INFERENCE, BATCH = ("resnet18", "lstm", "gpt"), 32


def run(names: list[str], options: Options) -> Report:
    if not open_backend().has_bfloat16:
        return Report([], [], ["This processor has no bfloat16 instructions."])
    steps = Table(["Network", "nnspec, ms a step", "nnspec in float32", "Fastest autocast", "Speed-up"])
    forward = Table(["Network", "Batch", "nnspec, ms", "nnspec in float32", "OpenVINO", "Speed-up"])
    for name in names:
        wide = STANDARD[name].job(options.scratch)
        job = narrow(wide)
        peers = {who: peer for who, peer in peers_for(job, options.quick).items() if who != JAX}
        race = Race.run(job, peers | {"float32": partial(ours.training, wide)})
        results = race.ours, race.peers.pop("float32"), race.peers[race.fastest_peer]
        steps.add(name, *map(race.step_time, results), times(race.speed_up))
        if name in FOR_INFERENCE:
            ours.load(wide).export(job.onnx_file)
            calls = {"ours": (ours, job), "float32": (ours, wide), "peer": (open_vino, job)}
            turns = take_turns({who: partial(side.inference, its, BATCH) for who, (side, its) in calls.items()})
            seconds = [result.seconds for result in turns.values()]
            forward.add(name, BATCH, *map(milliseconds, seconds), times(seconds[-1] / seconds[0]))
    return Report([steps, forward], ["torch", "openvino"])


def narrow(job: Job) -> Job:
    return replace(job, overrides=job.overrides | {"train.precision": "bfloat16"})
