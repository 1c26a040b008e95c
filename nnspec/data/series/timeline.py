"""The order of a series' rows in time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from nnspec.data.parts import counted
from nnspec.data.spelling import letters_and_digits
from nnspec.data.tables.columns import DATE_NAME, Column, Columns
from nnspec.data.tables.dates import read_date
from nnspec.data.tables.identifiers import is_id, is_named_id
from nnspec.data.target_coding import number_name
from nnspec.errors import NnspecError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME_NAMES = {"time", "year", "month", "week", "day", "period"}
_RECENT_ROWS = 6  # that show how a series is spaced


def time_column(columns: Sequence[Column]) -> Column | None:
    """The first of dates, or of distinct numbers with a name like `year`; or else one that counts the rows."""
    for column in columns:
        named = DATE_NAME.search(column.name) or letters_and_digits(column.name) in _TIME_NAMES
        if column.kind == "date" or (column.kind == "number" and named and len(column.texts) == column.table.count):
            return column
    for column in columns:
        steps = set(np.diff(column.whole_numbers).tolist()) if is_id(column) else set()
        if steps == {1} or (steps == {-1} and not is_named_id(column)):  # a falling index is left over from sorting
            return column
    return None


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
        times, certain = _times(column)
        order = times.argsort(kind="stable")
        if repeats := np.count_nonzero(np.diff(times[order]) == 0):
            rows = counted(repeats, "row")
            warnings.append(f"{column.title}: {rows} with the time of another; all are read as one series")
        return cls(order, column, times[order] if certain else None)

    @property
    def name(self) -> str:
        return self.column.name if self.column else "row"

    def labels(self, positions: np.ndarray) -> list[str]:
        """Of rising positions, which may go past the end."""
        if not self.column:
            return list(map(str, positions + 1))
        beyond = positions - len(self.order) + 1
        known = self.column.labels(self.order[positions[beyond <= 0]])
        return known + [self._label_after(self.column, steps) for steps in beyond[beyond > 0].tolist()]

    def _label_after(self, column: Column, steps: int) -> str:
        recent = None if self.times is None else self.times[-_RECENT_ROWS:]
        if recent is not None and column.kind == "date" and (date := _date_after(recent, steps)):
            return date
        if recent is not None and column.kind != "date" and len(set(np.diff(recent))) == 1:
            return number_name(recent[-1] + steps * (recent[-1] - recent[-2]))
        return f"{column.labels(self.order[-1:])[0]} +{steps}"


def _times(column: Column) -> tuple[np.ndarray, bool]:
    """Each row's date, or its number; and whether that is certain. Only their order has to be."""
    codes = column.codes()
    if column.missing[codes].any():
        raise NnspecError(f"{column.cell(column.missing)} is missing, so this row has no place in the series")
    if column.kind != "date":
        return column.numbers(), True
    orders = [column.format.dates == "day_first"] if column.format.dates else [True, False]
    if all(text[:4].isdigit() for text in column.texts):
        orders = orders[:1]
    readings = [np.array([read_date(text, order) for text in column.texts], float) for order in orders]
    failures = [np.isnan(reading) & (column.counts > 0) for reading in readings]
    whole = [reading for reading, failed in zip(readings, failures) if not failed.any()]
    if not whole:
        raise NnspecError(f"{column.cell(min(failures, key=np.count_nonzero))} is not a date, in a column of dates")
    first, last = whole[0][codes], whole[-1][codes]
    if not np.array_equal(first.argsort(kind="stable"), last.argsort(kind="stable")):
        message = f"{column.cell(whole[0] != whole[-1])} may have the day or the month first"
        help = "add  dates = day_first  or  dates = month_first  to data, or write dates as 2024-01-31"
        raise NnspecError(f"{message}, and the order of the rows depends on it", help)
    return first, np.array_equal(first, last)


def _date_after(recent: np.ndarray, steps: int) -> str | None:
    """The date that many rows on, if the recent ones are evenly spaced in months or in seconds."""
    moments = [_EPOCH + timedelta(seconds=seconds) for seconds in recent.tolist()]
    for shift in timedelta(0), timedelta(days=1):  # the second finds the ends of months
        shifted = [moment + shift for moment in moments]
        months = [12 * moment.year + moment.month - 1 for moment in shifted]
        gaps = set(np.diff(months).tolist())
        if len({moment.day for moment in shifted}) == len(gaps) == 1 and 0 not in gaps and shifted[-1].day <= 28:
            year, month = divmod(months[-1] + steps * gaps.pop(), 12)
            return _written(shifted[-1].replace(year=year, month=month + 1) - shift, moments)
    gaps = set(np.diff(recent).round(3).tolist())
    return _written(moments[-1] + timedelta(seconds=steps * gaps.pop()), moments) if len(gaps) == 1 else None


def _written(moment: datetime, earlier: list[datetime]) -> str:
    if any(other.time() != _EPOCH.time() for other in earlier):
        return moment.replace(tzinfo=None).isoformat(" ")
    return moment.date().isoformat()
