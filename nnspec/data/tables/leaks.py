"""Leaks, which flatter the validation score: one subject on both sides of the split, or an input that is the target."""

from collections.abc import Sequence

import numpy as np

from nnspec.data.parts import RawTarget, hold_out
from nnspec.data.tables.columns import Column
from nnspec.data.tables.identifiers import is_index, is_subject, may_be_group

SAMPLE_ROWS = 5000
_LEAST_EVIDENCE = 15  # pairs of rows whose targets would differ by chance
# The share of the target's variation that is left once a column is known.
_LEFT_BY_A_COPY = {"classes": 0.03, "numbers": 0.002}
_LEFT_BY_A_GROUP = 0.1


def groups_of(columns: Sequence[Column]) -> np.ndarray:
    """A number for each row's group. A row with a missing value is a group of its own."""
    groups = np.zeros(columns[0].table.count, np.int64)
    for column in columns:
        codes = key = column.codes()
        if not column.is_plain:
            spellings: dict[str, int] = {}
            key = np.array([spellings.setdefault(text.casefold(), len(spellings)) for text in column.texts])[codes]
        key = np.where(column.missing[codes], key.max() + 1 + np.arange(len(key)), key)
        groups = np.unique(groups * (key.max() + 1) + key, return_inverse=True)[1]
    return groups


def group_names(columns: Sequence[Column]) -> set[tuple[str, ...]]:
    """What each group is called, to compare one table's with another's."""
    firsts = np.unique(groups_of(columns), return_index=True)[1]
    return {names for names in zip(*(map(str.casefold, column.labels(firsts)) for column in columns)) if all(names)}


def find_group(
    columns: Sequence[Column], target: RawTarget | None, rows: np.ndarray, warnings: list[str]
) -> list[Column]:
    """The first column of subjects who have several rows; or of ids whose rows nearly all share their target."""
    doubtful = []
    for column in columns:
        if not (is_subject(column) or may_be_group(column)) or len(column.missing) == column.table.count:
            continue
        groups = groups_of([column])[rows]
        count = len(np.unique(groups))
        if count in (1, len(rows)) or is_index(column):
            continue
        if is_subject(column) or (target and _left_within(groups, target.values[rows], target) < _LEFT_BY_A_GROUP):
            return [column]
        if 2 * count <= len(rows):
            doubtful.append(column)
    for column in doubtful[:1]:
        help = f'to score on ones that training never saw, add  group = "{column.name}"  to data; else  group = []'
        warnings.append(f"{column.title}: rows that share a value fall on both sides of the split; {help}")
    return []


def hold_out_groups(
    groups: np.ndarray, fraction: float, seed: int, classes: np.ndarray | None
) -> dict[str, np.ndarray]:
    """Like `hold_out`, but of whole groups. A group counts as the class of its first row."""
    _, first, groups = np.unique(groups, return_index=True, return_inverse=True)
    fraction = fraction and max(fraction, 1 / len(first))
    cuts = hold_out(len(first), fraction, seed, None if classes is None else classes[first])
    return {name: np.flatnonzero(np.isin(groups, cut)) for name, cut in cuts.items()}


def _left_within(groups: np.ndarray, values: np.ndarray, target: RawTarget) -> float:
    """How much the targets differ within a group, as a share of how much any two do."""
    order = groups.argsort(kind="stable")
    values, same = _comparable(values.reshape(len(groups), -1)[:, 0], target)[order], np.diff(groups[order]) == 0
    within, by_chance = _differences(values, target)[same], _by_chance(values, target)
    return float(within.mean() / by_chance) if len(within) >= 2 * _LEAST_EVIDENCE and by_chance else 1.0


def copies_of(target: RawTarget, rows: np.ndarray, inputs: np.ndarray) -> list[int]:
    """The columns of `inputs` that give the target away: sorted by one of them, neighbours have the same target.

    That finds a copy under other names, in other units, or cut at a threshold. `rows` are in random order.
    """
    found = set()
    for own in target.values[rows].reshape(len(rows), -1).T:
        kind = "classes" if target.words or len(np.unique(own)) <= 2 else "numbers"
        values = _comparable(own, target)
        by_chance = _by_chance(values, target) * (len(rows) - 1)
        least = _differences(np.sort(values), target).sum()
        if by_chance - least < _LEAST_EVIDENCE:
            continue
        for position, column in enumerate(inputs.T):
            left = _differences(values[column.argsort(kind="stable")], target).sum()
            if left - least <= _LEFT_BY_A_COPY[kind] * (by_chance - least):
                found.add(position)
    return sorted(found)


def _comparable(values: np.ndarray, target: RawTarget) -> np.ndarray:
    """Numbers become ranks, so that outliers do not decide."""
    return values if target.words else np.unique(values, return_inverse=True)[1].astype(float)


def _differences(values: np.ndarray, target: RawTarget) -> np.ndarray:
    """Between each value and the next."""
    return np.diff(values) != 0 if target.words else np.diff(values) ** 2


def _by_chance(values: np.ndarray, target: RawTarget) -> float:
    """The mean difference of two values drawn at random."""
    shares = np.unique(values, return_counts=True)[1] / len(values)
    return float(1 - shares @ shares if target.words else 2 * values.var())
