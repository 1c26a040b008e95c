"""Numbers and missing values, as people and spreadsheets write them."""

import math
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

MISSING = ("", "na", "n/a", "?", "nan", "null", "#n/a", "<na>")
TRUTH = dict.fromkeys(("true", "yes", "t", "y", "1", "1.0"), 1.0)
TRUTH |= dict.fromkeys(("false", "no", "f", "n", "0", "0.0"), 0.0)
_PLAIN_SIGNS = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c\u2019\xa0\u202f", "---.,'  ")
_GROUP_MARK = {".": ",", ",": "."}
_NUMBER = r"""
    (?P<bracket>\()? (?P<sign>[-+])? (?:(?P<currency>[$€£¥₹])\ ?(?P<late_sign>-)?)?
    (?=MARK?\d) (?P<whole> [1-9]\d{0,2}(?P<group>[GROUP'\ ])(?:\d\d,)*\d{3}(?:(?P=group)\d{3})* | \d*)
    (?:MARK(?P<fraction>DIGITS))? (?P<exponent>[eE][-+]?\d+)?
    (?:\ ?(?P<unit>[%$€£¥₹°]|°?[^\W\d_]{1,6}(?:/[^\W\d_]{1,3})?))? (?P<end_sign>-)? (?(bracket)\))
"""
_PATTERNS = {
    mark: re.compile(_NUMBER.replace("MARK", f"[{mark}]").replace("GROUP", group).replace("DIGITS", digits), re.VERBOSE)
    for mark, group, digits in ((".", ",", r"\d*"), (",", ".", r"\d+"))
}


class Number(NamedTuple):
    value: float
    unit: str


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def are_booleans(texts: Collection[str]) -> bool:
    """Whether all are ways to write true or false. A letter alone, such as F, proves nothing."""
    truths = set()
    for text in texts:
        if text.lower() not in TRUTH:
            return False
        truths.add(TRUTH[text.lower()])
    return len(truths) == 2 or not any(len(text) == 1 and text.isalpha() for text in texts)


def read_number(cell: str, mark: str) -> Number | None:
    """`mark` is the decimal mark. Accountants' negatives, (5) and 5-, are understood."""
    match = _PATTERNS[mark].fullmatch(cell if cell.isascii() else cell.translate(_PLAIN_SIGNS))
    if not match:
        return None
    whole = match["whole"].replace(match["group"], "").replace(",", "") if match["group"] else match["whole"]
    value = float(f"{whole}.{match['fraction'] or 0}{match['exponent'] or ''}")
    negative = match["sign"] == "-" or match["bracket"] or match["late_sign"] or match["end_sign"]
    unit = (match["currency"] or "") + (match["unit"] or "")
    return Number(-value if negative else value, unit) if math.isfinite(value) else None


def is_number(cell: str) -> bool:
    return bool(read_number(cell, ".") or read_number(cell, ","))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell can only be using for decimals, as in 2,5."""
    return {
        mark
        for cell in set(cells)
        for mark, other in _GROUP_MARK.items()
        if mark in cell and read_number(cell, mark) and not read_number(cell, other)
    }


def settle(sign: str, marks: set[str], separator: str | None) -> str | None:
    """The decimal mark of a column like 1.234 or 1,234, whose `sign` could be either; None if it cannot be known.

    `marks` are those that the rest of the table uses.
    """
    if sign == "." and "," not in marks and separator != ";":
        return "."
    if len(marks) != 1 or (sign == "." and separator == ","):
        return None
    return next(iter(marks))
