"""A table's samples under a schema: its rows, or windows of them. Training and predicting share all of this."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from nnspec.config.request import DataRequest, Shape
from nnspec.data.fields import Field, computed, fits_in_memory, reshaped, whole
from nnspec.data.parts import Part, Provenance, RawTarget, counted
from nnspec.data.tables.columns import Column, Columns
from nnspec.data.tables.dates import date_after
from nnspec.data.tables.features import FeatureReader
from nnspec.data.tables.schema import Schema
from nnspec.data.target_coding import in_order, number_name
from nnspec.errors import NnspecError

_RECENT_ROWS = 6  # that show how a series is spaced


def read_target(columns: Sequence[Column], as_words: bool, warnings: list[str]) -> RawTarget:
    """NaN where missing."""
    names = tuple(column.name for column in columns)
    if as_words and len(columns) == 1:
        words = columns[0].words(warnings)
        position = {word: number for number, word in enumerate(in_order(filter(None, words)))}
        lookup = np.array([position[word] if word else np.nan for word in words])
        return RawTarget(lookup[columns[0].codes()], tuple(position), names)
    help = "correct the cell, or empty it to leave out the row; if these are classes, add the column to `categorical`"
    values = np.column_stack([column.numbers(help) for column in columns])
    return RawTarget(values[:, 0] if len(columns) == 1 else values, None, names)


def rows_with_targets(rows: np.ndarray, targets: dict[str, RawTarget], source: str, warnings: list[str]) -> np.ndarray:
    known = np.ones(len(rows), bool)
    for target in targets.values():
        known &= ~np.isnan(target.values[rows]).reshape(len(rows), -1).any(axis=1)
    if not known.any():
        raise NnspecError(f"{source}: the target is missing in every row")
    if not known.all():
        warnings.append(f"{source}: left out {counted(np.count_nonzero(~known), 'row')} whose target is missing")
    return rows[known]


@dataclass(frozen=True)
class Timeline:
    """A table's rows in order of time. `times` is None where the file does not settle them."""

    order: np.ndarray
    column: Column | None = None
    times: np.ndarray | None = None

    @classmethod
    def of(cls, columns: Columns, column: Column | None, warnings: list[str]) -> "Timeline":
        if not column:
            return cls(np.arange(columns.table.count))
        times, certain = column.times()
        order = times.argsort(kind="stable")
        if repeats := np.count_nonzero(np.diff(times[order]) == 0):
            where = f"{columns.table.source}, column {column.name!r}"
            warnings.append(f"{where}: {counted(repeats, 'row')} with the time of another; all are read as one series")
        return cls(order, column, times[order] if certain else None)

    def label_after(self, steps: int) -> str:
        assert self.column
        recent = None if self.times is None else self.times[-_RECENT_ROWS:]
        if recent is not None and self.column.kind == "date" and (date := date_after(recent, steps)):
            return date
        if recent is not None and self.column.kind != "date" and len(set(np.diff(recent))) == 1:
            return number_name(recent[-1] + steps * (recent[-1] - recent[-2]))
        return f"{self.column.labels(self.order[-1:])[0]} +{steps}"


class Sampler:
    """`help` goes with an error about an input column."""

    def __init__(self, schema: Schema, columns: Columns, request: DataRequest, help: str | None = None) -> None:
        self._schema, self._columns, self._table = schema, columns, columns.table
        self._shapes = {want.name: want.shape for want in request.inputs}
        self._readers = {}
        for name in self._shapes:
            features = [feature for feature in schema.features if feature.input == name]
            own = [columns.named(feature.column, "the model takes it as an input") for feature in features]
            self._readers[name] = FeatureReader(features, own, help)

    def surprises(self, rows: np.ndarray) -> list[str]:
        return [warning for reader in self._readers.values() for warning in reader.surprises(rows)]

    def rows(self, rows: np.ndarray, targets: dict[str, RawTarget]) -> Part:
        """A sample for each of these rows."""
        inputs = {}
        for name, reader in self._readers.items():
            field = reader.field()
            inputs[name] = _picked(reshaped(field, self._shape(name, field.shape[1:])), rows)
        return self._part(inputs, targets, rows)

    def windows(self, timeline: Timeline, starts: np.ndarray, targets: dict[str, RawTarget]) -> Part:
        """A sample for each window; `starts` are places in the timeline. Its target may lie past the table's end."""
        assert self._schema.window
        window, order = self._schema.window, timeline.order
        inputs = {name: self._windows(name, reader.field(), order, starts) for name, reader in self._readers.items()}
        answers = starts + window - 1 + self._schema.horizon
        part = self._part(inputs, targets, order[np.minimum(answers, len(order) - 1)])

        def label(samples: np.ndarray) -> list[str]:
            beyond = answers[samples] - len(order) + 1
            known = timeline.column.labels(order[answers[samples][beyond <= 0]]) if timeline.column else []
            return known + [timeline.label_after(int(steps)) for steps in beyond[beyond > 0]]

        if timeline.column:
            return replace(part, origin=replace(part.origin, label_name=timeline.column.name, label=label))
        numbered = replace(part.origin, label_name="row", label=lambda samples: list(map(str, answers[samples] + 1)))
        return replace(part, origin=numbered)

    def _windows(self, name: str, field: Field, order: np.ndarray, starts: np.ndarray) -> Field:
        steps = np.arange(self._schema.window or 0)
        shape = self._shape(name, (len(steps), field.shape[1]))
        field = whole(field) if fits_in_memory(field) else field

        def take(samples: np.ndarray) -> np.ndarray:
            return field[order[starts[samples, None] + steps].ravel()].reshape(len(samples), *shape)

        return computed(len(starts), shape, float, take)

    def _shape(self, name: str, natural: Shape) -> Shape:
        """A row of numbers may fill an image or a sequence, in reading order."""
        shape = self._shapes[name] or natural
        if shape != natural and (len(natural) > 1 or math.prod(shape) != natural[0]):
            columns = sum(feature.input == name for feature in self._schema.features)
            gives = (
                f"{counted(columns, 'input column')} give {list(natural)}, one-hot and missing-value inputs included"
            )
            help = f"write  input {name}  with no shape, and the data gives it"
            raise NnspecError(f"{self._table.source}: {gives}, but input {name!r} is {list(shape)}", help)
        return shape

    def _part(self, inputs: dict[str, Field], targets: dict[str, RawTarget], rows: np.ndarray) -> Part:
        origin = Provenance(self._table.source, lambda sample: self._table.place(rows[sample]))
        if column := self._columns.find(self._schema.label) if self._schema.label else None:
            origin = replace(origin, label_name=column.name, label=lambda samples: column.labels(rows[samples]))
        targets = {name: replace(target, values=target.values[rows]) for name, target in targets.items()}
        return Part(origin, inputs, targets, np.arange(len(rows)))


def _picked(field: Field, rows: np.ndarray) -> Field:
    return computed(len(rows), field.shape[1:], field.dtype, lambda samples: field[rows[samples]])


def window_starts(
    schema: Schema, timeline: Timeline, span: range, targets: dict[str, RawTarget], source: str, warnings: list[str]
) -> np.ndarray:
    """The windows that lie, with a known target, inside this span of the timeline."""
    reach = (schema.window or 0) - 1 + schema.horizon
    if len(span) <= reach:
        needs = f"a window of {schema.window} and a horizon of {schema.horizon} need {reach + 1}"
        raise NnspecError(f"{source} has {counted(len(span), 'row')}, but {needs}")
    answers = timeline.order[span.start + reach : span.stop]
    return span.start + np.flatnonzero(np.isin(answers, rows_with_targets(answers, targets, source, warnings)))
