"""Between the lexer and the parser: decides which line breaks mean "then"."""

from collections.abc import Iterable, Iterator

from lark import Token

OPENERS = {"LPAR": ")", "LSQB": "]", "LBRACE": "}"}
CLOSERS = {"RPAR", "RSQB", "RBRACE"}
_JOINS_THE_LINE_ABOVE = {"ARROW", "ELSE", "SHORTCUT", "LBRACE"}


def significant(tokens: Iterable[Token], unclosed: list[Token]) -> Iterator[Token]:
    """The tokens, without the line breaks that mean nothing. Keeps `unclosed` at the open brackets."""
    line_break, previous = None, "ARROW"
    for token in tokens:
        if token.type == "NEWLINE":
            if previous != "ARROW" and (not unclosed or unclosed[-1].type == "LBRACE"):
                line_break = line_break or token
        else:
            if line_break and token.type not in _JOINS_THE_LINE_ABOVE:
                yield line_break
            yield token
            line_break, previous = None, token.type
            if token.type in OPENERS:
                unclosed.append(token)
            elif token.type in CLOSERS:
                unclosed.pop()
