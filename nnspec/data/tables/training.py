"""A table to train on: which of its rows validate, and the schema fitted on the rest."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from nnspec.config.data import DataSettings, Normalize
from nnspec.config.request import DataRequest, InputRequest
from nnspec.data.assembly import Assembly
from nnspec.data.fields import Statistics
from nnspec.data.input_coding import InputCoding
from nnspec.data.parts import Part, Report, counted, hold_out
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.tables.columns import Columns
from nnspec.data.tables.features import FeatureReader, description, fit_category, fit_missing, spread
from nnspec.data.tables.predicting import part_of_table
from nnspec.data.tables.reading import read_table
from nnspec.data.tables.roles import Roles
from nnspec.data.tables.sampling import Sampler, Timeline, read_target, rows_with_targets, window_starts
from nnspec.data.tables.schema import Feature, Format, Schema
from nnspec.data.target_coding import strata


def read_columns(settings: DataSettings, progress: bool) -> Columns:
    assert settings.path
    format = Format(settings.encoding, settings.header, settings.decimal, settings.dates)
    known = [name for name in (*settings.target, *settings.drop, *settings.categorical) if isinstance(name, str)]
    return Columns(read_table(settings.path, format, known, progress), format)


class TableFit:
    """`stored` is `wants` without a target that copies the input."""

    def __init__(
        self,
        columns: Columns,
        settings: DataSettings,
        request: DataRequest,
        stored: DataRequest,
        inherited: Preprocessing | None,
    ) -> None:
        self._columns, self._table, self._settings = columns, columns.table, settings
        self._request, self._stored, self._inherited = request, stored, inherited
        self._warnings = list(self._table.notes)
        self._roles = Roles.assign(columns, settings, stored, self._warnings)
        self._targets = {
            want.name: read_target(self._roles.targets[want.name], self._roles.holds_words(want), self._warnings)
            for want in stored.targets
        }
        bounded = settings.target_is_input and any(want.shape and not want.standardize for want in request.targets[:1])
        self._normalize = settings.normalize or Normalize("unit" if bounded else "standard")
        self._scaled: dict[str, InputCoding] = {}

    def assembly(self, seed: int, progress: bool) -> Assembly:
        settings = self._settings
        schema, parts = self._split_in_order() if settings.window else self._split_at_random(seed)
        targets = {name: (target.columns, target.words is not None) for name, target in self._targets.items()}
        for name, path in ("validation", settings.validation), ("test", settings.test):
            if isinstance(path, Path):
                table = read_table(path, schema.format, schema.columns if schema.has_header else (), progress)
                parts[name] = part_of_table(schema, table, self._stored, targets, self._warnings)
        summary = self._roles.summary({feature.column: description(feature) for feature in schema.features})
        return Assembly(
            "series" if settings.window else "table",
            parts,
            settings,
            self._request,
            self._inherited,
            Report(self._warnings, summary),
            schema=schema,
            scaled=self._scaled,
            default_normalize=self._normalize,
        )

    def _split_at_random(self, seed: int) -> tuple[Schema, dict[str, Part]]:
        rows = rows_with_targets(np.arange(self._table.count), self._targets, self._table.source, self._warnings)
        groups = None
        for want in self._stored.targets[:1]:
            target = self._targets[want.name]
            groups = strata(want, replace(target, values=target.values[rows]))
        cuts = hold_out(len(rows), self._settings.validation_fraction, seed, groups)
        schema, sampler = self._fit({name: rows[cut] for name, cut in cuts.items()})
        every = sampler.rows(rows, self._targets)
        return schema, {name: replace(every, rows=cut) for name, cut in cuts.items()}

    def _split_in_order(self) -> tuple[Schema, dict[str, Part]]:
        settings, count = self._settings, self._table.count
        timeline = Timeline.of(self._columns, self._roles.time, self._warnings)
        held = round(count * settings.validation_fraction)
        spans = {"train": range(count)}
        if held >= (settings.window or 0) + settings.horizon:
            spans = {"train": range(count - held), "validation": range(count - held, count)}
        elif held:
            self._warnings.append(f"no validation: its {counted(held, 'row')} would not fill a window")
        schema, sampler = self._fit({name: timeline.order[span.start : span.stop] for name, span in spans.items()})
        parts = {}
        for name, span in spans.items():
            starts = window_starts(schema, timeline, span, self._targets, self._table.source, self._warnings)
            parts[name] = sampler.windows(timeline, starts, self._targets)
        return schema, parts

    def _fit(self, rows: dict[str, np.ndarray]) -> tuple[Schema, Sampler]:
        if self._inherited and self._inherited.schema:
            features = self._inherited.schema.features
        else:
            features = tuple(
                feature for want in self._request.inputs for feature in self._fit_input(want, rows["train"])
            )
        schema = Schema(
            self._table.names,
            features,
            self._columns.format,
            self._table.has_header,
            label=self._roles.label.name if self._roles.label else None,
            time=self._roles.time.name if self._roles.time else None,
            window=self._settings.window,
            horizon=self._settings.horizon,
        )
        sampler = Sampler(schema, self._columns, self._request)
        if "validation" in rows:
            self._warnings += sampler.surprises(rows["validation"])
        return schema, sampler

    def _fit_input(self, want: InputRequest, rows: np.ndarray) -> list[Feature]:
        columns = self._roles.inputs[want.name]
        features = [
            fit_category(column, want.name, rows, self._warnings)
            if self._roles.is_category(column)
            else Feature(column.name, want.name, "number", unit=column.unit)
            for column in columns
        ]
        found = FeatureReader(features, columns).statistics(rows)
        separate = not want.ids and (len(want.shape or ()) < 2 or bool(self._settings.window))  # not ids or pixels
        features = fit_missing(features, found, len(rows), indicators=separate)
        if separate and self._normalize.kind != "none" and not (self._normalize.mean or self._normalize.std):
            self._scaled[want.name] = self._scaling(features, found)
        return features

    def _scaling(self, features: list[Feature], found: Statistics) -> InputCoding:
        """Numbers are scaled column by column; one-hot and indicator inputs stay 0 and 1."""
        centre, size = found.mean, found.std
        if self._normalize.kind == "unit":
            centre, size = np.where(found.count > 0, found.low, 0), found.span
        centre, size = spread(features, centre, 0), spread(features, size, 1)
        window = self._settings.window
        return InputCoding((window, len(size)) if window else (len(size),), pixels=False).scaled(centre, size)
