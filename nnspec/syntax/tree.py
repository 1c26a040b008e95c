"""The syntax tree. Every node knows its span, and a file keeps its comments, so tools can map it back to the text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from nnspec.syntax.source import Span


@dataclass(frozen=True, eq=False)
class Node:
    span: Span


def walk(root: Node) -> Iterator[Node]:
    """The node and all below it, in the order written."""
    waiting: list[object] = [root]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Node):
            yield item
            waiting += reversed(vars(item).values())
        elif isinstance(item, tuple):
            waiting += reversed(item)


class Expression(Node):
    pass


@dataclass(frozen=True, eq=False)
class Constant(Expression):
    value: bool | int | float | str


@dataclass(frozen=True, eq=False)
class Name(Expression):
    text: str


@dataclass(frozen=True, eq=False)
class ListOf(Expression):
    items: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Index(Expression):
    sequence: Expression
    position: Expression


@dataclass(frozen=True, eq=False)
class Operation(Expression):
    operator: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Argument(Node):
    keyword: Name | None
    value: Expression


@dataclass(frozen=True, eq=False)
class Call(Expression):
    """`name(arguments)`. As a step it may be a bare name, of a layer, a block or an earlier result."""

    name: Name
    arguments: tuple[Argument, ...]

    @property
    def bare(self) -> bool:
        return self.span == self.name.span


@dataclass(frozen=True, eq=False)
class Body(Node):
    statements: tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Input(Node):
    name: Name
    shape: Expression | None
    ids: Expression | None


@dataclass(frozen=True, eq=False)
class Output(Node):
    name: Name


@dataclass(frozen=True, eq=False)
class State(Node):
    name: Name
    shape: Expression


@dataclass(frozen=True, eq=False)
class Let(Node):
    name: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Expect(Node):
    claim: Expression


@dataclass(frozen=True, eq=False)
class Residual(Node):
    body: Body
    shortcut: Body | None


@dataclass(frozen=True, eq=False)
class Scan(Node):
    call: Call  # the word `scan` and its arguments
    body: Body


@dataclass(frozen=True, eq=False)
class Repeat(Node):
    count: Expression
    body: Body


@dataclass(frozen=True, eq=False)
class For(Node):
    names: tuple[Name, ...]
    items: Expression
    body: Body


@dataclass(frozen=True, eq=False)
class If(Node):
    condition: Expression
    then: Body
    otherwise: Body | None  # `else if` is a body of one step


Form = Call | Residual | Scan | Repeat | For | If


@dataclass(frozen=True, eq=False)
class Step(Node):
    form: Form
    label: Name | None = None
    after_arrow: bool = False


Statement = Input | Output | State | Let | Expect | Step


@dataclass(frozen=True, eq=False)
class Net(Node):
    name: Name | None
    body: Body


@dataclass(frozen=True, eq=False)
class Parameter(Node):
    name: Name
    default: Expression | None


@dataclass(frozen=True, eq=False)
class Block(Node):
    name: Name
    parameters: tuple[Parameter, ...]
    body: Body


@dataclass(frozen=True, eq=False)
class Import(Node):
    path: Constant


@dataclass(frozen=True, eq=False)
class Setting(Node):
    key: Name
    value: Expression


@dataclass(frozen=True, eq=False)
class Settings(Node):
    section: Name  # `data` or `train`
    entries: tuple[Setting | Expect, ...]


@dataclass(frozen=True, eq=False)
class File(Node):
    items: tuple[Net | Settings | Block | Let | Import, ...]
    comments: tuple[Span, ...]
