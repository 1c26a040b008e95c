"""Plain tables of figures."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from nnspec.cli.output import console
from nnspec.data.spelling import printable


def figure(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:,.4f}" if 1e-3 <= abs(value) < 1e6 or not value else f"{value:.3e}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], words: int = 1, stderr: bool = False) -> None:
    """The first `words` columns are aligned left, and the rest right."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for number, title in enumerate(header):
        table.add_column(printable(title), justify="left" if number < words else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(figure, row))
    console(stderr).print(table)
