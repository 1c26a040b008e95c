"""A series' samples: windows of consecutive rows, each with the target `horizon` rows after it."""

from dataclasses import replace

import numpy as np

from nnspec.data.fields import Field, computed, fits_in_memory, whole
from nnspec.data.parts import Part, Provenance, counted
from nnspec.data.series.timeline import Timeline, time_column
from nnspec.data.tables.columns import Columns
from nnspec.data.tables.sampling import select, shaped, with_targets
from nnspec.data.tables.schema import Schema
from nnspec.data.tables.training import TableFit
from nnspec.errors import NnspecError


def split_in_order(fit: TableFit) -> tuple[Schema, dict[str, Part]]:
    """The latest rows validate, and no window crosses the cut."""
    settings, count = fit.settings, fit.table.count
    if time := time_column(fit.roles.candidates):
        fit.roles.unused[time] = "orders the rows"
    timeline = Timeline.of(fit.columns, time, fit.warnings)
    held = round(count * settings.validation_fraction)
    if 0 < held < (settings.window or 0) + settings.horizon:
        fit.warnings.append(f"no validation: its {counted(held, 'row')} would not fill a window")
        held = 0
    schema, rows = fit.fit(*np.split(timeline.order, [count - held]))
    schema = replace(schema, time=time.name if time else None, window=settings.window, horizon=settings.horizon)
    spans = {"train": range(count - held), "validation": range(count - held, count)}
    parts = {name: _windows(schema, timeline, rows, span, fit.warnings) for name, span in spans.items() if span}
    return schema, {name: shaped(part, schema, fit.request) for name, part in parts.items()}


def all_windows(schema: Schema, columns: Columns, rows: Part, warnings: list[str]) -> Part:
    """Of a table to evaluate or predict. `rows` has a sample for each of its rows."""
    time = columns.find(schema.time) if schema.time else None
    if schema.time and not time and columns.table.separator:
        warnings.append(f"{rows.origin.name} has no column {schema.time!r}, so its rows are taken in the order given")
    timeline = Timeline.of(columns, time, warnings)
    return _windows(schema, timeline, rows, range(len(rows.rows)), warnings, past_end=not rows.targets)


def batch_of_windows(rows: Part, count: int) -> Part:
    """`rows` are those of `count` windows, end to end."""
    inputs = {name: field[rows.rows].reshape(count, -1, field.shape[1]) for name, field in rows.inputs.items()}
    return Part(Provenance(rows.origin.name), dict(inputs), {}, np.arange(count))


def _windows(
    schema: Schema, timeline: Timeline, rows: Part, span: range, warnings: list[str], past_end: bool = False
) -> Part:
    """The windows in this span of the timeline whose target is in it too, unless they may go `past_end`."""
    window, order, source = schema.window or 0, timeline.order, rows.origin.name
    lead = window - 1 + schema.horizon  # from a window's first row to its target
    targets = np.arange(span.start + lead, span.stop + past_end * schema.horizon)
    if not len(targets):
        needs = f"a window of {window} and a horizon of {schema.horizon} need {lead + 1}"
        needs = f"the model reads {window}" if past_end else needs
        raise NnspecError(f"{source} has {counted(len(span), 'row')}, but {needs}")
    if not past_end:
        targets = targets[np.isin(order[targets], with_targets(order[targets], rows.targets, source, warnings))]

    def windowed(field: Field) -> Field:
        field = whole(field) if fits_in_memory(field) else field

        def take(samples: np.ndarray) -> np.ndarray:
            steps = targets[samples, None] - lead + np.arange(window)
            return field[order[steps.ravel()]].reshape(len(samples), window, field.shape[1])

        return computed(len(targets), (window, field.shape[1]), float, take)

    part = select(rows, order[np.minimum(targets, len(order) - 1)])
    origin = replace(part.origin, label_name=timeline.name, label=lambda samples: timeline.labels(targets[samples]))
    return replace(part, origin=origin, inputs={name: windowed(field) for name, field in rows.inputs.items()})
