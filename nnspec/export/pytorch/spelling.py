"""Small pieces of Python source. A user's text reaches the module only through `identifier` and `literal`."""

from __future__ import annotations

import keyword
import pprint
import unicodedata
from typing import Any

INDENT = "    "
WIDTH = 100  # of a literal, which may yet be indented and closed


def call(function: str, *arguments: Any, **keywords: Any) -> str:
    """Strings among the arguments are source already."""
    listed = [*map(str, arguments), *(f"{name}={value}" for name, value in keywords.items())]
    return f"{function}({', '.join(listed)})"


def number(value: float) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, int) or abs(value) < 2**24 else f'float("{value}")'


def identifier(text: str) -> str:
    """Python reads names in their NFKC form, and treats those that start with underscores specially."""
    letters = (letter if f"a{letter}".isidentifier() else "_" for letter in unicodedata.normalize("NFKC", text))
    name = unicodedata.normalize("NFKC", "".join(letters).lstrip("_"))
    return f"{name}_" if keyword.iskeyword(name) else name if name.isidentifier() else f"n{name}"


def literal(value: Any, start: int) -> str:
    """Lists of strings and numbers, wrapped to stand from column `start`."""
    return pprint.pformat(value, width=max(40, WIDTH - start), compact=True).replace("\n", "\n" + " " * start)


def indented(lines: list[str]) -> list[str]:
    return [INDENT + line if line else line for text in lines for line in text.split("\n")]
