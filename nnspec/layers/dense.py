"""Layers that multiply by a matrix, or look up a row of one."""

from typing import Any

import numpy as np

from nnspec.argument_types import Choice, Numbers, Size, WeightsOf
from nnspec.ir.compositions import linear, one_hot
from nnspec.ir.tensor import Tensor
from nnspec.ir.types import Shape
from nnspec.ir.views import gather
from nnspec.layers.parameters import Init, Initializer, given, table, zeros
from nnspec.layers.registry import layer
from nnspec.layers.scope import Scope, StepError
from nnspec.layers.shapes import SEQUENCE, VECTOR

Bias = bool | Numbers


@layer(positionwise=True, linear=True, width="units")
def dense(
    x: Tensor,
    scope: Scope,
    units: Size,
    bias: Bias = True,
    init: Init = None,
    weight: Numbers | None = None,
    tie: WeightsOf | None = None,
) -> Tensor:
    """Fully connected: x @ weight.T + bias. A sequence is taken step by step."""
    scope.require(x, VECTOR, SEQUENCE, help="put `flatten` before it", put_first="flatten")
    if tie and (init or weight is not None):
        raise StepError("bad-argument", "a tied weight has its starting values already", argument="tie")
    shape = (units, x.features)
    return biased(linear(x, scope.param("weight", shape, starting_weight(shape, weight, init), owner=tie)), scope, bias)


def starting_weight(shape: Shape, weight: Any, init: Init) -> Initializer | None:
    if weight is not None and init:
        raise StepError("bad-argument", "give either `weight` or `init`, not both", argument="init")
    return init if weight is None else _literal("weight", shape, weight)


def biased(y: Tensor, scope: Scope, bias: Bias) -> Tensor:
    if bias is False:
        return y
    return y + scope.param("bias", (y.features,), zeros if bias is True else _literal("bias", (y.features,), bias))


def _literal(name: str, shape: Shape, values: Any) -> Initializer:
    if [n for n in np.shape(values) if n != 1] != [n for n in shape if n != 1]:
        found = f"has the shape {list(np.shape(values))}" if np.ndim(values) else "is one number"
        help = "a weight has a row for each unit or filter; axes of size 1 may be left out"
        message = f"this {name} must have the shape {list(shape)}"
        raise StepError("weight-shape", message, help if name == "weight" else None, label=f"it {found}", argument=name)
    return Choice.of(given, values=values)


@layer(takes_ids=True)
def embedding(ids: Tensor, scope: Scope, size: Size, init: Init = None) -> Tensor:
    """A learned vector for each id."""
    assert scope.ids
    scope.reads = "same"
    return gather(scope.param("weight", (scope.ids, size), init or table), ids)


@layer(takes_ids=True)
def onehot(ids: Tensor, scope: Scope) -> Tensor:
    """For each id, a vector with a 1 at that index and 0 elsewhere."""
    assert scope.ids
    scope.reads = "same"
    return one_hot(ids, scope.ids)
