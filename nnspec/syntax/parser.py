"""Text to syntax tree."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from nnspec.bundled_files import GRAMMARS
from nnspec.syntax import limits, tree
from nnspec.syntax.diagnostics import Diagnostic, SpecError
from nnspec.syntax.line_breaks import OPENERS, significant
from nnspec.syntax.source import Edit, Source, Span, edited
from nnspec.syntax.syntax_errors import unexpected_character, unexpected_token
from nnspec.syntax.tree_builder import TreeBuilder

# After a syntax error the text is parsed again, to find the next. This many characters may be read in all.
_REREADING = 50_000


def build_parser(lexer: Any = "basic", **options: Any) -> Lark:
    grammar = (GRAMMARS / "nnspec.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer=lexer, start=["start", "expression"], propagate_positions=True, **options)


_parser = functools.cache(build_parser)


def parse(source: Source) -> tree.File:
    if len(source.text) > limits.FILE_BYTES:
        raise too_long(source.whole.before)
    problems: list[Diagnostic] = []
    text: str | None = source.text
    while text is not None and len(problems) * len(text) <= _REREADING and len(problems) < 20:
        try:
            parsed = _parse(source, text, "start")
        except SpecError as fault:
            problems += fault.diagnostics
            text = _without_the_fault(text, problems[-1])
            continue
        if not problems:
            return tree.File(source.whole, TreeBuilder(source).build(parsed))
        break
    raise SpecError(*problems)


def parse_expression(source: Source) -> tree.Expression:
    return TreeBuilder(source).build(_parse(source, source.text, "expression"))


def tokens(text: str) -> Iterator[Token]:
    """Every token but the spaces, with comments and line breaks, as far as the text can be read."""
    with suppress(UnexpectedCharacters):
        yield from (token for token in _parser().lex(text, dont_ignore=True) if token == "\n" or token.strip())


def too_long(span: Span) -> SpecError:
    message = f"a spec may have at most {limits.FILE_BYTES:,} bytes"
    return limits.exceeded(message, span, "keep data in a file of its own, and name it in `data { path = ... }`")


def _parse(source: Source, text: str, start: str) -> Tree:
    """`text` is the source's, perhaps with lines blanked out."""
    parser = _parser().parse_interactive(text, start)
    unclosed: list[Token] = []
    seen: list[Token] = []
    try:
        for token in significant(parser.lexer_thread.lex(None), unclosed):
            if token.type in OPENERS and len(unclosed) >= limits.NESTING:
                raise limits.exceeded(f"brackets may nest at most {limits.NESTING} deep", _span(source, token))
            parser.feed_token(token)
            seen.append(token)
        return parser.feed_eof()
    except UnexpectedCharacters as fault:
        position = fault.pos_in_stream or 0
        raise SpecError(unexpected_character(Span(source, position, position + 1))) from None
    except UnexpectedToken as fault:
        found = None if fault.token.type == "$END" else _span(source, fault.token)
        before, openers = ([_span(source, token) for token in group] for group in (seen[-3:], unclosed))
        raise SpecError(unexpected_token(source, found, fault.expected, before, openers)) from None


def _span(source: Source, token: Token) -> Span:
    return Span(source, token.start_pos or 0, token.end_pos or 0)


def _without_the_fault(text: str, problem: Diagnostic) -> str | None:
    """The text with the faulty line blanked out; None if that could make other lines look wrong."""
    line = problem.span.whole_line
    above, below = text[: line.start].rstrip(), text[line.end :].lstrip()
    joined = above.endswith(("->", ",", "(", "[")) or below.startswith(("->", "{", ")", "]"))
    if joined or not text[line.start : line.end].strip() or {"{", "}"} & set(line.text) or line.text.endswith(","):
        return None
    return edited(text, [Edit(line, " " * len(line.text))])
