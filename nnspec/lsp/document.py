"""An open document, and the way between our spans and the protocol's positions."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types
from pygls.uris import from_fs_path, to_fs_path
from pygls.workspace import TextDocument

from nnspec.lsp.analysis import Analysis, analyze
from nnspec.syntax.diagnostics import Diagnostic, Label
from nnspec.syntax.source import Source, Span

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


class Document:
    def __init__(self, opened: TextDocument) -> None:
        self.uri = opened.uri
        self.source = Source.of(to_fs_path(opened.uri) or "untitled.nn", opened.source)
        self._codec = opened.position_codec
        self._line_end = "\r\n" if "\r\n" in opened.source else "\n"

    @property
    def analysis(self) -> Analysis:
        return analyze(self.source, Path(self.source.name).resolve())

    def span_at(self, position: types.Position) -> Span:
        lines = self.source.text.split("\n")  # pygls would also break them at a form feed, as no editor does
        found = self._codec.position_from_client_units([f"{line}\n" for line in lines], position)
        offset = sum(len(line) + 1 for line in lines[: found.line]) + min(found.character, len(lines[found.line]))
        return Span(self.source, offset, offset)

    def position(self, cursor: Span) -> types.Position:
        return types.Position(cursor.line - 1, self._codec.client_num_units(cursor.whole_line.to(cursor.before).text))

    def range(self, span: Span) -> types.Range:
        return types.Range(self.position(span), self.position(span.after))

    def location(self, span: Span) -> types.Location:
        uri = self.uri if span.source == self.source else from_fs_path(span.source.name)
        return types.Location(uri or self.uri, self.range(span))

    def edit(self, span: Span, text: str) -> types.TextEdit:
        return types.TextEdit(self.range(span), text.replace("\n", self._line_end))

    def diagnostic(self, found: Diagnostic) -> types.Diagnostic:
        """A fault in an imported file is shown at the use, or the import, that leads to it."""
        labels = [Label(found.span, found.label or found.message), *found.related]
        span = next((label.span for label in labels if label.span.source == self.source), self._first_import())
        where = "" if span == found.span else f"{Path(found.span.source.name).name}:{found.span.line}: "
        lines = [where + found.message, found.label, *found.notes, found.help and f"help: {found.help}"]
        others = [label for label in labels if label.span != span]
        related = [types.DiagnosticRelatedInformation(self.location(label.span), label.text) for label in others]
        text, severity = "\n".join(filter(None, lines)), _SEVERITIES[found.severity]
        return types.Diagnostic(
            self.range(span), text, severity, code=found.code, source="nnspec", related_information=related
        )

    def _first_import(self) -> Span:
        start = f"\n{self.source.text}".find("\nimport ")
        return Span(self.source, max(start, 0), max(start, 0)).whole_line
