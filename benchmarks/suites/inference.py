"""`forward` beside ONNX Runtime, and `generate` beside a PyTorch loop."""

import string
from dataclasses import replace
from functools import partial

from benchmarks.contenders import onnx_runtime, ours, pytorch
from benchmarks.job import Job
from benchmarks.report import Report, Table, figure, milliseconds, times
from benchmarks.suites import Options
from benchmarks.turns import take_turns
from benchmarks.workloads import STANDARD

NAMES = tuple(STANDARD)
LARGE_IMAGES = ("alexnet", "resnet18")
RECURRENT = ("rnn", "lstm", "gru")
SYMBOLS = "".join(sorted(string.ascii_letters + string.digits + " .,"))
LENGTH = 1000


def run(names: list[str], options: Options) -> Report:
    forward = Table(["Network", "Batch", "nnspec, ms", "ONNX Runtime, ms", "Speed-up"])
    generate = Table(["`generate`", "nnspec, µs a symbol", "PyTorch loop, µs a symbol", "Speed-up"])
    for name in names:
        job = STANDARD[name].job(options.scratch)
        ours.load(job).export(job.onnx_file)
        for batch in (1, 32 if name in LARGE_IMAGES else 256):
            contenders = {"ours": ours.inference, "peer": onnx_runtime.inference}
            results = take_turns({who: partial(inference, job, batch) for who, inference in contenders.items()})
            mine, theirs = results["ours"].seconds, results["peer"].seconds
            forward.add(name, batch, milliseconds(mine), milliseconds(theirs), times(theirs / mine))
        if name in RECURRENT:
            writer = partial(ours.generation, with_vocabulary(job), SYMBOLS[0], LENGTH)
            results = take_turns({"ours": writer, "peer": partial(pytorch.generation, job, 0, LENGTH)})
            mine, theirs = (results[who].seconds * 1e6 / LENGTH for who in ("ours", "peer"))
            generate.add(name, figure(mine), figure(theirs), times(theirs / mine))
    return Report([forward, generate], ["onnxruntime", "torch"])


def with_vocabulary(job: Job) -> Job:
    """`generate` learns the symbols from a spec's text."""
    return replace(job, overrides=job.overrides | {"data.text": f'"{SYMBOLS * 2}"'})
