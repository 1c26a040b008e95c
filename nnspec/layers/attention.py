"""The layers of a transformer."""

import itertools
import math

from nnspec.argument_types import Choice, Rate, Size
from nnspec.ir.compositions import linear, merge_features, softmax, split_features
from nnspec.ir.reductions import einsum
from nnspec.ir.scalar import where
from nnspec.ir.sources import iota
from nnspec.ir.tensor import Tensor, constant
from nnspec.ir.views import broadcast, concat, narrow, split
from nnspec.layers import normalization
from nnspec.layers.parameters import Init, glorot, normal, zeros
from nnspec.layers.registry import layer
from nnspec.layers.scope import Scope, StepError
from nnspec.layers.shapes import SEQUENCE

BLOCK, MOST_BLOCKS = 32, 4  # smaller or more blocks gain little, and take longer to compile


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
    scope.require(x, SEQUENCE)
    _, length, width = x.shape
    if width % heads:
        fits = str(math.gcd(width, heads))
        message = f"{heads} heads do not divide {width} features"
        raise StepError("not-divisible", message, f"heads={fits} would", set_argument=("heads", fits))
    scope.reads = "earlier" if causal else "all"
    scope.fixes["sees-answer"] = ("causal", "true")
    scope.explain(f"heads: {heads} of {width}/{heads} = {width // heads} features, with {length}*{length} scores each")

    def project(value: Tensor, prefix: str, units: int) -> Tensor:
        y = linear(value, scope.param(prefix + "weight", (units, width), init or glorot))
        return y + scope.param(prefix + "bias", (units,), zeros) if bias else y

    queries, keys, values = (split_features(part, heads) for part in split(project(x, "in_proj_", 3 * width), 3))
    whole = broadcast(constant(1), (x.shape[0], heads, length, length))
    kept = normalization.dropout(whole, scope, dropout)

    def attend(start: int, stop: int) -> Tensor:
        """Attention for the queries from `start` to `stop`, which see no key past `stop`."""
        count = stop - start
        scores = einsum("nthd,nshd->nhts", narrow(queries, 1, start, count), narrow(keys, 1, 0, stop))
        scores = scores / math.sqrt(width // heads)
        weights = softmax(where(iota(1, stop) > iota(count, 1) + start, -math.inf, scores) if causal else scores)
        if kept is not whole:
            weights = weights * narrow(narrow(kept, 2, start, count), 3, 0, stop)
        return einsum("nhts,nshd->nthd", weights, narrow(values, 1, 0, stop))

    edges = _block_edges(length) if causal and scope.training else [0, length]
    mixed = concat(list(itertools.starmap(attend, itertools.pairwise(edges))), 1)
    return project(merge_features(mixed), "out_proj.", width)


def _block_edges(length: int) -> list[int]:
    """Taking the steps in a few blocks skips most of the scores that a causal mask would throw away."""
    size = BLOCK * math.ceil(length / MOST_BLOCKS / BLOCK)
    return [0, *range(size, length - BLOCK // 2 + 1, size), length]


@layer(positional=True, stepwise=False)
def position(x: Tensor, scope: Scope, init: Init = None) -> Tensor:
    """Adds a learned vector for each position in the sequence."""
    scope.require(x, SEQUENCE)
    scope.reads = "same"
    table = scope.param("weight", scope.declared, init or Choice.of(normal, std=x.features**-0.5))
    return x + narrow(table, 0, 0, x.shape[1])
