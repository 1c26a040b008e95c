"""Columns that say which row or which person it is. As inputs they only help a network to memorise."""

import math
import re

import numpy as np

from nnspec.data.tables.columns import MOSTLY, Column

_ROW_NUMBER = re.compile(r"(?i)|idx|index|level_0|__index_level_\d+__|unnamed: 0(\.\d+)?|row( ?n\w*)?|#")
_ID = re.compile(r"(?i:(.*[ _.-])?(id|uuid))|.*[a-z](Id|ID)")
_NUMBERED = re.compile(r"(.* )?(no|nr|num|number|serial|key|record|obs|case)")
_WHO = (
    "subject|subj|patient|participant|respondent|person|individual|speaker|student|donor|volunteer|employee|member"
    "|customer|client|user|animal|mouse|rat"
)
_SUBJECT = re.compile(rf"({_WHO})( ?(id|no|nr|nbr|num|number|code|key|name))?|id|pid|ptid|uid|mrn|usubjid|sub ?id")
_SURELY_PEOPLE = ("patient", "participant", "speaker")
_CONTACT = re.compile(r"(.* )?(e ?mail( address)?|(tele)?phone( no| number)?|ssn|iban|passport( no| number)?)")
_NAME = re.compile(r"(first|last|given|family|full|sur)? ?name|((home|street|ip) )?address")
_PERSONAL_VALUE = re.compile(
    r"[^@\s]+@[^@\s]+\.\w+"  # e-mail
    r"|\+\d[\d ()./-]{7,}|\(?\d{3}\)?[ .-]\d{2,3}[ .-]\d{4}"  # telephone, social security
    r"|\d{1,3}(\.\d{1,3}){3}"  # IP
    r"|\d{4}([ -]\d{4}){3}|[A-Z]{2}\d\d( ?[A-Z\d]{4})( ?\d{4}){2}[ \d]*"  # payment card, IBAN
    r"|(?!\d (?i:wheel|lane|way))\d+\w? .+ (?i:st|street|rd|road|ave|avenue|lane|drive|blvd)\b.*"
)
_ROLE = re.compile(
    rf"(.* )?({_WHO}|owner|doctor|physician|surgeon|nurse|teacher|author|driver|manager|agent|rep|contact|by)( name)?"
)
_FULL_NAME = re.compile(r"[^\W\d]{2,}[.,]?( [^\W\d][\w.'-]*){1,3}")
_STARTS_A_NAME = re.compile(  # titles, and given names that are common somewhere
    r"(?i)(.+, )?(dr|mr|mrs|ms|miss|prof|aisha|ahmed|alex|ali|alice|amit|ana|andrea|andrew|ann[ae]?|antonio|barbara"
    r"|ben|bob|brian|carlos|carol|charles|chris|daniel|david|elena|elizabeth|emily|emma|eva|fatima|frank|george|hans"
    r"|helen|ivan|jack|james|jan|jane|jean|jennifer|jessica|john|jose|joseph|juan|julia|karen|kevin|laura|li|linda"
    r"|lisa|luis|maria|marie|mark|mary|michael|mohamm[ae]d|muhammad|olga|olivia|omar|patricia|paul|peter|priya|rahul"
    r"|richard|robert|sarah?|sofia|sophie|stephen|steven|susan|thomas|tom|wei|william|yuki)\b"
)
_CODED_VALUE = re.compile(r"[^\W\d]*[ _#-]?\d+")  # such as P017
_FEW_SUBJECTS, _MANY_VALUES = 5, 50
_IMPROBABLE = 10  # repeats that chance would have given; none at all has a probability of exp(-10)


def name_words(column: Column) -> str:
    """The name in lower case, with spaces between its words."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column.name))).lower()


def is_index(column: Column) -> bool:
    """By its name, or by the file's own account."""
    name = "" if column.table.has_header and column.name == "column 1" else column.name
    return bool(_ROW_NUMBER.fullmatch(name)) or name in column.table.index


def is_named_id(column: Column) -> bool:
    return is_index(column) or bool(_ID.fullmatch(column.name))


