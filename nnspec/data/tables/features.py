"""Columns as a network's input: fitted on the training rows, then applied to any table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.data.fields import Field, Statistics, computed, row_chunks
from nnspec.data.parts import counted, listed
from nnspec.data.spelling import Spellings, loose
from nnspec.data.tables.columns import Column
from nnspec.data.tables.numbers import read_number
from nnspec.data.tables.schema import Feature
from nnspec.data.target_coding import in_order

MOST_CATEGORIES = 1000
_UNSEEN = -1


def _category_key(text: str) -> str:
    number = read_number(text, ".")
    return repr(number.value) if number and not number.unit else loose(text)


class FeatureReader:
    """Joins features to a table's columns. `help` goes with the error for a cell that is no number."""

    def __init__(self, features: Sequence[Feature], columns: Sequence[Column], help: str | None = None) -> None:
        self._features, self._columns, self._table = features, columns, columns[0].table
        self._lookups = {}
        for number, (feature, column) in enumerate(zip(features, columns)):
            if feature.kind == "category":
                known = Spellings(feature.categories, _category_key)
                self._lookups[number] = np.where(column.missing, np.nan, [known.find(text) for text in column.texts])
            elif not column.is_plain:
                self._lookups[number] = column.number_of_code(feature.unit, help)

    def values(self, rows: np.ndarray) -> np.ndarray:
        """A number, or a category's position, for each column; NaN where missing."""
        cells = self._table.cells[rows]
        values = cells.take([column.position for column in self._columns], axis=1)
        for number, lookup in self._lookups.items():
            values[:, number] = lookup[self._columns[number].codes(cells)]
        return values

    def statistics(self, rows: np.ndarray) -> Statistics:
        found = Statistics(len(self._features))
        for some in row_chunks(rows, len(self._table.names)):
            found.add(self.values(some).T)
        return found

    def field(self) -> Field:
        """The unscaled features of each row of the table."""
        features = self._features
        ends = np.cumsum([feature.width for feature in features])
        starts = ends - [feature.width for feature in features]
        fills = np.array([feature.fill for feature in features])
        owners = np.repeat(np.arange(len(features)), ends - starts)
        flagged = np.flatnonzero([feature.indicator for feature in features])

        def take(rows: np.ndarray) -> np.ndarray:
            values = self.values(rows)
            missing = np.isnan(values)
            result = np.where(missing, fills, values).take(owners, axis=1)
            for number in self._lookups:
                if categories := len(features[number].categories):
                    result[:, starts[number] : starts[number] + categories] = values[:, [number]] == np.arange(
                        categories
                    )
            result[:, ends[flagged] - 1] = missing[:, flagged]
            return result

        return computed(self._table.count, (int(ends[-1]),), float, take)

    def surprises(self, rows: np.ndarray) -> list[str]:
        """Warnings of what the training rows did not prepare for."""
        unseen, missing = np.zeros((2, len(self._features)), int)
        for some in row_chunks(rows, len(self._table.names)):
            values = self.values(some)
            unseen += np.count_nonzero(values == _UNSEEN, axis=0)
            missing += np.count_nonzero(np.isnan(values), axis=0)
        warnings = []
        for number, (feature, column) in enumerate(zip(self._features, self._columns)):
            where = f"{self._table.source}, column {column.name!r}"
            if feature.kind == "category" and unseen[number]:
                codes = np.unique(column.codes()[rows])
                names = listed((column.texts[code] for code in codes if self._lookups[number][code] == _UNSEEN), 5)
                rows_with = f"{counted(unseen[number], 'row')} with a category that training did not see"
                warnings.append(f"{where}: {rows_with} ({names}), read as all zeros")
            if missing[number] and not feature.indicator:
                filled = "the training mean" if feature.kind == "number" else "all zeros"
                warnings.append(f"{where}: {counted(missing[number], 'missing value')}, read as {filled}")
        return warnings


def fit_category(column: Column, input: str, rows: np.ndarray, warnings: list[str]) -> Feature:
    counts = Counter[str]()
    in_rows = np.bincount(column.codes()[rows], minlength=len(column.texts))
    for word, count in zip(column.words(warnings), in_rows.tolist()):
        if word and count:
            counts[word] += count
    if len(counts) > MOST_CATEGORIES:
        kept = f"the commonest {MOST_CATEGORIES:,} of its {len(counts):,} categories are kept"
        warnings.append(f"{column.table.source}, column {column.name!r}: only {kept}")
    categories = in_order(word for word, _ in counts.most_common(MOST_CATEGORIES))
    return Feature(column.name, input, "category", categories=categories)


def fit_missing(features: Sequence[Feature], found: Statistics, rows: int, indicators: bool) -> list[Feature]:
    return [
        replace(feature, fill=float(mean) if feature.kind == "number" else 0.0, indicator=indicators and count < rows)
        for feature, mean, count in zip(features, found.mean, found.count.tolist())
    ]


def spread(features: Sequence[Feature], values: np.ndarray, neutral: float) -> np.ndarray:
    """A value for each number, at its place in the input; `neutral` at one-hot and indicator places."""
    places = []
    for feature, value in zip(features, values):
        places += [value if feature.kind == "number" else neutral] + [neutral] * (feature.width - 1)
    return np.array(places)


def description(feature: Feature) -> str:
    unit = f" in {feature.unit}" if feature.unit else ""
    what = f"one-hot: {listed(feature.categories, 4)}" if feature.kind == "category" else f"number{unit}"
    return what + ("; with an input for missing" if feature.indicator else "")
