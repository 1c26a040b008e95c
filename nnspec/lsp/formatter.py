"""Lays a spec out. It works on tokens and changes only the space between them, so no comment can be lost.

Where the lines break is the writer's choice, except beside braces.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from lark import Token

from nnspec.syntax.line_breaks import CLOSERS, OPENERS
from nnspec.syntax.parser import parse, tokens
from nnspec.syntax.source import Source

_INDENT = "  "
_ENDS_A_VALUE = {"NAME", "NUMBER", "STRING", "TRUE", "FALSE", "INPUT", "OUTPUT", "RPAR", "RSQB"}


@dataclass
class _Piece:
    token: Token
    breaks: int  # line breaks before it: 0, 1, or 2 for a blank line


def formatted(source: Source) -> str:
    """Raises a SpecError if the text has a syntax error."""
    parse(source)
    pieces = list(_pieces(source.text))
    _break_round_braces(pieces)
    text = "".join(_written(pieces)) + "\n" if pieces else ""
    parse(Source(source.name, text))  # the added spaces may take it past the size limit
    return text


def _pieces(text: str) -> Iterator[_Piece]:
    breaks, previous = 0, None
    for token in tokens(text):
        if token.type == "NEWLINE":
            breaks += 1
            continue
        if previous is None or (token.type in ("LBRACE", "ELSE", "SHORTCUT") and previous.type != "COMMENT"):
            breaks = 0
        is_snug = token.type in CLOSERS or (previous is not None and previous.type in OPENERS)
        yield _Piece(token, min(breaks, 1 if is_snug else 2))
        breaks, previous = 0, token


def _break_round_braces(pieces: list[_Piece]) -> None:
    """A body is on one line, or else has its lines to itself. At the top level, a blank line follows such a body."""
    opened: list[int] = []
    for end, piece in enumerate(pieces):
        if piece.token.type == "LBRACE":
            opened.append(end)
        elif piece.token.type == "RBRACE":
            start = opened.pop()
            if any(inner.breaks for inner in pieces[start + 1 : end + 1]):
                piece.breaks = _starter(pieces, start + 1).breaks = 1
                if not opened and end + 1 < len(pieces):
                    _starter(pieces, end + 1).breaks = 2


def _starter(pieces: list[_Piece], position: int) -> _Piece:
    """The piece at `position`, unless that is a comment at the end of a line, which stays there."""
    piece = pieces[position]
    if piece.token.type != "COMMENT" or piece.breaks:
        return piece
    return pieces[position + 1] if position + 1 < len(pieces) else _Piece(piece.token, 0)


def _written(pieces: list[_Piece]) -> Iterator[str]:
    unclosed: list[tuple[str, int]] = []  # each open bracket, and the level of the line that it belongs to
    level, code, is_sign = 0, "NEWLINE", False  # `code` is the last token that is no comment
    for position, piece in enumerate(pieces):
        kind = piece.token.type
        if kind in CLOSERS:
            level = unclosed.pop()[1]
        elif piece.breaks:
            level = (unclosed[-1][1] + 1 if unclosed else 0) + ("ARROW" in (kind, code))
        if piece.breaks:
            yield "\n" * piece.breaks + _INDENT * level
        elif position:
            in_arguments = bool(unclosed) and unclosed[-1][0] == "LPAR"
            yield "  " if kind == "COMMENT" else "" if is_sign or _touch(code, kind, in_arguments) else " "
        yield piece.token.rstrip()
        if kind in OPENERS:
            unclosed.append((kind, level))
        if kind != "COMMENT":
            code, is_sign = kind, kind in ("PLUS", "MINUS") and code not in _ENDS_A_VALUE


def _touch(left: str, right: str, in_arguments: bool) -> bool:
    """Whether two tokens on one line have no space between them."""
    return (
        left in ("LPAR", "LSQB")
        or right in ("RPAR", "RSQB", "COMMA", "COLON")
        or (left, right) in (("LBRACE", "RBRACE"), ("NAME", "LPAR"), ("SCAN", "LPAR"))
        or (right == "LSQB" and left in _ENDS_A_VALUE)
        or (in_arguments and "EQUAL" in (left, right))
    )
