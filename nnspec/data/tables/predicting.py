"""Another table for a schema that is already fitted: to validate, test, evaluate or predict."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.config.request import DataRequest, InputRequest, Shape
from nnspec.data.arrays.reading import as_array, raw_target
from nnspec.data.fields import whole
from nnspec.data.parts import Part, Provenance, counted, listed
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.tables.columns import Columns
from nnspec.data.tables.reading import read_table
from nnspec.data.tables.sampling import Sampler, Timeline, read_target, rows_with_targets, window_starts
from nnspec.data.tables.schema import Format, Schema
from nnspec.data.tables.table import Table, table_of_values
from nnspec.errors import NnspecError

TargetColumns = Mapping[str, tuple[tuple[str, ...], bool]]  # for each output: its columns, and if they hold class names
_CORRECT_IT = "correct the cell, or empty it if the value is not known"


def part_of_table(
    schema: Schema, table: Table, request: DataRequest, targets: TargetColumns, warnings: list[str]
) -> Part:
    """Reads the targets that `wants` names. With none, every row is a sample, and a series goes past its end."""
    warnings += table.notes
    columns = Columns(_with_names(table, schema, targets, warnings), schema.format)
    sampler = Sampler(schema, columns, request, _CORRECT_IT)
    rows = np.arange(table.count)
    warnings += sampler.surprises(rows)
    raw = {}
    for want in request.targets:
        names, as_words = targets[want.name]
        raw[want.name] = read_target([columns.named(name, "it is the target") for name in names], as_words, warnings)
    if not schema.window:
        return sampler.rows(rows_with_targets(rows, raw, table.source, warnings), raw)

    time = columns.find(schema.time) if schema.time else None
    if schema.time and not time and table.separator:
        warnings.append(f"{table.source} has no column {schema.time!r}, so its rows are taken in the order given")
    timeline = Timeline.of(columns, time, warnings)
    if raw:
        starts = window_starts(schema, timeline, range(table.count), raw, table.source, warnings)
    elif table.count < schema.window:
        raise NnspecError(f"{table.source} has {counted(table.count, 'row')}, but the model reads {schema.window}")
    else:
        starts = np.arange(table.count - schema.window + 1)
    return sampler.windows(timeline, starts, raw)


def _with_names(table: Table, schema: Schema, targets: TargetColumns, warnings: list[str]) -> Table:
    """Without a header, the columns are the training file's; or those less the target; or just the inputs."""
    used = {feature.column for feature in schema.features}
    if table.has_header and (schema.has_header or used <= set(table.names)):
        return table
    inputs = tuple(name for name in schema.columns if name in used)
    if table.separator and schema.has_header:
        help = f"add a first row that names the columns: {listed(inputs)}"
        raise NnspecError(f"{table.source} has no header, so its columns cannot be matched by name", help)
    answers = {name for names, _ in targets.values() for name in names}
    for names in schema.columns, inputs, tuple(name for name in schema.columns if name not in answers):
        if len(names) == len(table.names):
            if table.separator and names != schema.columns:
                warnings.append(f"{table.source} has fewer columns than the training file; read as its {listed(names)}")
            return replace(table, names=names)
    message = f"{table.source} has {counted(len(table.names), 'column')}, but the model takes {len(inputs)}"
    raise NnspecError(message, f"they are {listed(inputs, 30)}")


def _target_columns(preprocessing: Preprocessing) -> TargetColumns:
    return {name: (coding.columns, coding.classes is not None) for name, coding in preprocessing.targets.items()}


def part_from_file(
    preprocessing: Preprocessing, path: Path, request: DataRequest, progress: bool, warnings: list[str]
) -> Part:
    schema = preprocessing.schema
    assert schema
    table = read_table(path, schema.format, schema.columns if schema.has_header else (), progress)
    return part_of_table(schema, table, request, _target_columns(preprocessing), warnings)


def part_from_values(
    preprocessing: Preprocessing, values: Any, y: Any, request: DataRequest, warnings: list[str]
) -> Part:
    """Rows as lists or mappings, columns in a mapping or a data frame, or a batch of a series' windows."""
    assert preprocessing.schema
    schema = replace(preprocessing.schema, format=Format(decimal=".", dates=preprocessing.schema.format.dates))
    names, cells = _cells(values)
    cells = cells if names else _as_rows(cells, schema, request.inputs[0].shape or ())
    rows = cells.reshape(-1, cells.shape[-1])
    table = table_of_values(names or [""] * rows.shape[1], rows, has_header=bool(names))
    if cells.ndim == 3:
        part = _given_windows(schema, table, len(cells), request, warnings)
    else:
        own = request if y is None else replace(request, targets=())
        part = part_of_table(schema, table, own, _target_columns(preprocessing), warnings)
    return part if len(part.targets) == len(request.targets) else _with_answers(part, y, request)


def _as_rows(cells: np.ndarray, schema: Schema, shape: Shape) -> np.ndarray:
    """[rows, columns]; or for a series, [windows, rows, columns]. Axes of size 1 may have been left out."""
    one_column = len(schema.features) == 1
    if not schema.window:
        one_sample = cells.shape == shape or (cells.ndim == 1 and not one_column)
        return cells.reshape(1 if one_sample else len(cells), -1)
    return cells[..., None] if cells.ndim == 1 or (one_column and cells.shape[1:] == (schema.window,)) else cells


def _given_windows(schema: Schema, table: Table, count: int, request: DataRequest, warnings: list[str]) -> Part:
    by_row = DataRequest(tuple(InputRequest(want.name) for want in request.inputs), ())
    part = part_of_table(replace(schema, window=None), table, by_row, {}, warnings)
    inputs = {name: field[part.rows].reshape(count, -1, field.shape[1]) for name, field in part.inputs.items()}
    return Part(Provenance(table.source), dict(inputs), {}, np.arange(count))


def _cells(values: Any) -> tuple[list[str], np.ndarray]:
    if hasattr(values, "columns"):
        values = {name: list(values[name]) for name in values.columns}
    if isinstance(values, Mapping):
        columns = [list(column) if np.ndim(column) else [column] for column in values.values()]
        names, rows = list(values), list(zip(*columns))
        if len(set(map(len, columns))) > 1:
            raise NnspecError("the columns of the values differ in length")
    elif isinstance(values, list) and values and all(isinstance(row, Mapping) for row in values):
        names = list({name: None for row in values for name in row})
        rows = [tuple(row.get(name) for name in names) for row in values]
    else:
        names, rows = [], values
    cells = np.atleast_1d(whole(as_array(rows, "the values")))
    if not cells.size:
        raise NnspecError("the values hold no samples")
    return list(map(str, names)), cells


def _with_answers(part: Part, y: Any, request: DataRequest) -> Part:
    targets = {}
    for want in request.targets:
        given = y.get(want.name) if isinstance(y, Mapping) else y
        array = as_array([] if given is None else given, "y")
        if array.shape[:1] != part.rows.shape:
            raise NnspecError(f"there are {counted(len(part.rows), 'sample')}, but y has shape {list(array.shape)}")
        targets[want.name] = raw_target(array, "y")
    return replace(part, targets=targets)