def is_id(column: Column) -> bool:
    """Row numbers, in any order and with any left out; or mostly distinct, and either text or named like an id."""
    if column.name in column.table.index or column.name.startswith("__index_level_"):
        return True
    if is_named_id(column) and column.is_plain:
        return 2 * len(np.unique(column.whole_numbers)) > column.table.count
    if column.kind == "text" or (is_named_id(column) and column.kind == "number"):
        least_rows = 3 if len(column.values) >= _MANY_VALUES else 2  # for each value, on average
        return least_rows * len(column.values) > column.counts.sum() and not column.is_boolean
    first = column.table.head[:, column.position]  # rules out most columns without a pass over the table
    if column.table.count < 10 or 2 * len(set(first.tolist())) <= len(first) or np.any(first % 1 > 0):
        return False
    values = column.whole_numbers
    distinct = np.unique(values)
    if len(distinct) < 2 or len(values) < MOSTLY * column.table.count:
        return False
    repeats, span = len(values) - len(distinct), np.ptp(values) + 1
    counts_up = np.mean(np.diff(values) == 1) >= MOSTLY and 3 * len(distinct) > len(values)
    if counts_up or span == len(distinct) == len(values):
        return True
    is_grid = span > len(distinct) and np.ptp(np.diff(distinct)) == 0
    is_numbered = bool(_NUMBERED.fullmatch(name_words(column)))
    if 50 * repeats > len(values) or (is_grid and not is_numbered) or "year" in name_words(column):
        return False  # a measurement, a grid of settings, or a time
    by_chance = len(values) + span * math.expm1(-len(values) / span)
    return by_chance >= _IMPROBABLE * max(1, repeats) or is_numbered


def is_personal(text: str) -> bool:
    return len(text) < 200 and bool(_PERSONAL_VALUE.fullmatch(text))


def is_subject(column: Column) -> bool:
    """Whether it says whose row it is: a patient's number, say, or an e-mail address."""
    name = name_words(column)
    if column.kind == "text" and 2 * sum(map(is_personal, column.values[:100])) > len(column.values[:100]):
        return True
    if not (_SUBJECT.fullmatch(name) or _CONTACT.fullmatch(name)):
        return False
    if column.kind == "number":  # under a bare name like `email`, small numbers are counts
        whole = column.whole_numbers
        return len(np.unique(whole)) >= _FEW_SUBJECTS and bool(_SUBJECT.fullmatch(name) or whole.min() >= 10**6)
    if " " in name or name in _SURELY_PEOPLE or all(map(_CODED_VALUE.fullmatch, column.values)):
        return column.kind == "text" and len(column.values) >= _FEW_SUBJECTS
    # A `customer` may be a kind of customer, and a `subject` may be physics.
    return column.kind == "text" and len(column.values) >= 3 * _FEW_SUBJECTS and name not in ("subject", "animal")


def is_names(column: Column) -> bool:
    """Of people: by the header, or by values in the form of names, of which the header or some values show it."""
    if column.kind != "text" or len(column.values) < _FEW_SUBJECTS:
        return False
    header, values, are_many = name_words(column), column.values[:100], len(column.values) >= 2 * _FEW_SUBJECTS
    if are_many and _NAME.fullmatch(header):
        return True
    names = [value for value in values if _FULL_NAME.fullmatch(value) and value[0].isupper()]
    known = sum(bool(_STARTS_A_NAME.match(name)) for name in names)
    are_people = known >= max(3, len(values) / 6) or (are_many and bool(_ROLE.fullmatch(header)))
    return are_people and 2 * len(names) > len(values)


def may_be_group(column: Column) -> bool:
    """Whether it has many ids, by its name or by their form."""
    if column.kind == "text":
        is_named = is_named_id(column) or is_names(column) or bool(_SUBJECT.fullmatch(name_words(column)))
        looks_so = is_named or all(map(_CODED_VALUE.fullmatch, column.values))
        return looks_so and len(column.values) >= 2 * _FEW_SUBJECTS
    return is_named_id(column) and len(np.unique(column.whole_numbers)) >= 2 * _FEW_SUBJECTS
