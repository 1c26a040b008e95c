"""A network's table of steps, and its spec in colour."""

from __future__ import annotations

from collections.abc import Iterator

from nnspec.graph.network import Network
from nnspec.graph.summary import by_axes, summarize
from nnspec.layers import LAYERS
from nnspec.syntax.parser import tokens
from nnspec.syntax.syntax_errors import KEYWORDS
from nnspec.viz.markup import Markup, table, tag


def step_table(network: Network) -> Markup:
    def count(number: int) -> str:
        return f"{number:,}" if number else "-"

    rows = [
        [
            step.name,
            step.kind,
            str(list(step.shape)),
            count(step.params),
            count(step.macs),
            by_axes(step.receptive_field),
        ]
        for step in summarize(network)
    ]
    total = [tag("b", cell) for cell in (network.name, "total", "", f"{network.params:,}", f"{network.macs:,}", "")]
    return table(["step", "kind", "shape", "parameters", "multiply-adds", "receptive field"], [*rows, total], words=3)


def highlighted(text: str) -> Markup:
    return tag("pre", tag("code", _pieces(text)))


def _pieces(text: str) -> Iterator[str]:
    done = 0
    for token in tokens(text):
        style = "keyword" if token in KEYWORDS else "layer" if token in LAYERS else token.type.lower()
        if style in ("keyword", "layer", "comment", "string", "number"):
            yield from (text[done : token.start_pos], tag("span", str(token), class_=style))
            done = token.end_pos or 0
    yield text[done:]
