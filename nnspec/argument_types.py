"""Annotations for what a spec passes to a layer, a loss or an optimizer. The signature is the argument check."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

REQUIRED = inspect.Parameter.empty


@dataclass(frozen=True)
class Range:
    """From `low` up to, but not including, `high`."""

    low: float
    high: float
    words: str


Size = Annotated[int, Range(1, 2**40, "a whole number above 0")]
Count = Annotated[int, Range(0, 2**40, "a whole number, 0 or more")]
Rate = Annotated[float, Range(0, 1, "at least 0 and below 1")]
Share = Annotated[float, Range(0, math.nextafter(1, 2), "a number from 0 to 1")]
Positive = Annotated[float, Range(math.ulp(0), math.inf, "a number above 0")]
NonNegative = Annotated[float, Range(0, math.inf, "a number, 0 or more")]

Numbers = Annotated[Any, "numbers"]  # a number, or nested lists of them that form an array
Identifier = Annotated[str, "identifier"]  # a step's name, with or without quotes
WeightsOf = Annotated[str, "weights"]  # an earlier step, given as the name that its weights are kept under


@dataclass(frozen=True, eq=False)
class OneOf:
    """Marks a `Choice` among these functions, written `name` or `name(arguments)`."""

    functions: Mapping[str, Callable[..., Any]]


@dataclass(frozen=True)
class Needs:
    """Marks an argument of an optimizer, a schedule or a loss that has no effect while another one is zero."""

    other: str


@dataclass(frozen=True)
class Choice:
    """A function picked by name, with the user's arguments. Calling it supplies the others."""

    name: str
    arguments: Mapping[str, Any]
    function: Callable[..., Any] = field(compare=False, repr=False)

    @classmethod
    def of(cls, function: Callable[..., Any], **arguments: Any) -> Choice:
        return cls(function.__name__, {**(function.__kwdefaults__ or {}), **arguments}, function)

    def __call__(self, *leading: Any) -> Any:
        return self.function(*leading, **self.arguments)

    def unmet_needs(self) -> Iterator[tuple[str, str]]:
        """Each argument that is set in vain, and the one that it needs."""
        for slot in slots_of(self.function):
            for marker in getattr(slot.annotation, "__metadata__", ()):
                if isinstance(marker, Needs) and self.arguments[slot.name] and not self.arguments[marker.other]:
                    yield slot.name, marker.other

    def __str__(self) -> str:
        defaults = self.function.__kwdefaults__ or {}
        changed = [
            f"{name}={spelled(value)}"
            for name, value in self.arguments.items()
            if name == "lr" or value != defaults.get(name)
        ]
        return f"{self.name}({', '.join(changed)})" if changed else self.name


@dataclass(frozen=True)
class Slot:
    """One parameter of a layer, a block or a formula."""

    name: str
    annotation: Any = Any
    default: Any = REQUIRED
    variadic: bool = False


@functools.cache
def slots_of(function: Callable[..., Any]) -> tuple[Slot, ...]:
    """What users may pass: a layer's parameters after `scope`, and any other function's keyword-only ones."""
    parameters = list(inspect.signature(function).parameters.values())
    is_layer = len(parameters) > 1 and parameters[1].name == "scope"
    offered = parameters[2:] if is_layer else [p for p in parameters if p.kind is p.KEYWORD_ONLY]

    def annotation(parameter: inspect.Parameter) -> Any:
        written = Any if parameter.annotation is REQUIRED else parameter.annotation
        # Not get_type_hints, which would import all that the other parameters' annotations name.
        return eval(written, function.__globals__) if isinstance(written, str) else written

    return tuple(Slot(p.name, annotation(p), p.default, p.kind is p.VAR_POSITIONAL) for p in offered)


def spelled(value: Any) -> str:
    """A value as a spec would write it, with strings as bare words."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(spelled, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
