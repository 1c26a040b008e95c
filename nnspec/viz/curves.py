"""A history's curves."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from nnspec.viz.charts import line_chart
from nnspec.viz.markup import Markup

_MOST_POINTS = 1000
_CHARTED = ("loss", "accuracy", "rmse")

Record = Mapping[str, Any]


def counts_epochs(history: Sequence[Record]) -> bool:
    """Whether the records are one to an epoch; otherwise they are known by their steps."""
    return len({record["epoch"] for record in history}) == len(history)


def curves(history: Sequence[Record], kept: Record | None = None) -> list[Markup]:
    """A chart for the loss, for each accuracy or error, and for the learning rate if it changes."""
    clock = "epoch" if counts_epochs(history) else "step"

    def points(key: str) -> list[tuple[float, float]]:
        found = [(record[clock], record[key]) for record in history if record.get(key) is not None]
        found = [point for point in found if math.isfinite(point[1])]
        return found[:: -1 - len(found) // _MOST_POINTS][::-1]

    names = list(dict.fromkeys(key.removeprefix("val_") for record in history for key in record))
    if any(name.endswith(".accuracy") for name in names):
        names = [name for name in names if name != "accuracy"]  # it repeats the first output's
    charts = []
    for name in names:
        lines = {"training": points(name), "validation": points(f"val_{name}")}
        if name.rpartition(".")[2] in _CHARTED and any(lines.values()):
            drawn = {label: line for label, line in lines.items() if line}
            charts.append(line_chart(name, clock, drawn, kept[clock] if kept else None))
    if len({rate for _, rate in points("lr")}) > 1:
        charts.append(line_chart("learning rate", clock, {"": points("lr")}))
    return charts
