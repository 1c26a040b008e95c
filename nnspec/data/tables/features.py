"""Columns as a network's input: fitted on the training rows, then applied to any table."""

from collections import Counter
from collections.abc import Sequence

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
        widths = np.array([feature.width for feature in features])
        starts, width = np.cumsum(widths) - widths, int(widths.sum())
        fills = np.array([feature.fill for feature in features])
        numeric = np.array([feature.kind == "number" for feature in features])
        flagged = np.array([feature.indicator for feature in features])

        def take(rows: np.ndarray) -> np.ndarray:
            values, result = self.values(rows), np.zeros((len(rows), width))
            missing = np.isnan(values)
            result[:, starts[numeric]] = np.where(missing, fills, values)[:, numeric]
            row, hot = np.nonzero((values >= 0) & ~numeric)
            result[row, starts[hot] + values[row, hot].astype(np.intp)] = 1
            result[:, (starts + widths - 1)[flagged]] = missing[:, flagged]
            return result

        return computed(self._table.count, (width,), float, take)

    def warnings(self, rows: np.ndarray) -> list[str]:
        """Of what the training rows did not prepare for."""
        found = self.statistics(rows)
        warnings = []
        for number, (feature, column) in enumerate(zip(self._features, self._columns)):
            if feature.kind == "category" and found.low[number] == _UNSEEN:
                codes = column.codes()[rows]
                codes = codes[self._lookups[number][codes] == _UNSEEN]
                names = listed((column.texts[code] for code in np.unique(codes)), 5)
                rows_with = f"{counted(len(codes), 'row')} with a category that training did not see"
                warnings.append(f"{column.title}: {rows_with} ({names}), read as all zeros")
            if (missing := len(rows) - int(found.count[number])) and not feature.indicator:
                filled = "the training mean" if feature.kind == "number" else "all zeros"
                warnings.append(f"{column.title}: {counted(missing, 'missing value')}, read as {filled}")
        return warnings


def fit_category(column: Column, input: str, rows: np.ndarray, warnings: list[str]) -> Feature:
    counts = Counter[str]()
    in_rows = np.bincount(column.codes()[rows], minlength=len(column.texts))
    for word, count in zip(column.words(warnings), in_rows.tolist()):
        if word and count:
            counts[word] += count
    if len(counts) > MOST_CATEGORIES:
        kept = f"the commonest {MOST_CATEGORIES:,} of its {len(counts):,} categories are kept"
        warnings.append(f"{column.title}: only {kept}")
    categories = in_order(word for word, _ in counts.most_common(MOST_CATEGORIES))
    return Feature(column.name, input, "category", categories=categories)


def description(feature: Feature) -> str:
    unit = f" in {feature.unit}" if feature.unit else ""
    what = f"one-hot: {listed(feature.categories, 4)}" if feature.kind == "category" else f"number{unit}"
    return what + ("; with an input for missing" if feature.indicator else "")
