"""What a column holds: numbers, dates or words. Each distinct text is looked at once, however often it occurs."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal

import numpy as np

from nnspec.config.data import ColumnName
from nnspec.data.parts import listed
from nnspec.data.spelling import Spellings, letters_and_digits, loose
from nnspec.data.tables.dates import is_date
from nnspec.data.tables.numbers import Number, is_missing, read_number, settle
from nnspec.data.tables.schema import Format
from nnspec.data.tables.table import Table
from nnspec.data.target_coding import number_name
from nnspec.errors import NnspecError

MOSTLY = 0.9
RARE_SPELLING = 0.2  # of the usual spelling's count
_MOST_SPELLINGS = 20  # of one word
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|uuid)|index|unnamed: 0|row( ?n\w*)?|#)|.*[a-z](Id|ID)")
DATE_NAME = re.compile(r"(?i)(?<![a-z])(?<!to.)(date|datetime|timestamp)(?![a-z])")
_SERIAL_DATES = (10_000, 80_000)  # a spreadsheet's days since 1900


class Column:
    def __init__(self, table: Table, position: int, format: Format) -> None:
        self.table, self.position, self.format = table, position, format
        self.name = table.names[position]
        self.title = f"{table.source}, column {self.name!r}"
        self.is_plain = table.texts[position] is None

    @cached_property
    def _distinct_numbers(self) -> np.ndarray:
        return np.unique(self.table.column(self.position))

    @cached_property
    def texts(self) -> Sequence[str]:
        """The text of each code."""
        texts = self.table.texts[self.position]
        return list(map(number_name, self._distinct_numbers.tolist())) if texts is None else texts

    def codes(self, cells: np.ndarray | None = None) -> np.ndarray:
        """Of some rows of the table's matrix, or of all."""
        values = self.table.column(self.position) if cells is None else cells[:, self.position]
        return np.searchsorted(self._distinct_numbers, values) if self.is_plain else values.astype(np.intp)

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each code occurs; 0 for those that mean a missing value."""
        return np.bincount(self.codes(), minlength=len(self.texts)) * ~self.missing

    @cached_property
    def missing(self) -> np.ndarray:
        return np.fromiter(map(is_missing, self.texts), bool, len(self.texts))

    def cell(self, among: np.ndarray) -> str:
        """Locates and quotes the first cell whose code is marked in `among`."""
        codes = self.codes()
        row = int(among[codes].argmax())
        return f"{self.table.source}, {self.table.location(row)}, column {self.name!r}: {self.texts[codes[row]]!r}"

    def labels(self, rows: np.ndarray) -> list[str]:
        return ["" if self.missing[code] else self.texts[code] for code in self.codes()[rows].tolist()]

    @cached_property
    def kind(self) -> Literal["number", "date", "text", "empty"]:
        if self.is_plain:
            first = self.table.head[:, self.position]
            return "empty" if np.isnan(first).all() and np.isnan(self.table.column(self.position)).all() else "number"
        if not self.counts.any():
            return "empty"
        if round(self.share_of_numbers, 9) >= MOSTLY:
            return "number"
        commonest = np.argsort(-self.counts, kind="stable")[:200]
        dates = sum(self.counts[code] for code in commonest if is_date(self.texts[code]))
        return "date" if dates >= MOSTLY * self.counts[commonest].sum() else "text"

    @cached_property
    def _readings(self) -> dict[str, list[Number | None]]:
        """Each text as a number, under the decimal mark that reads more of them; under both if neither does."""
        marked = any("," in text or "." in text for text in self.texts)
        marks = self.format.decimal or (".," if marked else ".")
        readings = {mark: [read_number(text, mark) for text in self.texts] for mark in marks}
        read = {mark: self.counts[[number is not None for number in readings[mark]]].sum() for mark in marks}
        return {mark: readings[mark] for mark in marks if read[mark] == max(read.values())}

    @cached_property
    def unit(self) -> str:
        """What most of the numbers have beside them, such as kg or $."""
        units = Counter[str]()
        for number, count in () if self.is_plain else zip(next(iter(self._readings.values())), self.counts.tolist()):
            if number:
                units[number.unit] += count
        return units.most_common(1)[0][0] if units else ""

    def _values(self, numbers: list[Number | None], unit: str) -> np.ndarray:
        return np.array([number.value if number and number.unit in ("", unit) else np.nan for number in numbers])

    @cached_property
    def not_numbers(self) -> np.ndarray:
        return np.isnan(self._values(next(iter(self._readings.values())), self.unit)) & (self.counts > 0)

    @property
    def share_of_numbers(self) -> float:
        return float(1 - self.counts[self.not_numbers].sum() / max(1, self.counts.sum()))

    def number_of_code(self, unit: str, help: str | None = None) -> np.ndarray:
        """NaN where missing. Any other cell that is no number, or that could be two, is an error."""
        readings = {mark: self._values(numbers, unit) for mark, numbers in self._readings.items()}
        values = next(iter(readings.values()))
        if len(readings) == 2:
            either = (np.nan_to_num(readings["."]) != np.nan_to_num(readings[","])) & (self.counts > 0)
            sign = "," if any("," in self.texts[code] for code in np.flatnonzero(either).tolist()) else "."
            mark = settle(sign, set(self.table.marks), self.table.separator) if either.any() else "."
            if not mark:
                message = f"{self.cell(either)} has either a decimal mark or a thousands mark"
                raise NnspecError(message, 'add  decimal = "."  or  decimal = ","  to data, or remove thousands marks')
            values = readings[mark]
        if (strays := np.isnan(values) & (self.counts > 0)).any():
            help = help or f'correct or empty the cell; or add "{self.name}" to `drop` or `categorical` in data'
            raise NnspecError(f"{self.cell(strays)} is not a number, in a column of numbers", help)
        return values

    def numbers(self, help: str | None = None) -> np.ndarray:
        return self.table.column(self.position) if self.is_plain else self.number_of_code(self.unit, help)[self.codes()]

    def words(self, warnings: list[str]) -> list[str | None]:
        """Each code's category, or None. A rare spelling, such as MALE among male, counts as the usual one."""
        words: list[str | None] = [text if count else None for text, count in zip(self.texts, self.counts)]
        if not self.is_plain and self.share_of_numbers == 1 and not self.unit:
            words = [word and re.sub(r"(?<=\d)[.,]0{1,2}$", "", word) for word in words]
        totals = Counter[str]()
        for word, count in zip(words, self.counts.tolist()):
            totals[word or ""] += count
        usual: dict[str, str] = {}
        corrected = {}
        for word, count in totals.most_common():
            other = usual.setdefault(loose(word), word)
            if other != word and len(word) > 2:
                if count == 1 or count <= RARE_SPELLING * totals[other]:
                    corrected[word] = other
                    warnings.append(f"{self.title}: read {word!r} as {other!r}")
                else:
                    warnings.append(f"{self.title}: {word!r} and {other!r} are both common, so they are kept apart")
        return [word and corrected.get(word, word) for word in words]

    @property
    def is_one_word(self) -> bool:
        """In every row, however it is spelt."""
        if self.kind != "text" or self.counts.sum() < self.table.count or len(self.texts) > _MOST_SPELLINGS:
            return False
        return len(set(self.words([])) - {None}) == 1

    @property
    def is_named_id(self) -> bool:
        return bool(_ID_NAME.fullmatch(self.name)) or (self.table.has_header and self.name == "column 1")

    @cached_property
    def whole_numbers(self) -> np.ndarray:
        """The column, if it is all whole numbers; else nothing."""
        with suppress(NnspecError):  # raised again if the column is used
            if self.kind == "number" and np.array_equal(values := self.numbers(), np.floor(values)):
                return values
        return np.empty(0)

    @cached_property
    def is_id(self) -> bool:
        """Row numbers; or over half distinct, and either text or named like an id."""
        if self.is_named_id and self.is_plain:
            return 2 * len(np.unique(self.whole_numbers)) > self.table.count
        if self.kind == "text" or (self.is_named_id and self.kind == "number"):
            return 2 * len({text for text, count in zip(self.texts, self.counts) if count}) > self.counts.sum()
        first = self.table.head[:, self.position]  # rules out most columns without a pass over the table
        if self.table.count < 10 or 2 * len(set(first.tolist())) <= len(first) or np.any(first != np.floor(first)):
            return False
        if not len(values := self.whole_numbers):
            return False
        distinct = len(np.unique(values))
        counts_up = np.mean(np.diff(values) == 1) >= MOSTLY and 3 * distinct > len(values)
        return bool(counts_up or np.ptp(values) + 1 == distinct == len(values))

    @property
    def is_dates(self) -> bool:
        """Written as dates, or as a spreadsheet's serial numbers in a column named for them."""
        if DATE_NAME.search(self.name) and len(days := self.whole_numbers):
            return bool(_SERIAL_DATES[0] < days.min() and days.max() < _SERIAL_DATES[1])
        return self.kind == "date"


class Columns(list[Column]):
    def __init__(self, table: Table, format: Format) -> None:
        super().__init__(Column(table, position, format) for position in range(len(table.names)))
        self.table, self.format = table, format
        self._spellings = [Spellings(table.names), Spellings(table.names, letters_and_digits)]

    def find(self, name: str) -> Column | None:
        return next((self[at] for spellings in self._spellings if (at := spellings.find(name)) >= 0), None)

    def named(self, name: ColumnName, help: str | None = None) -> Column:
        if isinstance(name, int) and 1 <= name <= len(self):
            return self[name - 1]
        if column := self.find(str(name)):
            return column
        if self.table.has_header:
            has = f"its columns are {listed(self.table.names, 30)}"
        else:
            has = f"it has no header, so its columns go by number, from 1 to {len(self)}"
        raise NnspecError(f"{self.table.source} has no column {name!r}", f"{help}; {has}" if help else has)
