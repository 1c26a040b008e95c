"""What means a missing value in each column: the usual markers, less an NA that is a name, plus codes like -9999."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from enum import IntEnum

import numpy as np

from nnspec.data.fields import statistics
from nnspec.data.parts import listed
from nnspec.data.tables.columns import Column, Columns
from nnspec.data.tables.numbers import MISSING
from nnspec.data.target_coding import FEW_CLASSES, number_name
from nnspec.errors import AmbiguousDataError, NnspecError

Markers = dict[str, tuple[str, ...]]  # by column

# Runs of nines and their like; a data logger's -200; the ends of 16- and 32-bit integers.
_CODE = re.compile(
    r"-9|-?9{2,}[78]?(\.9+|\.25)?|-?(7{3,}|8{3,})|-200|-10{3,}|-[1-8]9{3,}|-3276[78]|32767|65535|-?214748364[78]"
)
_FILL_VALUE = 1e30  # netCDF and raster files mark gaps with numbers beyond this
_FAR = 5  # times the range of the other values
_NO_NUMBER = re.compile(r"(?i)[-\u2013\u2014.*]+|none|nil|missing|unknown|n[./]?[ad]\.?|\\N|nat")
_REGIONS = {"APAC", "EMEA", "LATAM"}


class Evidence(IntEnum):
    """That a value is a code. An input loses nothing by a wrong guess, since its indicator marks the same rows."""

    LIKELY = 1
    CERTAIN = 2


def given_markers(columns: Columns, given: Sequence[str | float]) -> Markers:
    """From the key `missing`. Among numbers, a word like NA can mean nothing else, so it stays a marker."""
    texts = [value.strip().lower() if isinstance(value, str) else number_name(value) for value in given]
    every = tuple(dict.fromkeys((*MISSING, *texts)))
    marked = columns.with_missing((column.name, every) for column in columns)
    return {column.name: ("", *texts) if column.kind == "text" else every for column in marked}


def guessed_markers(
    columns: Sequence[Column], targets: Collection[Column], may_be_classes: bool, warnings: list[str]
) -> Markers:
    if not columns:
        return {}
    table = columns[0].table
    found = statistics(table.cells, np.arange(table.count))  # one pass rules out most columns
    ranges, evidence = {}, {}
    for column in columns:
        ends = found.low[column.position], found.high[column.position]
        ranges[column] = ends
        if column.kind == "number" and (not column.is_plain or any(map(_is_code, ends))):
            with suppress(NnspecError):  # raised again if the column is used
                values, counts = np.unique(column.numbers(), return_counts=True)
                values, counts = values[~np.isnan(values)], counts[~np.isnan(values)]
                evidence[column] = dict(_weighed(values, counts))
                rest = values[~np.isin(values, list(evidence[column]))]
                ranges[column] = rest[0], rest[-1]
                if column in targets and may_be_classes and len(values) <= FEW_CLASSES and not (values % 1).any():
                    evidence[column] = {code: how for code, how in evidence[column].items() if code <= -999}

    certain = {code for own in evidence.values() for code, how in own.items() if how is Evidence.CERTAIN}
    markers, users = {}, dict[float, list[str]]()
    for column in columns:
        codes = list(evidence.get(column, ()))
        for code in codes:
            if column in targets and code not in certain:
                name = number_name(code)
                help = f'add  missing = ["NA", {name}]  to data if it is, or  missing = ["NA"]  if it is a real value'
                message = f"{column.title}: {name} lies apart, and may be a code for a missing value"
                raise AmbiguousDataError(message, help)
            users.setdefault(code, []).append(column.name)
        if column.kind == "number":  # new data may have the table's codes in columns that had no gaps here
            low, high = ranges[column]
            codes += [code for code in sorted(certain) if not 2 * low - high <= code <= 2 * high - low]
        if codes:
            markers[column.name] = (*MISSING, *dict.fromkeys(map(number_name, codes)))
        elif column not in targets and (words := _words_for_no_number(column)):
            markers[column.name] = (*MISSING, *map(str.lower, words))
            warnings.append(f"{column.title}: read {listed(words)} as a missing value")
        elif column.kind == "text" and _has_name_na(column):
            markers[column.name] = tuple(marker for marker in MISSING if marker != "na")
            warnings.append(f'{column.title}: read NA as a name like the others; if it is not, add  missing = "NA"')
        elif column.kind == "text" and column in targets and not column.is_boolean:
            for word in (text for text in column.texts if text.lower() in ("na", "null", "nan")):
                warnings.append(f'{column.title}: read {word} as a missing value; if it is a class, add  missing = ""')
    for code, names in users.items():
        read = f"{table.source}: read {number_name(code)} as a missing value in {listed(names, 5)}"
        warnings.append(f'{read}; if it is a real value, add  missing = "NA"')
    return markers


def _is_code(value: float) -> bool:
    return bool(_FILL_VALUE <= abs(value) < np.inf or _CODE.fullmatch(number_name(value)))


def _weighed(values: np.ndarray, counts: np.ndarray) -> Iterator[tuple[float, Evidence]]:
    """The codes at either end of a column's sorted, distinct values."""
    first, last = 0, len(values) - 1
    while first < last and _is_code(values[first]):
        first += 1
    while first < last and _is_code(values[last]):
        last -= 1
    low, high = values[first], values[last]
    for at in (*range(first), *range(last + 1, len(values))) if low < high else ():
        code = float(values[at])
        distance = max(low - code, code - high) / (high - low)
        repeats = counts[at] > max(1, counts.sum() // 200)
        only_negative = code <= -99 and low >= 0
        if code <= -999 and (distance > 1 or only_negative):
            yield code, Evidence.CERTAIN
        elif distance > _FAR and (abs(code) >= 999 or repeats):
            yield code, Evidence.CERTAIN if code >= 9999 or code <= -99 else Evidence.LIKELY
        elif code <= -99 and repeats and (distance > 1 or only_negative):
            yield code, Evidence.LIKELY


def _words_for_no_number(column: Column) -> list[str]:
    """Such as a dash, among many numbers and no other words."""
    if column.is_plain or len(column.values) <= FEW_CLASSES or column.kind == "date":
        return []
    others = np.flatnonzero(column.not_numbers)
    words = [column.texts[code] for code in others[:10].tolist()]
    return words if len(words) == len(others) and all(map(_NO_NUMBER.fullmatch, words)) else []


def _has_name_na(column: Column) -> bool:
    """North America among EU and AS, or sodium among Ca and Mg; but not NA among M and F, or YES and NO."""
    na = next((text for text in column.texts if text.lower() == "na"), None)
    if not na or column.is_boolean:
        return False
    alike = [text for text in column.values if len(text) == 2 and text.isalpha() and _case(text) == _case(na)]
    return 2 * len(alike) >= len(column.values) or bool(_REGIONS.intersection(column.values))


def _case(text: str) -> list[bool]:
    return list(map(str.isupper, text))
