"""Layers that rearrange values, or merge branches."""

import functools
import math
import operator
from typing import Annotated

from nnspec.argument_types import Range
from nnspec.ir import views
from nnspec.ir.tensor import Tensor
from nnspec.layers.registry import layer
from nnspec.layers.scope import Scope, StepError
from nnspec.layers.shapes import as_shown, features_last, with_time

Length = Annotated[int, Range(-1, 2**40, "a size, or -1 for whatever is left")]


@layer(transparent=True, rearranges=True, collapses=True)
def flatten(x: Tensor, scope: Scope) -> Tensor:
    """A vector of all the values, row-major over the shape as shown."""
    size = math.prod(x.shape[1:])
    scope.explain(f"features: {_product(scope.shown(x))}")
    return views.reshape(as_shown(x), (x.shape[0], size))


@layer(transparent=True, rearranges=True)
def reshape(x: Tensor, scope: Scope, shape: tuple[Length, ...]) -> Tensor:
    """The same values in another shape, row-major. One length may be -1, for whatever is left."""
    if not 1 <= len(shape) <= 3 or 0 in shape or shape.count(-1) > 1:
        message = "a shape is [features], [steps, features] or [channels, height, width], with at most one -1"
        raise StepError("bad-argument", message, argument="shape")
    size = math.prod(x.shape[1:])
    filled = [max(1, size // abs(math.prod(shape))) if length == -1 else length for length in shape]
    if math.prod(filled) != size:
        label = f"it is given {_product(scope.shown(x))} values, and {list(shape)} holds {_product(filled)}"
        raise StepError("shape-mismatch", f"{scope.shown(x)} cannot be reshaped to {list(shape)}", label=label)
    return features_last(views.reshape(as_shown(x), (x.shape[0], *with_time(tuple(filled)))))


@layer(positionwise=True, linear=True)
def add(x: Tensor, scope: Scope, *others: Tensor) -> Tensor:
    """The sum of the current value and named results of the same shape."""
    for other in others:
        if other.shape != x.shape:
            help = "`concat` joins values that differ only in their features" if _same_extent(x, other) else None
            raise StepError("shape-mismatch", f"cannot add {scope.shown(other)} to {scope.shown(x)}", help)
    return functools.reduce(operator.add, others, x)


@layer(positionwise=True, transparent=True)
def concat(x: Tensor, scope: Scope, *others: Tensor) -> Tensor:
    """The current value's features, then those of the named results."""
    for other in others:
        if not _same_extent(x, other):
            message = f"cannot concat {scope.shown(x)} and {scope.shown(other)}: only their features may differ"
            raise StepError("shape-mismatch", message)
    counts = [part.features for part in (x, *others)]
    scope.explain(f"features: {' + '.join(map(str, counts))} = {sum(counts)}")
    return views.concat([x, *others])


def _same_extent(a: Tensor, b: Tensor) -> bool:
    return a.shape[:-1] == b.shape[:-1]


def _product(lengths: list[int]) -> str:
    return "*".join(map(str, lengths)) + (f" = {math.prod(lengths)}" if len(lengths) > 1 else "")
