"""A table's cells as one matrix, which can live on disk: a plain number as itself, any other cell as a code."""

import io
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import IO, Any

import numpy as np

from nnspec.data.fields import Field, chunks
from nnspec.data.spelling import tidy
from nnspec.data.tables.numbers import is_missing

Chunk = tuple[list[str], Sequence[int]]  # some rows' cells end to end, and each row's line
_WORTH_ITS_SPELLING = re.compile(r"\s*[-+]?0\d|\s*\d{16}|.*_")  # an id, such as 007


@dataclass(frozen=True, eq=False)
class Table:
    """`texts` has, for each column, the text of each code, or None if it is plain numbers, with NaN for missing.

    The matrix's last column holds each row's line. `marks` are the decimal marks that were seen.
    """

    source: str
    names: tuple[str, ...]
    cells: Field
    texts: Sequence[Sequence[str] | None]
    count: int
    has_header: bool = True
    separator: str | None = None
    marks: frozenset[str] = frozenset(".")
    notes: tuple[str, ...] = ()

    def column(self, position: int) -> np.ndarray:
        if isinstance(self.cells, np.ndarray):
            return self.cells[: self.count, position]
        return np.concatenate([chunk[:, position].copy() for chunk in chunks(self.cells, np.arange(self.count))])

    def place(self, row: int) -> str:
        return f"{'line' if self.separator else 'row'} {self.cells[np.array([row])][0, -1]:.0f}"


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    seen, result = Counter[str](), []
    for position, given in enumerate(names, 1):
        name = tidy(given) or f"column {position}"
        seen[name] += 1
        result.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(result)


def write_cells(stream: IO[bytes], read: Callable[[], Iterator[Chunk]], width: int, mark: str | None) -> dict[str, Any]:
    """`mark` is the decimal mark of plain numbers; with None, only whole numbers are plain.

    A column that turns out not to be plain after the first chunk costs a second reading.
    """
    coded: set[int] = set()
    while True:
        codes: list[dict[str, int]] = [defaultdict(count().__next__) for _ in range(width)]
        rows, again = 0, False
        stream.seek(0)
        for cells, lines in read():
            matrix = np.empty((len(lines), width + 1))
            matrix[:, width] = lines
            for position in range(width):
                column = cells[position::width]
                numbers = None if position in coded else _plain_numbers(column, mark, first=not rows)
                if numbers is None:
                    again |= rows > 0 and position not in coded
                    coded.add(position)
                    numbers = np.fromiter(map(codes[position].__getitem__, column), float, len(column))
                matrix[:, position] = numbers
            stream.write(matrix.data)
            rows += len(lines)
        if not again:
            texts = [list(map(tidy, codes[position])) if position in coded else None for position in range(width)]
            return {"shape": (rows, width + 1), "dtype": "float64", "texts": texts}


def _plain_numbers(cells: list[str], mark: str | None, first: bool) -> np.ndarray | None:
    if first and any(map(_WORTH_ITS_SPELLING.match, cells[:1000])):
        return None
    if mark != ".":
        joined = "\0".join(cells)
        if "." in joined or (mark is None and "," in joined) or joined.count("\0") >= len(cells):
            return None
        cells = joined.replace(",", ".").split("\0")
    for convert in float, _float_or_missing:
        with suppress(ValueError):
            numbers = np.fromiter(map(convert, cells), float, len(cells))
            return None if np.isinf(numbers).any() else numbers
    return None


def _float_or_missing(cell: str) -> float:
    return math.nan if is_missing(cell) else float(cell)


def table_of_values(names: Sequence[str], rows: np.ndarray, has_header: bool) -> Table:
    """From Python values, one row a sample."""
    numbered = np.arange(1, len(rows) + 1)
    texts: list[list[str] | None] = [None] * len(names)
    if rows.dtype.kind in "iuf" and not np.isinf(rows).any():
        cells = np.column_stack([rows.astype(float), numbered])
    else:
        chunk = (["" if cell is None else str(cell) for cell in rows.ravel().tolist()], numbered.tolist())
        stream = io.BytesIO()
        notes = write_cells(stream, lambda: iter([chunk]), len(names), ".")
        cells, texts = np.frombuffer(stream.getvalue()).reshape(notes["shape"]), notes["texts"]
    return Table("the values", distinct_names(names), cells, texts, len(rows), has_header)
