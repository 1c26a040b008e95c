"""The scope that a statement is elaborated in, as loops are unrolled and blocks used."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from nnspec.frontend.naming import Naming, duplicate
from nnspec.frontend.values import Names
from nnspec.graph.nodes import BlockUse
from nnspec.syntax import limits, tree
from nnspec.syntax.source import Span


@dataclass
class OpenScan:
    sequence: str  # the step that it goes through
    states: dict[str, tree.StateDecl] = field(default_factory=dict)  # by step
    stores: dict[str, str] = field(default_factory=dict)  # for each state stored so far, the step that did it


@dataclass(frozen=True)
class Environment:
    names: Names
    naming: Naming
    definitions: dict[str, tree.Name] = field(default_factory=dict)  # where the innermost names were defined
    blocks: tuple[BlockUse, ...] = ()
    scan: OpenScan | None = None
    in_loop: bool = False
    unsure: bool = False  # under an `if` or a loop whose value is unknown
    depth: int = 0

    def define(self, name: tree.Name, value: Any) -> None:
        if name.text in self.definitions:
            raise duplicate(f"something named `{name.text}`", name, self.definitions[name.text])
        self.definitions[name.text] = name
        self.names[name.text] = value

    def inner(self, **changes: Any) -> Environment:
        """A nested scope."""
        return replace(self, **{"names": self.names.new_child(), "definitions": {}, **changes})

    def deeper(self, span: Span) -> Environment:
        if self.depth >= limits.NESTING:
            message = f"blocks and loops may nest at most {limits.NESTING} deep"
            raise limits.Exhausted(message, span, "a block that uses itself needs an `if` to end it")
        return replace(self, depth=self.depth + 1)
