"""What each column of a training table is for."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import groupby

from nnspec.config.data import DataSettings
from nnspec.config.request import DataRequest, TargetRequest
from nnspec.data.parts import listed
from nnspec.data.spelling import Spellings
from nnspec.data.tables.columns import Column, Columns
from nnspec.errors import NnspecError

_NO_TARGET = ("empty", "date")
_LONGEST_RUN = 8  # of columns read alike that are listed one by one


@dataclass
class Roles:
    columns: Columns
    categorical: list[Column]
    targets: dict[str, list[Column]] = field(default_factory=dict)
    inputs: dict[str, list[Column]] = field(default_factory=dict)
    left_out: dict[Column, str] = field(default_factory=dict)
    label: Column | None = None
    time: Column | None = None

    @classmethod
    def assign(cls, columns: Columns, settings: DataSettings, request: DataRequest, warnings: list[str]) -> Roles:
        roles = cls(columns, [columns.named(name) for name in settings.categorical])
        roles.left_out = {columns.named(name): "dropped" for name in settings.drop}
        targets = [columns.named(name) for name in settings.target]
        if request.targets and not targets:
            several = len(request.targets) > 1
            targets = (
                [columns.named(want.name) for want in request.targets] if several else [roles._last_column(warnings)]
            )
        roles.targets = _share_targets(targets, request.targets)

        others = [column for column in columns if column not in targets and column not in roles.left_out]
        if settings.window:
            roles.time = next((column for column in others if column.is_time), None)
        kept = roles._usable(others, may_keep_numbers=not settings.window)
        if settings.window:
            kept = [
                column for column in columns if column in kept or (column in targets and column not in roles.left_out)
            ]
        roles.inputs = roles._share_inputs(kept, request)
        ids = [column for column in roles.left_out if column not in targets and column.is_id]
        dates = [column for column in roles.left_out if column.is_dates]
        roles.label = next(iter(sorted(ids, key=_worth_as_label) + dates), None)
        if settings.window and not roles.time:
            roles.time = next((column for column in ids if column in others and column.counts_steps), None)
        for column in others:
            if column.kind == "text" and column not in roles.categorical and column.share_of_numbers > 0.5:
                warnings.append(f"{column.cell(column.not_numbers)} is not a number, so the column is read as text")
        return roles

    def is_category(self, column: Column) -> bool:
        return column in self.categorical or column.kind in ("text", "date")

    def holds_words(self, want: TargetRequest) -> bool:
        first = self.targets[want.name][0]
        if want.kind == "numbers" and first.kind == "text" and first.share_of_numbers > 0.5:
            return False  # so that the error names the first cell that is no number
        return self.is_category(first) or (bool(first.unit) and want.kind in ("classes", "binary"))

    def summary(self, features: dict[str, str]) -> list[tuple[str, str]]:
        """How each column was read. A long run of columns that were read alike takes one line."""
        targets = [column for own in self.targets.values() for column in own]
        rows = []
        for column in self.columns:
            how = features.get(column.name) or f"left out: {self.left_out.get(column, 'not an input')}"
            if column in targets:
                how = "target; its past values are inputs" if column.name in features else "target"
            rows.append((column.name, "orders the rows" if column is self.time else how))
        summary: list[tuple[str, str]] = []
        for how, group in groupby(rows, key=lambda row: row[1]):
            run = list(group)
            summary += run if len(run) <= _LONGEST_RUN else [(f"{run[0][0]} to {run[-1][0]} ({len(run)})", how)]
        return summary

    def _last_column(self, warnings: list[str]) -> Column:
        usable = [column for column in self.columns if column not in self.left_out and column.kind not in _NO_TARGET]
        last = usable[-1] if usable else None
        if not last or (last.kind == "text" and last.is_id and self.columns.table.count > 20):
            help = f"name it, as in  target = 1 ; the columns are {listed(self.columns.table.names, 30)}"
            raise NnspecError(f"{self.columns.table.source}: which column is the target?", help)
        if len(usable) > 1:
            warnings.append(f"no target is named, so it is the last column, {last.name!r}")
        return last

    def _usable(self, columns: list[Column], may_keep_numbers: bool) -> list[Column]:
        reasons = {column: self._reason_to_leave_out(column) for column in columns}
        if may_keep_numbers and all(reasons.values()):  # as in a table of just x = 1, 2, 3 and y
            reasons |= {column: None for column in columns if column.kind == "number" and not column.is_named_id}
        self.left_out |= {column: reason for column, reason in reasons.items() if reason}
        return [column for column, reason in reasons.items() if not reason]

    def _reason_to_leave_out(self, column: Column) -> str | None:
        if column.kind == "empty":
            return "empty"
        if column in self.categorical:
            return None
        if column is self.time or column.is_dates:
            return "dates"
        if column.is_one_word:
            return "the same text in every row"
        if column.is_id:
            return "ids, names or free text" if column.kind == "text" else "row numbers or ids"
        return None

    def _share_inputs(self, columns: list[Column], request: DataRequest) -> dict[str, list[Column]]:
        """Of several inputs, one that is named after a column takes that column; one other may take the rest."""
        source = self.columns.table.source
        named = {want.name: self.columns.find(want.name) for want in request.inputs if len(request.inputs) > 1}
        inputs = {name: [column] for name, column in named.items() if column}
        rest = [want.name for want in request.inputs if want.name not in inputs]
        if len(rest) > 1:
            help = "name all inputs but one after a column; that one takes the other columns"
            raise NnspecError(f"{source} has no columns for the inputs {listed(rest)}", help)
        inputs |= {name: [column for column in columns if column not in named.values()] for name in rest}
        if not all(inputs.values()):
            why = "; ".join(f"{column.name!r}: {reason}" for column, reason in self.left_out.items())
            help = f"left out were {why}" if why else "to predict a column from its own past, set `window`"
            raise NnspecError(f"{source} has no column to use as an input", help)
        return inputs


def _worth_as_label(column: Column) -> tuple[bool, int]:
    return not column.is_named_id, column.position


def _share_targets(columns: list[Column], request: tuple[TargetRequest, ...]) -> dict[str, list[Column]]:
    """One output takes all the columns. Several take one each: by name, or else in order."""
    if len(request) <= 1:
        return {want.name: columns for want in request}
    if len(columns) != len(request):
        outputs, given = listed(want.name for want in request), listed(column.name for column in columns)
        raise NnspecError(f"the outputs {outputs} need a target column each, but the targets are {given}")
    names = Spellings([column.name for column in columns])
    named = {want.name: columns[at] for want in request if (at := names.find(want.name)) >= 0}
    others = (column for column in columns if column not in named.values())
    return {want.name: [named.get(want.name) or next(others)] for want in request}
