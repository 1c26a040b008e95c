"""A series' samples: windows of consecutive rows, each with the target `horizon` rows after it."""

from dataclasses import replace

import numpy as np

from nnspec.data.fields import Field, computed, fits_in_memory, whole
from nnspec.data.parts import Part, Provenance, counted, listed
from nnspec.data.series.spacing import Spacing
from nnspec.data.series.timeline import Timeline
from nnspec.data.series.times import TimeColumns, find_time_columns, given_time_columns, unread_time
from nnspec.data.tables.columns import Columns
from nnspec.data.tables.sampling import select, shaped, with_targets
from nnspec.data.tables.schema import Schema, offsets
from nnspec.data.tables.training import TableFit
from nnspec.errors import AmbiguousDataError, NnspecError

_LEAST_PRESENT = 0.25  # of a window's rows, for the rest to be filled in


def split_in_order(fit: TableFit) -> tuple[Schema, dict[str, Part]]:
    """The latest rows validate, and no window crosses the cut."""
    settings, count, earlier = fit.settings, fit.table.count, fit.earlier
    time = _time_columns(fit)
    names = [column.name for column in time.values()]
    for column in list(time.values())[:1]:
        fit.roles.unused[column] = "orders the rows" + (f", with {listed(names[1:])}" if names[1:] else "")
    gaps = settings.gaps or (earlier and ("fill" if earlier.fills_gaps else "skip" if earlier.step else "ignore"))
    as_written = bool(earlier and earlier.sorts_as_written and not settings.time)
    timeline = Timeline(count, time, None, gaps != "ignore", fit.warnings, as_written)

    window, held = settings.window or 0, min(count - 1, round(count * settings.validation_fraction))
    if 0 < held < window + settings.horizon:
        fit.warnings.append(f"no validation: its {counted(held, 'row')} would not fill a window")
        held = 0
    spans = {"train": range(count - held)} | ({"validation": range(count - held, count)} if held else {})
    fills_gaps = gaps == "fill"
    if not gaps:  # filling in is worse than skipping, unless skipping would lose most windows
        present = [_rows_present(timeline, window, settings.horizon, span, False)[2] for span in spans.values()]
        fills_gaps = any(2 * np.count_nonzero(own == window) < len(own) for own in present)

    train, validation = np.split(timeline.order, [count - held])
    schema, rows = fit.fit(train, validation, indicators=fills_gaps)
    spacing = vars(timeline.spacing) if timeline.spacing else {}
    schema = replace(schema, window=window, horizon=settings.horizon, fills_gaps=fills_gaps, **spacing)
    schema = replace(schema, time=next(iter(names), None), time_parts=() if as_written else tuple(zip(time, names)))
    parts = {name: _windows(schema, timeline, rows, span, fit.warnings) for name, span in spans.items()}
    return schema, {name: shaped(part, schema, fit.request) for name, part in parts.items()}


def _time_columns(fit: TableFit) -> TimeColumns:
    if fit.settings.time:
        return given_time_columns([fit.columns.named(name) for name in fit.settings.time])
    if fit.earlier and ((stored := _stored_time(fit.earlier, fit.columns)) or not fit.earlier.time):
        return stored
    found = find_time_columns(fit.roles.candidates)
    if not found and (column := unread_time(fit.roles.candidates)):
        help = "see that the oldest comes first, or write dates as 2024-01-31, or name the columns with `time`"
        fit.warnings.append(f"{column.title} does not order the rows, so they are taken in the order given; {help}")
    return found


def _stored_time(schema: Schema, columns: Columns) -> TimeColumns:
    """Nothing, unless the table has all of the model's columns of time."""
    parts = schema.time_parts or ((("date", schema.time),) if schema.time else ())
    found = {unit: column for unit, name in parts if (column := columns.find(name))}
    return found if len(found) == len(parts) else {}


