"""Rewrites of the tensor graph that give the same result for less work. Gradients are taken afterwards."""

from __future__ import annotations

import math

from nnspec.ir.program import Program, rewrite
from nnspec.ir.reductions import Einsum, Reduce, einsum
from nnspec.ir.tensor import Map, Tensor
from nnspec.ir.views import Gather, Pad, gather
from nnspec.ir.windows import Unfold


def simplify(program: Program) -> Program:
    return rewrite(program, lambda node: _pool_first(node) or _multiply_before_lookup(node))


def _pool_first(node: Tensor) -> Tensor | None:
    """A bias and relu keep order, so they can wait until after a max pool, where there are fewer cells."""
    if not (isinstance(node.op, Reduce) and node.op.kind == "max" and isinstance(window := node.args[0].op, Unfold)):
        return None
    chain = [node, node.args[0]]
    if isinstance(padded := chain[-1].args[0].op, Pad) and padded.fill == -math.inf:
        chain.append(chain[-1].args[0])
    (source,) = chain[-1].args
    keeps_features = len(window.slides) < source.rank - 1 and node.rank - 1 not in node.op.axes
    is_bias = source.op == Map("add") and [arg.shape for arg in source.args] == [source.shape, (source.features,)]
    if source.op != Map("relu") and not (is_bias and keeps_features):
        return None
    pooled, *bias = source.args
    for link in reversed(chain):
        pooled = Tensor(link.op, (pooled,), link.shape)
    return Tensor(source.op, (_pool_first(pooled) or pooled, *bias), node.shape)


def _multiply_before_lookup(node: Tensor) -> Tensor | None:
    """With fewer symbols than lookups, a dense layer is cheaper on an embedding's table than on its results."""
    if not isinstance(node.op, Einsum) or not isinstance(node.args[0].op, Gather) or node.args[1].batched:
        return None
    looked_up, weight = node.args
    table, ids = looked_up.args
    outer = node.op.left[: ids.rank]
    if not node.op.result.startswith(outer) or set(outer) & set(node.op.right) or 2 * table.shape[0] > ids.size:
        return None
    formula = f"V{node.op.left[ids.rank :]},{node.op.right}->V{node.op.result[ids.rank :]}"
    return gather(einsum(formula, table, weight), ids)
