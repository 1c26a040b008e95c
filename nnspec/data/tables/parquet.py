"""From a Parquet file to typed columns."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnspec.data.progress import progress_bar
from nnspec.data.tables.table import Cells, Chunk, Table, stored_table
from nnspec.errors import NnspecError
from nnspec.extras import require

_CHUNK_ROWS = 2**12


def read_parquet(path: Path, progress: bool) -> Table:
    require("pyarrow", "parquet", f"reading {path}")
    with _opened(path) as file:
        schema, count = file.schema_arrow, file.metadata.num_rows
        lengths = _list_lengths(file)
        names = [name for name, _ in _flat(schema.empty_table(), lengths)]
        index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)]

    def read() -> Iterator[Chunk]:
        with _opened(path) as file, progress_bar(f"Reading {path}", count, progress) as advance:
            done = 0
            for batch in file.iter_batches(_CHUNK_ROWS):
                yield [_cells(column) for _, column in _flat(batch, lengths)], range(done + 1, done + len(batch) + 1)
                advance(done := done + len(batch))

    return replace(stored_table(path, read, names, ".", names), index=tuple(index))


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow.parquet

    try:
        with path.open("rb") as stream:
            yield pyarrow.parquet.ParquetFile(stream)
    except (pyarrow.ArrowException, OSError) as error:
        raise NnspecError(f"cannot read {path} as Parquet: {error}") from None


def _list_lengths(file: Any) -> dict[str, int]:
    """Of the columns whose lists are all equally long, such as embeddings."""
    from pyarrow import compute, types

    lengths = {}
    for field in file.schema_arrow:
        if types.is_list(field.type) or types.is_large_list(field.type) or types.is_fixed_size_list(field.type):
            found = set()
            for batch in file.iter_batches(_CHUNK_ROWS, columns=[field.name]):
                found.update(compute.list_value_length(batch.column(0)).drop_null().unique().to_pylist())
            if len(found) == 1 and 0 not in found:
                lengths[field.name] = found.pop()
    return lengths


def _flat(rows: Any, lengths: dict[str, int]) -> Iterator[tuple[str, Any]]:
    """A column for each item of such a list, and for each field of a struct."""
    from pyarrow import compute, types

    for name, column in zip(rows.schema.names, rows.columns):
        if name in lengths:
            yield from ((f"{name}[{at}]", compute.list_element(column, at)) for at in range(lengths[name]))
        elif types.is_struct(column.type):
            yield from ((f"{name}.{field.name}", own) for field, own in zip(column.type, column.flatten()))
        else:
            yield name, column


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
