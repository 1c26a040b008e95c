"""What `inspect` tells of a network: for each step its size, its cost and its working."""

from __future__ import annotations

from dataclasses import dataclass

from nnspec.graph.network import Network
from nnspec.graph.nodes import LayerNode
from nnspec.graph.receptive_field import receptive_fields
from nnspec.ir.types import Shape
from nnspec.layers.parameters import Parameter


@dataclass(frozen=True)
class StepSummary:
    name: str
    kind: str
    shape: Shape
    params: int  # shared weights count where they first appear
    macs: int
    receptive_field: Shape | None  # along each axis of the input; None if that is a vector
    working: tuple[str, ...]


def summarize(network: Network) -> list[StepSummary]:
    fields = receptive_fields(network)
    summaries = []
    for name, step in network.steps.items():
        read = [network.parameters[weight] for weight in step.parameters]
        own = [weight for weight in read if weight.step == name and weight.trained]
        working = (*step.working, *_weights_working(step, read, own), *_field_working(step, fields))
        params = sum(weight.size for weight in own)
        summaries.append(StepSummary(name, step.kind, step.shape, params, step.macs, fields[name] or None, working))
    return summaries


def step_table(network: Network, steps: list[StepSummary]) -> list[list[str]]:
    """A header, a row for each step, and the totals."""
    table = [["step", "kind", "shape", "parameters", "multiply-adds", "receptive field"]]
    for step in steps:
        counts = (f"{count:,}" if count else "-" for count in (step.params, step.macs))
        table.append([step.name, step.kind, str(list(step.shape)), *counts, by_axes(step.receptive_field)])
    return [*table, [network.name, "total", "", f"{network.params:,}", f"{network.macs:,}", ""]]


def _weights_working(step: LayerNode, read: list[Parameter], own: list[Parameter]) -> list[str]:
    lines = []
    if own:
        terms = " + ".join("*".join(map(str, weight.shape)) for weight in own)
        lines.append(f"parameters: {terms} = {sum(weight.size for weight in own):,}")
    if shared := [weight.name for weight in read if weight.step != step.name]:
        lines.append(f"shares {', '.join(shared)}")
    return lines


def _field_working(step: LayerNode, fields: dict[str, Shape]) -> list[str]:
    before = [fields[source] for source in step.inputs]
    if all(field == fields[step.name] for field in before):
        return []
    if step.reads in ("all", "earlier"):
        return [f"receptive field: up to the whole input, {by_axes(fields[step.name])}"]
    return [f"receptive field: {' and '.join(map(by_axes, before))} -> {by_axes(fields[step.name])}"]


def by_axes(lengths: Shape | None) -> str:
    return "x".join(map(str, lengths)) if lengths else "-"
