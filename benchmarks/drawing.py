"""Networks drawn at random, which nothing was tuned for: one from each of ten families."""

import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import nnspec
from benchmarks.workloads import SPECS, Workload

BATCHES = (1, 3, 8, 13, 16, 25, 32, 48, 64, 77, 100, 128, 200, 256, 333, 500)
MOST_MACS = 2e9  # in a batch's forward pass; a draw with more is drawn again, to keep the suite short


class Sketch(NamedTuple):
    sizes: str  # for the table
    input: str
    steps: list[str]
    classes: int | None = None  # None leaves them to chance


def _between(rng: random.Random, low: int, high: int) -> int:
    """Evenly on a logarithmic scale."""
    return round(low * (high / low) ** rng.random())


def _widths(rng: random.Random, low: int, high: int) -> list[int]:
    return sorted(_between(rng, low, high) for _ in range(rng.randint(2, 3)))


def _image(rng: random.Random) -> list[int]:
    return [rng.choice([1, 3]), _between(rng, 24, 96), _between(rng, 24, 96)]


def _mlp(rng: random.Random) -> Sketch:
    features, widths = _between(rng, 8, 1000), _widths(rng, 24, 1000)[::-1]
    activation = rng.choice(["relu", "tanh", "silu"])
    steps = [f"dense({width}) -> {activation}" for width in widths]
    return Sketch(f"{features} inputs, widths {widths}", f"[{features}]", steps)


def _convnet(rng: random.Random) -> Sketch:
    image, widths, kernel = _image(rng), _widths(rng, 6, 96), rng.choice([3, 5])
    steps = [f"conv({width}, {kernel}, pad={kernel // 2}) -> relu -> pool(max, 2)" for width in widths]
    steps.append(f"flatten -> dense({_between(rng, 32, 256)}) -> relu")
    return Sketch(f"{image}, kernel {kernel}, widths {widths}", str(image), steps)


def _strided(rng: random.Random) -> Sketch:
    image, widths, kernel = _image(rng), _widths(rng, 12, 128), rng.choice([3, 4, 5])
    steps = [f"conv({width}, {kernel}, stride=2, pad=1, bias=false) -> batchnorm -> leaky_relu" for width in widths]
    return Sketch(f"{image}, kernel {kernel}, widths {widths}", str(image), [*steps, "flatten"])


def _resnet(rng: random.Random) -> Sketch:
    image, widths, block = _image(rng), _widths(rng, 12, 96), rng.choice(["Basic", "Bottleneck"])
    steps = [f"conv({widths[0]}, 3, pad=1, bias=false) -> batchnorm -> relu"]
    steps += [f"{block}({width}, {2 if stage else 1})" for stage, width in enumerate(widths)]
    return Sketch(f"{image}, {block} blocks {widths}", str(image), [*steps, "pool(avg, global)"])


def _depthwise(rng: random.Random) -> Sketch:
    image, widths = _image(rng), _widths(rng, 16, 192)
    steps = [f"conv({widths[0]}, 3, stride=2, pad=1, bias=false) -> batchnorm -> relu"]
    for width in widths:
        stride = rng.choice([1, 2])
        steps.append(f"conv(features, 3, stride={stride}, pad=1, groups=features, bias=false) -> batchnorm -> relu")
        steps.append(f"conv({width}, 1, bias=false) -> batchnorm -> relu")
    return Sketch(f"{image}, widths {widths}", str(image), [*steps, "pool(avg, global)"])


def _conv1d(rng: random.Random) -> Sketch:
    signal, widths = [_between(rng, 64, 1000), _between(rng, 1, 24)], _widths(rng, 12, 128)
    kernel = rng.choice([3, 5, 7, 9])
    steps = [f"conv({width}, {kernel}, pad={kernel // 2}) -> relu -> pool(max, 2)" for width in widths]
    return Sketch(f"{signal}, kernel {kernel}, widths {widths}", str(signal), [*steps, "pool(avg, global)"])


def _recurrent(cell: str, rng: random.Random) -> Sketch:
    sequence, units = [_between(rng, 12, 160), _between(rng, 4, 100)], _between(rng, 24, 400)
    depth, keep = rng.randint(1, 2), rng.choice(["all", "last"])
    steps = [f"{cell}({units})"] * (depth - 1) + [f"{cell}({units}, keep={keep})"]
    return Sketch(f"{sequence}, units {[units] * depth}, keep {keep}", str(sequence), steps)


def _transformer(rng: random.Random) -> Sketch:
    length, symbols, heads = _between(rng, 16, 200), _between(rng, 20, 500), rng.randint(2, 6)
    width, depth = heads * rng.choice([12, 16, 24, 32, 48]), rng.randint(1, 3)
    block = [
        f"residual {{ layernorm -> attention({heads}, causal=true) }}",
        f"residual {{ layernorm -> dense({4 * width}) -> gelu -> dense({width}) }}",
    ]
    steps = [f"embedding({width}) -> position", *block * depth, "layernorm"]
    sizes = f"{length} of {symbols} ids, width {width}, {heads} heads, depth {depth}"
    return Sketch(sizes, f"[{length}] of {symbols}", steps, symbols)


FAMILIES: dict[str, Callable[[random.Random], Sketch]] = {
    "mlp": _mlp,
    "convnet": _convnet,
    "strided": _strided,
    "resnet": _resnet,
    "depthwise": _depthwise,
    "conv1d": _conv1d,
    "rnn": partial(_recurrent, "recurrent"),
    "lstm": partial(_recurrent, "lstm"),
    "gru": partial(_recurrent, "gru"),
    "transformer": _transformer,
}


def draw(family: str, seed: int, folder: Path) -> tuple[str, Workload]:
    """Writes a spec in the folder; gives its description and its workload. No family's draw depends on another's."""
    rng, spec = random.Random(f"{family} {seed}"), folder / f"{family}.nn"
    while True:
        sketch, batch = FAMILIES[family](rng), rng.choice(BATCHES)
        last = f"dense({sketch.classes or _between(rng, 2, 100)}) -> softmax"
        body = "".join(f"  {line}\n" for line in (f"input x: {sketch.input}", *sketch.steps, last))
        spec.write_text(f'import "{SPECS / "resnet_blocks.nn"}"\n\nnet Drawn {{\n{body}}}\n', "utf-8")
        if nnspec.load(spec).network.macs * batch <= MOST_MACS:
            workload = Workload(spec, batch, rng.choice(["sgd", "adam"]))
            return f"{family}: {sketch.sizes}, {workload.optimizer}", workload
