"""One node of a network's graph."""

from __future__ import annotations

import itertools
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from nnspec.argument_types import WeightsOf, spelled
from nnspec.ir.types import Shape
from nnspec.layers.registry import Layer
from nnspec.layers.scope import Reads
from nnspec.layers.traits import Traits
from nnspec.layers.windows import Window
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import Diagnostic, Label
from nnspec.syntax.source import Edit, Span

_MOST_BLOCKS_SHOWN = 4


@dataclass(frozen=True)
class Result:
    """The value of an earlier step, as an argument."""

    step: str
    name: str = field(default="", compare=False)  # of the block use that this step ends, if it was named by that


def map_results(value: Any, change: Callable[[Result], Any]) -> Any:
    """An argument with each result in it changed."""
    if isinstance(value, tuple):
        return tuple(map_results(item, change) for item in value)
    return change(value) if isinstance(value, Result) else value


@dataclass(frozen=True)
class BlockUse:
    name: str  # such as Basic3
    block: str
    span: Span


@dataclass(frozen=True)
class LayerNode:
    """An input, a use of a layer, or, with neither, a stand-in for a step that could not be read."""

    name: str
    span: Span
    layer: Layer | None = None
    is_input: bool = False
    inputs: tuple[str, ...] = ()  # the value that it takes comes first
    arguments: Mapping[str, Any] = field(default_factory=dict)  # every one, defaults included
    owner: str = ""  # the name that its weights are kept under
    blocks: tuple[BlockUse, ...] = ()  # outermost first
    sequence: str | None = None  # inside a scan: the step whose time steps it goes through
    call: tree.CallExpr | None = None
    # What building its IR showed:
    traits: Traits = field(default_factory=Traits)
    shape: Shape = ()  # as users see it; () if unknown
    ids: int | None = None
    parameters: tuple[str, ...] = ()  # all that it reads, its own or shared
    macs: int = 0
    reads: Reads = "same"
    fixes: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # see `Scope.fixes`
    working: tuple[str, ...] = ()
    description: str = ""

    @property
    def kind(self) -> str:
        """A word to show to users. To decide anything, use `traits`."""
        return self.layer.name if self.layer else "input" if self.is_input else "unknown"

    @property
    def windows(self) -> tuple[Window, ...]:
        return self.reads if isinstance(self.reads, tuple) else ()

    @property
    def ends_scan(self) -> bool:
        """All else in a scan must be positionwise."""
        return bool(self.sequence and self.layer and not self.traits.positionwise)

    @property
    def ties(self) -> list[str]:
        """The steps whose weights its arguments name."""
        slots = self.layer.slots if self.layer else ()
        names = (slot.name for slot in slots if WeightsOf in (slot.annotation, *typing.get_args(slot.annotation)))
        return list(filter(None, map(self.arguments.get, names)))

    @property
    def written(self) -> dict[str, tree.Argument]:
        """The arguments as they stand in the spec, by name."""
        if not (self.call and self.layer):
            return {}
        names = itertools.chain((slot.name for slot in self.layer.slots), itertools.repeat(""))
        return {given.keyword.text if given.keyword else name: given for given, name in zip(self.call.arguments, names)}

    def with_argument(self, name: str, text: str) -> Edit | None:
        """The edit that gives one argument a new value."""
        if given := self.written.get(name):
            return Edit(given.value.span, text)
        if self.call and self.call.arguments:
            return Edit(self.call.arguments[-1].span.after, f", {name}={text}")
        return Edit(self.call.span, f"{self.call.name.text}({name}={text})") if self.call else None

    def hint(self, code: str, wording: str, otherwise: str | None = None) -> dict[str, Any]:
        """A diagnostic's help and fix, from the layer's own `fixes`. `wording` has `{}` in place of the setting."""
        fix = self.fixes.get(code)
        if not fix or spelled(self.arguments.get(fix[0])) == fix[1]:
            return {"help": otherwise}
        return {"help": wording.format("=".join(fix)), "fix": self.with_argument(*fix)}

    def diagnostic(self, code: str, message: str, **details: Any) -> Diagnostic:
        return within_blocks(Diagnostic(code, message, self.span, **details), self.blocks)


def within_blocks(diagnostic: Diagnostic, blocks: Sequence[BlockUse]) -> Diagnostic:
    """The diagnostic, with the chain of block uses that led to it."""
    labels = [Label(use.span, f"in this use of {use.block}, named {use.name}") for use in reversed(blocks)]
    return replace(diagnostic, related=(*diagnostic.related, *labels[:_MOST_BLOCKS_SHOWN]))
