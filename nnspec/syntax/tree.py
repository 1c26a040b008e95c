"""The syntax tree. Every node knows its span, and a file keeps its comments, so tools can map it back to the text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nnspec.syntax.source import Span


@dataclass(frozen=True, eq=False)
class SyntaxNode:
    span: Span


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


@dataclass(frozen=True, eq=False)
class LiteralExpr(Expression):
    value: bool | int | float | str


@dataclass(frozen=True, eq=False)
class Name(Expression):
    text: str


@dataclass(frozen=True, eq=False)
class ListOf(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class IndexExpr(Expression):
    sequence: Expression
    position: Expression


@dataclass(frozen=True, eq=False)
class OperatorExpr(Expression):
    operator: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Argument(SyntaxNode):
    keyword: Name | None
    value: Expression


@dataclass(frozen=True, eq=False)
class CallExpr(Expression):
    """`name(arguments)`. As a step it may be a bare name, of a layer, a block or an earlier result."""

    name: Name
    arguments: tuple[Argument, ...]

    @property
    def bare(self) -> bool:
        return self.span == self.name.span


@dataclass(frozen=True, eq=False)
class Body(SyntaxNode):
    statements: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class InputDecl(SyntaxNode):
    name: Name
    shape: Expression | None
    ids: Expression | None


@dataclass(frozen=True, eq=False)
class OutputDecl(SyntaxNode):
    name: Name


@dataclass(frozen=True, eq=False)
class StateDecl(SyntaxNode):
    name: Name
    shape: Expression


@dataclass(frozen=True, eq=False)
class Let(SyntaxNode):
    name: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Expect(SyntaxNode):
    claim: Expression


@dataclass(frozen=True, eq=False)
class Residual(SyntaxNode):
    body: Body
    shortcut: Body | None


@dataclass(frozen=True, eq=False)
class ScanStmt(SyntaxNode):
    call: CallExpr  # the word `scan` and its arguments
    body: Body


@dataclass(frozen=True, eq=False)
class Repeat(SyntaxNode):
    count: Expression
    body: Body


@dataclass(frozen=True, eq=False)
class For(SyntaxNode):
    names: tuple[Name, ...]
    items: Expression
    body: Body


@dataclass(frozen=True, eq=False)
class If(SyntaxNode):
    condition: Expression
    then: Body
    otherwise: Body | None  # `else if` is a body of one step


Form = CallExpr | Residual | ScanStmt | Repeat | For | If


@dataclass(frozen=True, eq=False)
class StepStmt(SyntaxNode):
    form: Form
    label: Name | None = None
    after_arrow: bool = False


Statement = InputDecl | OutputDecl | StateDecl | Let | Expect | StepStmt


@dataclass(frozen=True, eq=False)
class Net(SyntaxNode):
    name: Name | None
    body: Body


@dataclass(frozen=True, eq=False)
class BlockParameter(SyntaxNode):
    name: Name
    default: Expression | None


@dataclass(frozen=True, eq=False)
class BlockDef(SyntaxNode):
    name: Name
    parameters: tuple[BlockParameter, ...]
    body: Body


@dataclass(frozen=True, eq=False)
class Import(SyntaxNode):
    path: LiteralExpr


@dataclass(frozen=True, eq=False)
class Setting(SyntaxNode):
    key: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Settings(SyntaxNode):
    section: Name  # `data` or `train`
    entries: tuple[Setting | Expect, ...]


@dataclass(frozen=True, eq=False)
class File(SyntaxNode):
    items: tuple[Net | Settings | BlockDef | Let | Import, ...]
    comments: tuple[Span, ...]
