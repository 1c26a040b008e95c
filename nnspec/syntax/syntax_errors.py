"""Says in users' words why a text does not parse."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection

from nnspec.syntax.diagnostics import Diagnostic, Label, did_you_mean, listed, nearest
from nnspec.syntax.source import Edit, Source, Span
from nnspec.syntax.tree_builder import quoted

TOP_LEVEL_WORDS = ("net", "data", "train", "block", "let", "import")
_STEP_WORDS = ("input", "output", "state", "expect", "residual", "scan", "repeat", "for", "if", "let")
KEYWORDS = {*TOP_LEVEL_WORDS, *_STEP_WORDS, "shortcut", "else", "in", "of", "as", "and", "or", "not", "true", "false"}

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb"
_BARE_PATH = re.compile(rf"""\s*(?:(?:path|test|validation)\s*=|import\s)\s*([^\s"'#{{}}{_CURLY_QUOTES}]+)\s*$""")
_LOOK_ALIKES = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-"),
    **{"\u00d7": "*", "\u00b7": "*", "\u00f7": "/", "\u2264": "<=", "\u2265": ">=", "\u2260": "!=", "^": "**"},
}
_PUNCTUATION = {"RPAR": ")", "RSQB": "]", "COMMA": ",", "COLON": ":", "EQUAL": "=", "LBRACE": "{", "IN": "in"}


def unexpected_character(span: Span) -> Diagnostic:
    character = span.text
    name = unicodedata.name(character, "control character").lower()
    described = f"{character} (U+{ord(character):04X}, {name})"
    if unquoted := _unquoted_path(span):
        return unquoted
    if character in "\"'":
        return Diagnostic("syntax", "this string is never closed", span, help=f"end it with {character} on this line")
    if character in _CURLY_QUOTES:
        pair = re.match(f'.([^{_CURLY_QUOTES}"\n]*)[{_CURLY_QUOTES}"]', span.source.text[span.start :])
        fix = Edit(span.first(pair.end()), f'"{pair[1]}"') if pair else None
        message = f"a curly quote, {described}, cannot enclose a string"
        return Diagnostic("stray-character", message, span, help='type straight quotes: "', fix=fix)
    if character == ";":
        help = "start a new line, or join steps with ->"
        return Diagnostic("stray-character", "`;` does not separate steps", span, help=help, fix=Edit(span, "\n"))
    if "arrow" in name:
        message = f"a pasted arrow, {described}, cannot join steps"
        return Diagnostic("stray-character", message, span, help="type ->", fix=Edit(span, "->"))
    plain = _LOOK_ALIKES.get(character) or unicodedata.normalize("NFKC", character)
    message = f"{described} has no meaning here"
    if plain == character or not plain.isascii():
        return Diagnostic("stray-character", message, span, help="delete it", fix=Edit(span, ""))
    return Diagnostic("stray-character", message, span, help=f"type `{plain}`", fix=Edit(span, plain))


def unexpected_token(
    source: Source, found: Span | None, expected: Collection[str], before: list[Span], unclosed: list[Span]
) -> Diagnostic:
    """`found` is None at the end of the text. `before` holds the last few tokens, and `unclosed` the open brackets."""
    if unclosed and _never_closed(unclosed[-1], found):
        opener = unclosed[-1]
        related = (Label(found, f"`{_CLOSERS[opener.text]}` must come before this"),) if found else ()
        return Diagnostic("syntax", f"this `{opener.text}` is never closed", opener, related=related)
    if found is None:
        end = before[-1].after if before else source.whole
        return Diagnostic("syntax", f"expected {_described(expected, unclosed)}, but the text ends", end)
    habit = _unquoted_path(found) or _habit(found, expected, before, unclosed)
    shown = "the end of the line" if found.text == "\n" else f"`{found.text[:40]}`"
    return habit or Diagnostic("syntax", f"expected {_described(expected, unclosed)}, found {shown}", found)


def _unquoted_path(fault: Span) -> Diagnostic | None:
    line = fault.whole_line
    if not (match := _BARE_PATH.match(line.text)):
        return None
    path, written = Span(line.source, line.start + match.start(1), line.start + match.end(1)), quoted(match[1])
    return Diagnostic("syntax", "a path goes in quotes", path, help=f"write {written}", fix=Edit(path, written))


