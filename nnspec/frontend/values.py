"""What an expression can come to: a number, a truth, a string, a tuple of values, a `Result`, or one of these."""

from __future__ import annotations

import reprlib
from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any

from nnspec.graph.nodes import Result
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import SpecError, did_you_mean, error, nearest
from nnspec.syntax.source import Span

Names = ChainMap[str, Any]

# The value of a name that depends on data not yet read, or on something already reported as wrong.
UNKNOWN = object()


def unknown() -> SpecError:
    """Abandons a statement without a message, so that one fault does not cascade."""
    return SpecError()


@dataclass(frozen=True)
class Word:
    """A name that nothing defines: `max` or `same` where an argument takes one, and elsewhere a mistake."""

    text: str
    span: Span = field(compare=False)
    names: Names = field(compare=False)

    @property
    def call(self) -> tree.CallExpr:
        """The word as a call with no arguments."""
        return tree.CallExpr(self.span, tree.Name(self.span, self.text), ())

    def undefined(self, also: tuple[str, ...] = ()) -> SpecError:
        near = self.text.lower() if self.text in ("True", "False") else nearest(self.text, [*self.names, *also])
        return error("unknown-name", f"`{self.text}` is not defined here", self.span, **did_you_mean(self.span, near))


@dataclass(frozen=True)
class Invocation:
    """A call such as `normal(0.02)`. What it means depends on the argument that it is given for."""

    call: tree.CallExpr
    names: Names


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def described(value: Any) -> str:
    """The value, short enough for a message."""
    match value:
        case bool():
            return str(value).lower()
        case Word(text):
            return f"`{text}`"
        case Result(step, name):
            return f"the result `{name or step}`"
        case Invocation(call):
            return f"`{call.name.text}(...)`"
        case tuple():
            items = ["[...]" if isinstance(item, tuple) else described(item) for item in value[:6]]
            return f"[{', '.join(items)}{', ...' * (len(value) > 6)}]"
        case str():
            return f'"{reprlib.repr(value)[1:-1]}"'
    return repr(value)
