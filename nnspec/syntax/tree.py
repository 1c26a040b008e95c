"""The syntax tree. Every node knows its span, so tools can map it back to the text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import dataclass_transform

from nnspec.syntax.source import Span


@dataclass_transform(frozen_default=True, eq_default=False)
@dataclass(frozen=True, eq=False)
class SyntaxNode:
    """Each subclass is a frozen dataclass too, compared by identity."""

    span: Span

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False)(cls)


def walk(root: SyntaxNode) -> Iterator[SyntaxNode]:
    """The node and all below it, in the order written."""
    waiting: list[object] = [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, SyntaxNode):
            yield item
            waiting += reversed(vars(item).values())
        elif isinstance(item, tuple):
            waiting += reversed(item)


class Expression(SyntaxNode):
    pass


class LiteralExpr(Expression):
    value: bool | int | float | str


class Name(Expression):
    text: str


class ListOf(Expression):
    items: tuple[Expression, ...]


class IndexExpr(Expression):
    sequence: Expression
    position: Expression


class OperatorExpr(Expression):
    operator: str
    operands: tuple[Expression, ...]


class Argument(SyntaxNode):
    keyword: Name | None
    value: Expression


class CallExpr(Expression):
    """`name(arguments)`. As a step it may be a bare name, of a layer, a block or an earlier result."""

    name: Name
    arguments: tuple[Argument, ...]

    @property
    def bare(self) -> bool:
        return self.span == self.name.span


class Suite(SyntaxNode):
    """The statements between braces."""

    statements: tuple[Statement, ...]


class InputDecl(SyntaxNode):
    name: Name
    shape: Expression | None
    ids: Expression | None


class OutputDecl(SyntaxNode):
    name: Name


class StateDecl(SyntaxNode):
    name: Name
    shape: Expression


class Let(SyntaxNode):
    name: Name
    value: Expression


class Expect(SyntaxNode):
    claim: Expression


class Residual(SyntaxNode):
    body: Suite
    shortcut: Suite | None


class ScanStmt(SyntaxNode):
    call: CallExpr  # the word `scan` and its arguments
    body: Suite


class Repeat(SyntaxNode):
    count: Expression
    body: Suite


class For(SyntaxNode):
    names: tuple[Name, ...]
    items: Expression
    body: Suite


class If(SyntaxNode):
    condition: Expression
    then: Suite
    otherwise: Suite | None  # `else if` is a body of one step


Form = CallExpr | Residual | ScanStmt | Repeat | For | If


class StepStmt(SyntaxNode):
    form: Form
    label: Name | None = None
    after_arrow: bool = False


Statement = InputDecl | OutputDecl | StateDecl | Let | Expect | StepStmt


class Net(SyntaxNode):
    name: Name | None
    body: Suite


class BlockParameter(SyntaxNode):
    name: Name
    default: Expression | None


class BlockDef(SyntaxNode):
    name: Name
    parameters: tuple[BlockParameter, ...]
    body: Suite


class Import(SyntaxNode):
    path: LiteralExpr


class Setting(SyntaxNode):
    key: Name
    value: Expression


class Settings(SyntaxNode):
    section: Name  # `data` or `train`
    entries: tuple[Setting | Expect, ...]


class File(SyntaxNode):
    items: tuple[Net | Settings | BlockDef | Let | Import, ...]
