"""From a Parquet file to typed columns."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nnspec.data.progress import progress_bar
from nnspec.data.tables.table import Cells, Chunk, Table, stored_table
from nnspec.errors import NnspecError
from nnspec.extras import require

_CHUNK_CELLS = 2**20


def read_parquet(path: Path, progress: bool) -> Table:
    require("pyarrow", "parquet", f"reading {path}")

    def read() -> Iterator[Chunk]:
        with _opened(path) as file, progress_bar(f"Reading {path}", file.metadata.num_rows, progress) as advance:
            done = 0
            for batch in file.iter_batches(max(1, _CHUNK_CELLS // len(names))):
                yield list(map(_cells, batch.columns)), range(done + 1, done + len(batch) + 1)
                advance(done := done + len(batch))

    with _opened(path) as file:
        names = file.schema_arrow.names
    return stored_table(path, read, names, ".", "typed")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with path.open("rb") as stream:
            yield pyarrow.parquet.ParquetFile(stream)
    except (pyarrow.ArrowException, OSError) as error:
        raise NnspecError(f"cannot read {path} as Parquet: {error}") from None


def _cells(column: Any) -> Cells:
    from pyarrow import ArrowException, types

    if types.is_float32(column.type) or types.is_decimal(column.type):
        column = column.cast("string").cast("float64")  # so that 0.1 is the same number as in a CSV file
    if types.is_floating(column.type) or types.is_integer(column.type):
        with suppress(ArrowException):  # an integer beyond 2**53 keeps its digits as text
            return column.cast("float64").to_numpy(zero_copy_only=False)
    with suppress(ArrowException):
        column = column.cast("string")
    return ["" if cell is None else str(cell) for cell in column.to_pylist()]
