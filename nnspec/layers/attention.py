"""The layers of a transformer."""

import math

from nnspec.argument_types import Choice, Rate, Size
from nnspec.ir.compositions import linear, merge_features, softmax, split_features
from nnspec.ir.reductions import einsum
from nnspec.ir.scalar import where
from nnspec.ir.sources import iota
from nnspec.ir.tensor import Tensor
from nnspec.ir.views import narrow, split
from nnspec.layers import normalization
from nnspec.layers.parameters import Init, glorot, normal, zeros
from nnspec.layers.registry import layer
from nnspec.layers.scope import Scope, StepError
from nnspec.layers.shapes import SEQUENCE


@layer
def attention(
    x: Tensor,
    scope: Scope,
    heads: Size,
    causal: bool = False,
    bias: bool = True,
    dropout: Rate = 0.0,
    init: Init = None,
) -> Tensor:
    """Multi-head self-attention. With `causal`, each step sees only itself and earlier ones."""
    scope.require(x, "attention", SEQUENCE)
    _, length, width = x.shape
    if width % heads:
        fits = str(math.gcd(width, heads))
        message = f"{heads} heads do not divide {width} features"
        raise StepError("not-divisible", message, f"heads={fits} would", set_argument=("heads", fits))
    scope.reads = "earlier" if causal else "all"
    scope.explain(f"heads: {heads} of {width}/{heads} = {width // heads} features, with {length}*{length} scores each")

    def project(value: Tensor, prefix: str, units: int) -> Tensor:
        y = linear(value, scope.param(prefix + "weight", (units, width), init or glorot))
        return y + scope.param(prefix + "bias", (units,), zeros) if bias else y

    queries, keys, values = (split_features(part, heads) for part in split(project(x, "in_proj_", 3 * width), 3))
    scores = einsum("nthd,nshd->nhts", queries, keys) / math.sqrt(width // heads)
    if causal:
        scores = where(iota(1, length) > iota(length, 1), -math.inf, scores)
    shares = normalization.dropout(softmax(scores), scope, dropout)
    return project(merge_features(einsum("nhts,nshd->nthd", shares, values)), "out_proj.", width)


@layer
def position(x: Tensor, scope: Scope, init: Init = None) -> Tensor:
    """Adds a learned vector for each place in the sequence."""
    scope.require(x, "position", SEQUENCE)
    scope.reads = "same"
    table = scope.param("weight", scope.declared, init or Choice.of(normal, std=x.features**-0.5))
    return x + narrow(table, 0, 0, x.shape[1])
