"""Turns Lark's parse tree into ours: one method for each rule of the grammar."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from lark import Token, Tree

from nnspec.syntax import limits, tree
from nnspec.syntax.source import Source, Span

_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_NESTING_RULES = {"body", "if", "binary", "unary", "call", "list", "index", "parenthesized"}


def quoted(text: str) -> str:
    """The string literal that reads as `text`."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("\t", "\\t") + '"'


class TreeBuilder:
    def __init__(self, source: Source) -> None:
        self._source = source

    def build(self, parsed: Any, depth: int = 0) -> Any:
        if isinstance(parsed, Token):
            return tree.Name(Span(self._source, parsed.start_pos or 0, parsed.end_pos or 0), str(parsed))
        if not isinstance(parsed, Tree):
            return None
        meta = parsed.meta
        span = self._source.whole if meta.empty else Span(self._source, meta.start_pos, meta.end_pos)
        rule = str(parsed.data).rstrip("_")
        if depth > limits.NESTING:
            raise limits.exceeded(f"this is nested more than {limits.NESTING} deep", span, "split it up with `let`")
        children = [self.build(child, depth + (rule in _NESTING_RULES)) for child in parsed.children]
        return (_PLAIN.get(rule) or getattr(self, "_" + rule))(span, *children)

    def _start(self, span: Span, *items: Any) -> tuple[Any, ...]:
        return tuple(item for item in items if not isinstance(item, tree.Name))

    def _block(self, span: Span, name: tree.Name, parameters: Any, body: tree.Suite) -> tree.BlockDef:
        return tree.BlockDef(span, name, parameters or (), body)

    def _parameters(self, span: Span, *parameters: tree.BlockParameter) -> tuple[tree.BlockParameter, ...]:
        return parameters

    def _import(self, span: Span, path: tree.Name) -> tree.Import:
        return tree.Import(span, self._string(path.span, path))

    def _settings(self, span: Span, section: tree.Name, *entries: Any) -> tree.Settings:
        return tree.Settings(span, section, self._start(span, *entries))

    def _body(self, span: Span, *children: Any) -> tree.Suite:
        statements, after_arrow = [], False
        for child in children:
            if isinstance(child, tree.Name):
                after_arrow = child.text == "->"
            else:
                is_step = isinstance(child, tree.StepStmt)
                statements.append(replace(child, after_arrow=after_arrow) if is_step else child)
        return tree.Suite(span, tuple(statements))

    def _arguments(self, span: Span, *arguments: tree.Argument) -> tuple[Span, tuple[tree.Argument, ...]]:
        return span, arguments

    def _call(self, span: Span, name: tree.Name, arguments: Any) -> tree.CallExpr:
        last, given = arguments or (name.span, ())
        return tree.CallExpr(name.span.to(last), name, given)

    _use = _call

    def _scan(self, span: Span, arguments: Any, body: tree.Suite) -> tree.ScanStmt:
        return tree.ScanStmt(span, self._call(span, tree.Name(span.first(len("scan")), "scan"), arguments), body)

    def _for(self, span: Span, *children: Any) -> tree.For:
        return tree.For(span, children[:-2], *children[-2:])

    def _if(self, span: Span, condition: tree.Expression, then: tree.Suite, otherwise: Any) -> tree.If:
        if isinstance(otherwise, tree.If):
            otherwise = tree.Suite(otherwise.span, (tree.StepStmt(otherwise.span, otherwise),))
        return tree.If(span, condition, then, otherwise)

    def _binary(self, span: Span, left: Any, operator: tree.Name, right: Any) -> tree.OperatorExpr:
        return tree.OperatorExpr(span, operator.text, (left, right))

    def _unary(self, span: Span, operator: tree.Name, operand: Any) -> tree.OperatorExpr:
        return tree.OperatorExpr(span, operator.text, (operand,))

    def _number(self, span: Span, token: tree.Name) -> tree.LiteralExpr:
        value = float(token.text)
        whole = token.text.replace("_", "").isdigit()
        if not math.isfinite(value) or (whole and (value > limits.LARGEST_NUMBER or len(token.text) > 100)):
            raise limits.exceeded("this number is too large", span)
        return tree.LiteralExpr(span, int(token.text) if whole else value)

    def _string(self, span: Span, token: tree.Name) -> tree.LiteralExpr:
        text = re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[0]), token.text[1:-1])
        return tree.LiteralExpr(span, text)

    def _truth(self, span: Span, token: tree.Name) -> tree.LiteralExpr:
        return tree.LiteralExpr(span, token.text == "true")

    def _list(self, span: Span, *items: tree.Expression) -> tree.ListOf:
        return tree.ListOf(span, items)

    def _name(self, span: Span, inner: tree.Expression) -> tree.Expression:
        return inner

    _parenthesized = _name


# Rules whose children are the node's fields as they stand.
_PLAIN: dict[str, Any] = {
    **{"net": tree.Net, "parameter": tree.BlockParameter, "let": tree.Let, "setting": tree.Setting},
    **{"input": tree.InputDecl, "output": tree.OutputDecl, "state": tree.StateDecl, "expect": tree.Expect},
    **{"step": tree.StepStmt, "residual": tree.Residual, "repeat": tree.Repeat},
    **{"argument": tree.Argument, "index": tree.IndexExpr},
}
