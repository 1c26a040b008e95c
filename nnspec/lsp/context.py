"""What may stand at a position in a spec. It is worked out from the tokens before it, so the text need not parse."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from lark import Token

from nnspec.argument_types import Slot
from nnspec.config.train import METRICS
from nnspec.layers.registry import ACTIVATIONS
from nnspec.lsp.vocabulary import Keyword, argument, choices, defined_in, keys, keywords, layers
from nnspec.syntax.line_breaks import CLOSERS, OPENERS
from nnspec.syntax.parser import tokens
from nnspec.syntax.source import Span
from nnspec.syntax.syntax_errors import TOP_LEVEL_WORDS

_STATEMENTS = ("input", "output", "state", "let", "expect", "residual", "repeat", "for", "if")
_NAMES_SOMETHING = ("NET", "BLOCK", "LET", "AS", "INPUT", "OUTPUT", "STATE", "FOR", "IMPORT")
_GIVEN = [
    Keyword("features", "constant", doc="The size of the current value's feature axis."),
    Keyword("classes", "constant", doc="The number of classes or symbols in the data."),
]


@dataclass
class _Bracket:
    """The inside of an open bracket, or the file itself."""

    kind: str  # "file", "body", "settings", "call" or "value"
    slots: tuple[Slot, ...] = ()  # a call's arguments or a section's keys
    callee: Keyword | None = None
    locals: list[Keyword] = field(default_factory=list)  # a block's parameters or a loop's variables
    item: list[Token] = field(default_factory=list)  # the statement, entry or argument so far
    used: list[str] = field(default_factory=list)  # the slots that earlier items filled

    @property
    def slot(self) -> Slot | None:
        """The one that the current item gives a value to."""
        if len(self.item) > 1 and self.item[1].type == "EQUAL":
            return next((slot for slot in self.slots if slot.name == self.item[0]), None)
        return self.slots[len(self.used)] if self.kind == "call" and len(self.used) < len(self.slots) else None


class Context:
    def __init__(self, cursor: Span) -> None:
        self._defined = defined_in(cursor.source)
        self._open = [_Bracket("file")]
        before, read = cursor.source.text[: cursor.start], 0
        self.is_code = True  # not in a comment or a string
        for token in tokens(before):
            self._take(token)
            read, self.is_code = token.end_pos or 0, token.type != "COMMENT"
        self.is_code &= not before[read:].strip()

    @property
    def call(self) -> tuple[Keyword, Slot | None] | None:
        """The innermost call, and the argument that is being written."""
        return next(((bracket.callee, bracket.slot) for bracket in reversed(self._open) if bracket.callee), None)

    def words(self) -> list[Keyword]:
        """The likeliest kinds come first."""
        found: dict[tuple[str, str], Keyword] = {}
        for word in self._words() if self.is_code else ():
            found.setdefault((word.name, word.kind), word)
        return list(found.values())

    def _take(self, token: Token) -> None:
        here = self._open[-1]
        if token.type in OPENERS:
            self._open.append(self._opened_by(token))
            here.item.append(token)
        elif token.type in CLOSERS:
            while len(self._open) > 1 and token.type == "RBRACE" and self._open[-1].kind in ("call", "value"):
                self._open.pop()  # left open by mistake
            inner = self._open.pop() if len(self._open) > 1 else here
            if self._open[-1].item[:1] == ["block"] and token.type == "RPAR":
                names = [*inner.used, *map(str, inner.item[:1])]
                self._open[-1].locals = [Keyword(name, "constant", doc="A parameter of this block.") for name in names]
        elif token.type in _SEPARATORS[here.kind]:
            here.used += [here.slot.name if here.slot else str(here.item[0])] if here.item else []
            here.item = []
        elif token.type not in ("COMMENT", "NEWLINE"):
            here.item.append(token)

    def _opened_by(self, token: Token) -> _Bracket:
        here = self._open[-1]
        first = here.item[0].type if here.item else ""
        if token.type == "LBRACE" and first in ("DATA", "TRAIN"):
            return _Bracket("settings", keys(first.lower()))
        if token.type == "LBRACE":
            names = itertools.takewhile(lambda name: name != "in", here.item[1:] if first == "FOR" else [])
            variables = [Keyword(str(name), "constant", doc="A loop's variable.") for name in names if name != ","]
            if first == "BLOCK":
                variables, here.locals = here.locals, []
            return _Bracket("body", locals=variables)
        if token.type == "LPAR" and first != "BLOCK" and here.item:
            known = [*self._choices(), *layers(), *self._defined]
            if callee := next((word for word in known if word.name == here.item[-1] and word.slots), None):
                return _Bracket("call", callee.slots, callee)
        return _Bracket("value")

    def _choices(self) -> Iterator[Keyword]:
        slot = next((bracket for bracket in reversed(self._open) if bracket.kind != "value"), self._open[0]).slot
        return choices(slot.annotation if slot else None)

    def _words(self) -> Iterator[Keyword]:
        here = self._open[-1]
        if here.kind in ("file", "body") and here.item and here.item[-1].type in _NAMES_SOMETHING:
            return
        if here.kind == "file" and not here.item:
            yield from keywords(*TOP_LEVEL_WORDS)
        elif here.kind == "body" and not here.item:
            yield from (*layers(), *self._of_kind("block"), *self._of_kind("result"), *keywords(*_STATEMENTS))
        elif here.kind == "body" and here.item[0].type in ("NAME", "RESIDUAL", "SCAN"):
            yield from keywords("as", *["shortcut"] * (here.item[0] == "residual"))
        elif here.kind == "settings" and not here.item:
            yield from (*self._arguments(here), *keywords("expect"))
        else:
            yield from self._choices()
            yield from self._arguments(here) if not here.item else ()
            yield from self._values()

    def _arguments(self, bracket: _Bracket) -> list[Keyword]:
        return [argument(slot) for slot in bracket.slots if slot.name not in bracket.used and not slot.variadic]

    def _values(self) -> Iterator[Keyword]:
        kinds = [bracket.kind for bracket in self._open]
        yield from (word for bracket in self._open for word in bracket.locals)
        yield from self._of_kind("constant")
        if "settings" in kinds and self._open[kinds.index("settings")].item[:1] == ["expect"]:
            yield from (Keyword(name, "constant") for name in METRICS)
        if "body" in kinds:
            yield from (*_GIVEN, *self._of_kind("result"))
        if any(bracket.callee and bracket.callee.takes_formula for bracket in self._open):
            yield Keyword("it", "result", doc="The current value.")
            yield from (word for word in layers() if word.name in ACTIVATIONS)

    def _of_kind(self, kind: str) -> list[Keyword]:
        return [word for word in self._defined if word.kind == kind]


_SEPARATORS = {
    "file": ("NEWLINE",),
    "body": ("NEWLINE", "ARROW"),
    "settings": ("NEWLINE", "COMMA"),
    "call": ("COMMA",),
    "value": ("COMMA",),
}