def _never_closed(opener: Span, found: Span | None) -> bool:
    if found is None:
        return True
    if opener.text == "{":
        return found.text in ("net", "data", "train", "block", "import") and found.column == 1
    closer = _CLOSERS[opener.text]
    rest = opener.source.text[opener.start :], opener.source.text[opener.start : opener.whole_line.end]
    return all(text.count(opener.text) > text.count(closer) for text in rest) and found.text not in (")", "]")


def _habit(found: Span, expected: Collection[str], before: list[Span], unclosed: list[Span]) -> Diagnostic | None:
    """The slips that people really make, most of them brought from other languages."""
    word, previous = found.text, before[-1].text if before else "\n"
    after_word = found.source.text[found.end :]
    is_name = word.isidentifier()
    if word in KEYWORDS and "NAME" in expected and previous in ("as", "let", "input", "output", "state", "net", "for"):
        return Diagnostic("reserved-name", f"`{word}` is a keyword, so it cannot be a name", found)
    if word == "//":
        return Diagnostic("syntax", "a comment starts with #", found, help="type #", fix=Edit(found, "#"))
    if is_name and "NET" in expected and previous in ("\n", "}"):
        hint = did_you_mean(found, nearest(word, TOP_LEVEL_WORDS), "steps go inside `net Name { ... }`")
        if after_word.lstrip().startswith("="):
            hint = {"help": f"a constant is `let {word} = ...`", "fix": Edit(found.before, "let ")}
        return Diagnostic("syntax", f"expected {listed(TOP_LEVEL_WORDS, 'or')}, found `{word}`", found, **hint)
    if word == ":" and "EQUAL" in expected and unclosed:
        return Diagnostic("syntax", "a value is given with `=`", found, help="type =", fix=Edit(found, " ="))
    if word == "[" and len(before) > 1 and before[-2].text in ("input", "state"):
        return Diagnostic("syntax", "a shape comes after `:`", found, help="add `:`", fix=Edit(before[-1].after, ":"))
    if word.startswith("x") and word[1:2].isdigit() and previous.isdigit():
        commas = word.replace("x", ", ")
        message = "commas separate the lengths of a shape"
        return Diagnostic("syntax", message, found, help=f"write {previous}{commas}", fix=Edit(found, commas))
    if word == "," and previous.isalnum() and _in_bare_parentheses(unclosed):
        return Diagnostic("syntax", "a list goes in square brackets", unclosed[-1], help="write [a, b]")
    if "ARROW" not in expected or not unclosed or unclosed[-1].text != "{":
        return None
    if word == "=" and after_word.startswith(">"):
        return Diagnostic("syntax", "steps are joined with ->", found.first(2), fix=Edit(found.first(2), "->"))
    if "PLUS" in expected:  # what came before is a value, not a step
        return None
    if keyword := "LPAR" in expected and nearest(previous, _STEP_WORDS):
        return Diagnostic("syntax", f"`{previous}` is not a keyword", before[-1], **did_you_mean(before[-1], keyword))
    if word == "=":
        return Diagnostic("syntax", "a step is not assigned with `=`", found, help=f"write `STEP as {previous}`")
    if is_name and word not in KEYWORDS:
        help = "put -> or a line break between them"
        return Diagnostic("syntax", "two steps run together", found, help=help, fix=Edit(found.before, "-> "))
    return None


def _in_bare_parentheses(unclosed: list[Span]) -> bool:
    if not unclosed or unclosed[-1].text != "(":
        return False
    return not unclosed[-1].source.text[: unclosed[-1].start].rstrip()[-1:].isalnum()


def _described(expected: Collection[str], unclosed: list[Span]) -> str:
    bracket = unclosed[-1].text if unclosed else ""
    if "NUMBER" in expected:
        return "a value"
    if "RESIDUAL" in expected:
        return "a step"
    if "NET" in expected and "PLUS" not in expected:
        return listed(TOP_LEVEL_WORDS, "or")
    if "PLUS" in expected:  # after a value, the parser's table cannot tell which of its followers fit here
        return {"(": "`,` or `)`", "[": "`,` or `]`"}.get(bracket, "the value to end")
    words = [f"`{text}`" for kind, text in _PUNCTUATION.items() if kind in expected]
    others = {"NAME": "a name", "STRING": "a string", "ARROW": "`->`", "NEWLINE": "the end of the line"}
    return listed(words + [text for kind, text in others.items() if kind in expected], "or") or "nothing more"
