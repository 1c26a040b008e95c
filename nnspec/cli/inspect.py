"""nnspec inspect."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnspec.cli.options import Json, ModelOrSpecPath, Set, overrides
from nnspec.cli.output import print_json, say

if TYPE_CHECKING:
    import numpy as np

    from nnspec.frontend.spec import Spec
    from nnspec.graph.network import Network
    from nnspec.graph.summary import StepSummary

_MOST_VALUES_SHOWN = 64
_MOST_WEIGHTS_DRAWN = 10_000_000  # beyond this, a spec's starting values are not made just to be described


def inspect(
    path: ModelOrSpecPath,
    explain: Annotated[bool, typer.Option("--explain", help="Show the arithmetic of each step.")] = False,
    weights: Annotated[
        bool, typer.Option("--weights", help="Show the weights; a spec's are those it starts with.")
    ] = False,
    batch: Annotated[
        int | None, typer.Option(min=1, help="The batch to reckon memory for.", show_default="the spec's")
    ] = None,
    set_: Set = None,
    json: Json = False,
) -> None:
    """Show each step's shape, parameters, multiply-adds and receptive field, and the memory to train."""
    from nnspec.graph.reading_data import network_from_data
    from nnspec.graph.summary import summarize
    from nnspec.storage.loading import open_source
    from nnspec.training.memory_use import training_memory

    source = open_source(path, overrides(set_))
    spec, network = source.spec, network_from_data(source.spec) if source.weights is None else source.network
    batch = batch or _batch_of(spec)
    steps, memory = summarize(network), training_memory(spec, network, batch)
    described = list(_described(network, source.weights, spec.train.seed)) if weights else []
    for warning in network.warnings:
        say(f"{warning}\n")
    if json:
        totals = {"params": network.params, "macs": network.macs, "memory_bytes": memory, "batch": batch}
        print_json({**totals, "layers": list(map(asdict, steps)), **({"weights": described} if weights else {})})
        return
    print(*_step_lines(network, steps, explain), sep="\n")
    print(f"\nTraining takes about {_in_units(memory)} with {spec.train.optimizer.name} on batches of {batch:,}.")
    if described:
        print("", *_weight_lines(described), sep="\n")


def _batch_of(spec: Spec) -> int:
    """`all` is known only for inline data; otherwise the default batch stands in."""
    if spec.train.batch != "all":
        return int(spec.train.batch)
    return len(spec.data.x) if isinstance(spec.data.x, list) and spec.data.x else int(type(spec.train).batch)


def _aligned(rows: Sequence[Sequence[str]], words: int) -> list[str]:
    """The first `words` columns to the left, the rest to the right. Rich would take longer than all the rest."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    aligns = [str.ljust if column < words else str.rjust for column in range(len(widths))]
    return ["  ".join(align(cell, width) for align, cell, width in zip(aligns, row, widths)).rstrip() for row in rows]


def _step_lines(network: Network, steps: list[StepSummary], explain: bool) -> Iterator[str]:
    from nnspec.graph.summary import by_axes

    def count(number: int) -> str:
        return f"{number:,}" if number else "-"

    header, *lines, total = _aligned(
        [
            ["step", "kind", "shape", "parameters", "multiply-adds", "receptive field"],
            *(
                [s.name, s.kind, str(list(s.shape)), count(s.params), count(s.macs), by_axes(s.receptive_field)]
                for s in steps
            ),
            [network.name, "total", "", f"{network.params:,}", f"{network.macs:,}", ""],
        ],
        words=3,
    )
    yield from (header, "-" * len(header))
    for line, step in zip(lines, steps):
        yield line
        if explain and step.working:
            yield from (f"    {text}" for text in (network.steps[step.name].description, *step.working))
    yield from ("-" * len(header), total)


def _described(network: Network, trained: Mapping[str, np.ndarray] | None, seed: int) -> Iterator[dict[str, Any]]:
    for name, weight in network.parameters.items():
        record: dict[str, Any] = {"name": name, "shape": weight.shape, "trained": weight.trained}
        if trained or weight.size <= _MOST_WEIGHTS_DRAWN:
            values = trained[name] if trained else weight.initial(seed)
            record |= {"mean": values.mean(), "std": values.std(), "min": values.min(), "max": values.max()}
            record |= {"values": values} if weight.size <= _MOST_VALUES_SHOWN else {}
        yield record


def _weight_lines(described: list[dict[str, Any]]) -> Iterator[str]:
    import numpy as np

    figures = ("mean", "std", "min", "max")
    rows = [
        [record["name"], str(list(record["shape"])), *(f"{record[f]:.4f}" if f in record else "-" for f in figures)]
        for record in described
    ]
    header, *lines = _aligned([["weight", "shape", *figures], *rows], words=2)
    yield from (header, "-" * len(header))
    for line, record in zip(lines, described):
        yield line
        if "values" in record:
            yield "    " + np.array2string(record["values"], 110, 4, True, separator=", ", prefix="    ")


def _in_units(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