def all_windows(schema: Schema, columns: Columns, rows: Part, warnings: list[str]) -> Part:
    """Of a table to evaluate or predict. `rows` has a sample for each of its rows."""
    time = _stored_time(schema, columns)
    if schema.time and not time and columns.table.separator:
        warnings.append(f"{rows.origin.name} has no column {schema.time!r}, so its rows are taken in the order given")
    spacing = Spacing(schema.step, schema.closed, schema.holidays, schema.has_dates) if schema.step else None
    timeline = Timeline(len(rows.rows), time, spacing, False, warnings, schema.sorts_as_written)
    return _windows(schema, timeline, rows, range(len(rows.rows)), warnings, past_end=not rows.targets)


def batch_of_windows(rows: Part, count: int) -> Part:
    """`rows` are those of `count` windows, end to end."""
    inputs = {name: field[rows.rows].reshape(count, -1, field.shape[1]) for name, field in rows.inputs.items()}
    return Part(Provenance(rows.origin.name), dict(inputs), {}, np.arange(count))


def _rows_present(
    timeline: Timeline, window: int, horizon: int, span: range, past_end: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each window in this span: its target's index in the timeline, its first position, and its count of rows."""
    positions = timeline.positions[span.start : span.stop]
    starts = np.r_[positions, positions[-1] + 1 + np.arange(horizon * past_end)] - horizon - window + 1
    inside = np.flatnonzero(starts >= positions[0])
    starts = starts[inside]
    return span.start + inside, starts, positions.searchsorted(starts + window) - positions.searchsorted(starts)


def _windows(
    schema: Schema, timeline: Timeline, rows: Part, span: range, warnings: list[str], past_end: bool = False
) -> Part:
    """The windows in this span of the timeline whose target is in it too, unless they may go `past_end`."""
    window, order, source = schema.window or 0, timeline.order, rows.origin.name
    targets, starts, present = _rows_present(timeline, window, schema.horizon, span, past_end)
    if not len(targets):
        needs = f"a window of {window} and a horizon of {schema.horizon} need {window + schema.horizon}"
        needs = f"the model reads {window}" if past_end else needs
        raise NnspecError(f"{source} has {counted(len(span), 'row')}, but {needs}")
    usable = present >= (_LEAST_PRESENT * window if schema.fills_gaps else window)
    if (present < window).any():
        gap = timeline.gap(slice(span.start, span.stop))
        if not usable[-1] if past_end else not usable.any():
            help = "add the missing rows; or train with  gaps = fill  or  gaps = ignore  in data, or a shorter window"
            raise AmbiguousDataError(f"{source}: the last window of {window} rows would span {gap}", help)
        if skipped := np.count_nonzero(~usable):
            warnings.append(f"{source}: left out {counted(skipped, 'window')} with missing rows, as at {gap}")
        if filled := np.count_nonzero(present[usable] < window):
            some = counted(filled, "window")
            warnings.append(f"{source}: in {some}, missing rows repeat the one before, as at {gap}")
    targets, starts = targets[usable], starts[usable]
    if not past_end:
        known = np.isin(order[targets], with_targets(order[targets], rows.targets, source, warnings))
        targets, starts = targets[known], starts[known]

    def windowed(name: str, field: Field) -> Field:
        field = whole(field) if fits_in_memory(field) else field
        features = [feature for feature in schema.features if feature.input == name]
        indicators = offsets(features)[1:][[feature.indicator for feature in features]] - 1

        def take(samples: np.ndarray) -> np.ndarray:
            needed = (starts[samples, None] + np.arange(window)).ravel()
            indices = timeline.positions.searchsorted(needed, "right") - 1  # a missing row repeats the one before
            values = field[order[indices]]
            values[np.ix_(timeline.positions[indices] != needed, indicators)] = 1
            return values.reshape(len(samples), window, field.shape[1])

        return computed(len(targets), (window, field.shape[1]), float, take)

    part = select(rows, order[np.minimum(targets, len(order) - 1)])
    origin = replace(part.origin, label_name=timeline.name, label=lambda samples: timeline.labels(targets[samples]))
    return replace(part, origin=origin, inputs={name: windowed(name, field) for name, field in rows.inputs.items()})
