"""The words that a spec may use, read from the signatures of the layers, losses and optimizers themselves."""

from __future__ import annotations

import inspect
import itertools
import typing
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from nnspec.argument_types import OneOf, Slot, slots_of
from nnspec.formulas.losses import LOSSES
from nnspec.frontend.binding import options_of, usage
from nnspec.frontend.definitions import block_slots
from nnspec.frontend.elaborator import reuse
from nnspec.frontend.files import load_files, open_from_disk
from nnspec.frontend.sections import keys_of
from nnspec.layers import LAYERS
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import SpecError, listed
from nnspec.syntax.parser import tokens
from nnspec.syntax.source import Source, Span

Kind = Literal["layer", "block", "keyword", "argument", "choice", "constant", "result"]

_DEFINED_AFTER: dict[str, Kind] = {"LET": "constant", "AS": "result", "INPUT": "result", "STATE": "result"}


@dataclass(frozen=True)
class Keyword:
    name: str
    kind: Kind
    detail: str = ""  # how it is written, or what it takes
    doc: str = ""
    slots: tuple[Slot, ...] = ()
    defined_at: Span | None = None
    takes_formula: bool = False


def keywords(*names: str) -> list[Keyword]:
    return [Keyword(name, "keyword") for name in names]


def layers() -> list[Keyword]:
    called = [layer for layer in LAYERS.values() if not layer.traits.ignores_input]  # a state is declared instead
    words = [_function(layer.name, layer.function, "layer", layer.traits.takes_formula) for layer in called]
    return [*words, _function("reuse", reuse, "layer")]


def _function(name: str, function: Callable[..., Any], kind: Kind, takes_formula: bool = False) -> Keyword:
    slots = slots_of(function)
    if takes_formula:  # the names in the formula are its other inputs
        slots = (Slot(slots[0].name),)
    return Keyword(name, kind, usage(name, slots), inspect.getdoc(function) or "", slots, takes_formula=takes_formula)


def keys(section: str) -> tuple[Slot, ...]:
    annotations = keys_of(section) | ({"loss": Annotated[Any, OneOf(LOSSES)]} if section == "train" else {})
    return tuple(Slot(key, annotation) for key, annotation in annotations.items())


def argument(slot: Slot) -> Keyword:
    options = [] if slot.annotation is Any else list(dict.fromkeys(options_of(slot.annotation)))
    return Keyword(slot.name, "argument", listed(options, "or").replace("`", ""))


def choices(annotation: Any) -> Iterator[Keyword]:
    """The bare words that fit an annotation."""
    origin, details = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is bool:
        yield from keywords("true", "false")
    elif origin is Literal:
        yield from (Keyword(word, "choice") for word in details if word.isidentifier())
    elif isinstance(annotation, OneOf):
        yield from (_function(name, function, "choice") for name, function in annotation.functions.items())
    else:
        yield from (word for detail in details for word in choices(detail))


def defined_in(source: Source) -> list[Keyword]:
    """The spec's own names and those that it imports. Each definition is parsed alone, so a line that is still being
    typed elsewhere does not hide it."""
    found = list(tokens(source.text))
    words: list[Keyword] = []
    for number, (keyword, name) in enumerate(itertools.pairwise(found)):
        span = Span(source, name.start_pos or 0, name.end_pos or 0)
        if keyword.type == "IMPORT":
            words += _imported(Source(source.name, f"import {name}"))
        elif keyword.type == "BLOCK" and name.type == "NAME":
            body = next((token.start_pos for token in found[number:] if token.type == "LBRACE"), span.end)
            words.append(_block(span, source.text[span.start : body]))
        elif (kind := _DEFINED_AFTER.get(keyword.type)) and name.type == "NAME":
            words.append(Keyword(str(name), kind, span.whole_line.text.strip(), defined_at=span))
    return words


def _block(name: Span, heading: str) -> Keyword:
    slots: tuple[Slot, ...] = ()
    for block in _definitions(Source(name.source.name, f"block {heading} {{}}")):
        slots = tuple(block_slots(block)) if isinstance(block, tree.BlockDef) else ()
    return Keyword(name.text, "block", usage(name.text, slots), _comment_above(name), slots, name)


def _imported(statement: Source) -> Iterator[Keyword]:
    for item in _definitions(statement):
        name = item.name.span
        if isinstance(item, tree.BlockDef):
            yield _block(name, name.to(item.body.span.before).text)
        else:
            yield Keyword(name.text, "constant", item.span.text, defined_at=name)


def _definitions(source: Source) -> list[tree.BlockDef | tree.Let]:
    with suppress(SpecError):
        return load_files(source, None, open_from_disk).definitions
    return []


def _comment_above(span: Span) -> str:
    lines, comment = span.source.text[: span.whole_line.start].split("\n")[:-1], []
    while lines and lines[-1].lstrip().startswith("#"):
        comment.append(lines.pop().strip("# \t"))
    return " ".join(reversed(comment))
