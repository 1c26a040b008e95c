"""A network's table of steps, and its spec in colour."""

from __future__ import annotations

from collections.abc import Iterator

from nnspec.graph import summary
from nnspec.graph.network import Network
from nnspec.layers import LAYERS
from nnspec.syntax.parser import tokens
from nnspec.syntax.syntax_errors import KEYWORDS
from nnspec.viz.markup import Markup, table, tag


def step_table(network: Network) -> Markup:
    header, *rows, total = summary.step_table(network, summary.summarize(network))
    return table(header, [*rows, [tag("b", cell) for cell in total]], words=3)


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
