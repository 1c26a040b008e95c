"""A series' rows in order of time."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np

from nnspec.data.parts import counted
from nnspec.data.series.spacing import DAY, Spacing
from nnspec.data.series.times import TimeColumns, read_times
from nnspec.data.target_coding import number_name
from nnspec.errors import NnspecError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_OFFSET = re.compile(r"(?i):[\d.,]+ ?(z|utc|[-+][\d:]+)$")  # dates that have one are given back in UTC
_RECENT_ROWS = 6  # that show which date comes next


class Timeline:
    """`order` sorts the table's rows. Of the sorted rows, `positions` count steps in time, and so skip at a gap."""

    def __init__(
        self,
        count: int,
        columns: TimeColumns,
        spacing: Spacing | None,
        infer: bool,
        warnings: list[str],
        as_written: bool,
    ) -> None:
        """With `infer`, the spacing is that of these rows. With neither, they are taken as evenly spaced.

        `as_written` is for a schema that `sorts_as_written`.
        """
        self._columns, self.spacing = list(columns.values()), spacing
        self.order = self.positions = np.arange(count)
        if not columns:
            return
        self._read, title = read_times(columns, bool(spacing and spacing.has_dates), as_written), self._columns[0].title
        times = min(self._read.readings, key=self._unevenness)
        if times[0] > times[-1] and not as_written:  # newest first, and so too among rows with the same time
            self.order = self.order[::-1]
        self.order = self.order[times[self.order].argsort(kind="stable")]
        self._times = times[self.order]
        intervals = np.diff(self._times)
        if repeats := np.count_nonzero(intervals == 0):
            rows = counted(repeats, "row")
            warnings.append(f"{title}: {rows} with the time of another; all are read as one series")
        if infer:
            self.spacing = Spacing.of(self._times, self._read.are_dates)
            if not self.spacing and not repeats and count > 2 * _RECENT_ROWS:
                warnings.append(f"{title}: the times are not evenly spaced, but the rows are taken as if they were")
        elif spacing and intervals.any() and np.median(intervals[intervals > 0]) < spacing.step / 2:
            help = "give it rows that are as far apart as those were"
            raise NnspecError(f"{title}: the rows are closer in time than those that the model was trained on", help)
        if self.spacing:
            self.positions = self.spacing.positions(self._times)

    def _unevenness(self, times: np.ndarray) -> float:
        intervals = np.diff(np.unique(times))
        if not len(intervals):
            return 0.0
        return float(abs(np.log(intervals / (self.spacing.step if self.spacing else np.median(intervals)))).max())

    @property
    def name(self) -> str:
        return "date" if len(self._columns) > 1 else self._columns[0].name if self._columns else "row"

    def labels(self, indices: np.ndarray) -> list[str]:
        """Of rising indices in `order`, which may go past its end."""
        if not self._columns:
            return list(map(str, indices + 1))
        beyond = indices - len(self.order) + 1
        return self._known(indices[beyond <= 0]) + [self._after(steps) for steps in beyond[beyond > 0].tolist()]

    def gap(self, indices: slice) -> str:
        """Describes the last gap among these indices."""
        missing = np.diff(self.positions[indices]) - 1
        at = np.flatnonzero(missing)[-1]
        before, after = self._known(indices.start + at + np.arange(2))
        return f"a gap of {counted(missing[at], 'row')} between {before} and {after}"

    def _known(self, indices: np.ndarray) -> list[str]:
        if len(self._columns) > 1:
            return self._written(self._times[indices])
        return self._columns[0].labels(self.order[indices])

    def _after(self, steps: int) -> str:
        read, recent, spacing = self._read, self._times[-_RECENT_ROWS:], self.spacing
        time = _months_after(recent, steps) if read.are_dates else None
        if time is None and spacing and (spacing.step < 27 * DAY or not read.are_dates):
            time = spacing.after(recent[-1], steps)
        elif time is None and len(set(np.diff(recent).round(3))) == 1:
            time = recent[-1] + steps * (recent[-1] - recent[-2])
        if time is None or len(read.readings) > 1 or not (read.are_dates or read.unit):
            return f"{self._known(np.array([len(self.order) - 1]))[0]} +{steps}"
        if read.unit:
            return number_name(round((time - read.origin) / read.unit, 6))
        return self._written(np.array([time]))[0]

    def _written(self, times: np.ndarray) -> list[str]:
        moments = (_EPOCH.replace(tzinfo=None) + timedelta(seconds=round(time, 3)) for time in times.tolist())
        has_clock = bool((self._times % DAY).any())
        zone = "Z" if _OFFSET.search(self._columns[0].labels(self.order[-1:])[0]) else ""
        return [moment.isoformat(" ") + zone if has_clock else moment.date().isoformat() for moment in moments]


def _months_after(recent: np.ndarray, steps: int) -> float | None:
    """The date that many rows on, if the recent ones fall on the same day of different months."""
    for shift in timedelta(0), timedelta(days=1):  # the second finds the ends of months
        moments = [_EPOCH + timedelta(seconds=seconds) + shift for seconds in recent.tolist()]
        months = [12 * moment.year + moment.month - 1 for moment in moments]
        step = int(min(np.diff(months), default=0))
        if len({moment.day for moment in moments}) == 1 and step and moments[-1].day <= 28:
            year, month = divmod(months[-1] + steps * step, 12)
            return (moments[-1].replace(year=year, month=month + 1) - shift).timestamp()
    return None
