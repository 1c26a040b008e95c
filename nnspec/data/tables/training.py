"""A table to train on: which of its rows validate, and the schema fitted on the rest."""

from dataclasses import replace

import numpy as np

from nnspec.config.data import DataSettings, Normalize
from nnspec.config.request import DataRequest, InputRequest
from nnspec.data.assembly import Assembly
from nnspec.data.input_coding import InputCoding
from nnspec.data.parts import Part, Report, hold_out
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.tables.columns import Column, Columns
from nnspec.data.tables.features import FeatureReader, description, fit_category
from nnspec.data.tables.reading import read_table
from nnspec.data.tables.roles import Roles
from nnspec.data.tables.sampling import read_target, row_samples, select, shaped, with_targets
from nnspec.data.tables.schema import Feature, Format, Schema
from nnspec.data.target_fitting import strata


def read_columns(settings: DataSettings, progress: bool) -> Columns:
    assert settings.path
    format = Format(settings.encoding, settings.header, settings.decimal, settings.dates)
    known = [name for name in (*settings.target, *settings.drop, *settings.categorical) if isinstance(name, str)]
    return Columns(read_table(settings.path, format, known, progress), format)


class TableFit:
    """`stored` is `request` without a target that copies the input."""

    def __init__(
        self,
        columns: Columns,
        settings: DataSettings,
        request: DataRequest,
        stored: DataRequest,
        inherited: Preprocessing | None,
    ) -> None:
        self.columns, self.table, self.settings, self.request = columns, columns.table, settings, request
        self._stored, self._inherited = stored, inherited
        self.warnings = list(self.table.notes)
        self.roles = Roles(columns, settings, stored, self.warnings)
        self.targets = {
            target.name: read_target(self.roles.targets[target.name], self.roles.holds_words(target), self.warnings)
            for target in stored.targets
        }
        bounded = settings.target_is_input and any(out.shape and not out.standardize for out in request.targets[:1])
        self._normalize = settings.normalize or Normalize("unit" if bounded else "standard")
        self._scaled: dict[str, InputCoding] = {}

    def split_at_random(self, seed: int) -> tuple[Schema, dict[str, Part]]:
        rows = with_targets(np.arange(self.table.count), self.targets, self.table.source, self.warnings)
        classes = None
        for target in self._stored.targets[:1]:
            raw = self.targets[target.name]
            classes = strata(target, replace(raw, values=raw.values[rows]))
        cuts = hold_out(len(rows), self.settings.validation_fraction, seed, classes)
        schema, part = self.fit(rows[cuts["train"]], np.delete(rows, cuts["train"]))
        part = shaped(select(part, rows), schema, self.request)
        return schema, {name: replace(part, rows=cut) for name, cut in cuts.items()}

    def fit(self, train: np.ndarray, validation: np.ndarray) -> tuple[Schema, Part]:
        """The schema of the training rows, and a sample for each row of the table."""
        inputs = self.roles.inputs(self.request)
        if self._inherited and self._inherited.schema:
            features = self._inherited.schema.features
        else:
            features = sum((self._fit_input(input, inputs[input.name], train) for input in self.request.inputs), ())
        schema = Schema(self.table.names, features, self.columns.format, self.table.has_header, self.roles.label)
        return schema, row_samples(schema, self.columns, self.targets, validation, self.warnings)

    def assembly(self, seed: int, progress: bool) -> Assembly:
        from nnspec.data.tabular import table_assembly

        return table_assembly(self.columns, self.settings, self.request, self._stored, self._inherited, seed, progress)

    def assembled(self, schema: Schema, parts: dict[str, Part]) -> Assembly:
        summary = self.roles.summary({feature.column: description(feature) for feature in schema.features})
        return Assembly(
            "series" if schema.window else "table",
            parts,
            self.settings,
            self.request,
            self._inherited,
            Report(self.warnings, summary),
            schema=schema,
            scaled=self._scaled,
            default_normalize=self._normalize,
        )

    def _fit_input(self, input: InputRequest, columns: list[Column], rows: np.ndarray) -> tuple[Feature, ...]:
        features = [
            fit_category(column, input.name, rows, self.warnings)
            if self.roles.is_category(column)
            else Feature(column.name, input.name, "number", unit=column.unit)
            for column in columns
        ]
        found, window = FeatureReader(features, columns).statistics(rows), self.settings.window
        by_column = not input.ids and (len(input.shape or ()) < 2 or bool(window))  # not ids or pixels
        numeric = np.array([feature.kind == "number" for feature in features])
        features = [
            replace(feature, fill=fill, indicator=by_column and count < len(rows))
            for feature, fill, count in zip(features, np.where(numeric, found.mean, 0).tolist(), found.count.tolist())
        ]
        if by_column and self._normalize.kind != "none" and not (self._normalize.mean or self._normalize.std):
            unit = self._normalize.kind == "unit"
            widths = np.array([feature.width for feature in features])
            numbers = (np.cumsum(widths) - widths)[numeric]  # one-hot and indicator inputs stay 0 and 1
            centre, size = np.zeros(widths.sum()), np.ones(widths.sum())
            centre[numbers] = (np.where(found.count > 0, found.low, 0) if unit else found.mean)[numeric]
            size[numbers] = (found.span if unit else found.std)[numeric]
            shape = (window, len(size)) if window else (len(size),)
            self._scaled[input.name] = InputCoding(shape, pixels=False).scaled(centre, size)
        return tuple(features)
