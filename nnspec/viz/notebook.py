"""What a notebook shows for a model and for a history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from nnspec.graph.network import Network
from nnspec.viz.curves import Record, curves
from nnspec.viz.drawing import draw
from nnspec.viz.markup import tag
from nnspec.viz.overview import step_table


def network_html(network: Network) -> str:
    return _side_by_side(tag("div", step_table(network), style="max-height:40em;overflow:auto"), draw(network))


def history_html(history: Sequence[Record]) -> str | None:
    return _side_by_side(*curves(history)) if history else None


def _side_by_side(*parts: Any) -> str:
    return str(tag("div", parts, style="display:flex;flex-wrap:wrap;gap:1.5em;align-items:flex-start"))
