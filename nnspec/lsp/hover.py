"""Explains the word under the pointer."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nnspec.argument_types import spelled
from nnspec.frontend.values import UNKNOWN
from nnspec.graph.summary import summarize
from nnspec.lsp.analysis import Analysis
from nnspec.lsp.context import Context
from nnspec.lsp.vocabulary import Keyword, argument, defined_in
from nnspec.syntax.source import Span

_MOST_USES = 8


def word_at(cursor: Span) -> Span:
    """The name that touches this position; an empty span if none does."""
    line = cursor.whole_line
    for found in re.finditer(r"\w+", line.text):
        if found.start() <= cursor.start - line.start <= found.end():
            return Span(cursor.source, line.start + found.start(), line.start + found.end())
    return cursor


def meaning(span: Span) -> Keyword | None:
    """A name before a single `=` is an argument's or a key's; the same name elsewhere is not."""
    context = Context(span.before)
    is_keyword = bool(re.match(r"\s*=(?!=)", span.source.text[span.end :]))
    words = [word for word in context.words() if is_keyword == (word.kind == "argument")]
    if context.is_code:
        words += sorted(defined_in(span.source), key=lambda word: word.defined_at != span)
    return next((word for word in words if word.name == span.text), None)


def explain(analysis: Analysis, span: Span) -> str:
    """Markdown; empty if there is nothing to say."""
    word = meaning(span)
    parts = list(_described(word, analysis)) if word else []
    if figures := list(_figures(analysis, span)):
        parts.append(_fenced("\n".join(figures), "text"))
    return "\n\n".join(parts)


def _described(word: Keyword, analysis: Analysis) -> Iterator[str]:
    if word.detail:
        yield f"`{word.name}`: {word.detail}" if word.kind == "argument" else _fenced(word.detail, "nnspec")
    if word.doc:
        yield _fenced(word.doc, "text") if word.defined_at else word.doc
    value = analysis.constants.get(word.name, UNKNOWN) if word.kind == "constant" else UNKNOWN
    if value is not UNKNOWN and not word.detail.endswith(spelled(value)):
        yield _fenced(f"= {spelled(value)}"[:200], "nnspec")
    if takes := [f"- `{given.name}`: {given.detail}" for given in map(argument, word.slots) if given.detail]:
        yield "\n".join(takes)


def _figures(analysis: Analysis, span: Span) -> Iterator[str]:
    """What each use of the step here takes and gives; and if there is only one, its working."""
    network = analysis.network
    uses = {name: steps for name, steps in analysis.uses.get(span.start, {}).items() if steps[-1].shape}
    if network is None or not uses:
        return
    for name, steps in list(uses.items())[:_MOST_USES]:
        own = {step.name for step in steps}
        params = sum(weight.size for weight in network.parameters.values() if weight.step in own and weight.trained)
        given = f"{list(network.steps[steps[0].inputs[0]].shape)} -> " if steps[0].inputs else ""
        yield f"{name}: {given}{list(steps[-1].shape)}" + f", {params:,} parameters" * bool(params)
    if len(uses) > _MOST_USES:
        yield f"and {len(uses) - _MOST_USES} more"
    if len(uses) == 1 and all(step.shape for step in network.steps.values()):
        yield from (line for step in summarize(network) if step.name in uses for line in step.working)


def _fenced(code: str, language: str) -> str:
    """The fence is longer than any in the text, which therefore stays text."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", code)), default=0))
    return f"{fence}{language}\n{code}\n{fence}"
