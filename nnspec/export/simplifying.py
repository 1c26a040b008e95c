"""Rewrites the IR in operations that every format has, in the layouts that its own layers take."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from nnspec.export.operations import MatMul, Native, Softmax, has_batch, permuted, reshaped, take
from nnspec.ir.compositions import softmax
from nnspec.ir.program import Program, cycles, rewrite
from nnspec.ir.reductions import Einsum, Reduce, einsum
from nnspec.ir.scalar import equal
from nnspec.ir.sources import iota
from nnspec.ir.tensor import Cast, Map, Op, Tensor
from nnspec.ir.types import INT32
from nnspec.ir.views import Concat, Crop, Gather, Pad, Reshape, Transpose
from nnspec.ir.windows import Fold, Slide, Unfold

_LETTERS = "abcdefghijklmnopqrst"


def simplify(program: Program) -> Program:
    program = rewrite(rewrite(program, _as_softmax), _in_common_operations)
    looping = {node.origin.step for cycle in cycles(program.nodes) for node in cycle.nodes}
    return rewrite(program, functools.partial(_with_transposes_last, looping=looping))


def _as_softmax(node: Tensor) -> Tensor | None:
    """Finds the IR's softmax wherever it stands: as a step, in a formula, in attention."""
    if node.op != Map("mul") or node.args[0].op != Map("exp") or not node.args[0].args[0].args:
        return None
    x = node.args[0].args[0].args[0]
    return Tensor(Softmax(x.rank - 1), (x,), x.shape) if x.rank and _is_same(node, softmax(x)) else None


def _is_same(a: Tensor, b: Tensor) -> bool:
    return a is b or (a.op == b.op and a.shape == b.shape and all(map(_is_same, a.args, b.args)))


def _in_common_operations(node: Tensor) -> Tensor | None:
    match node.op, node.args:
        case Map("stop_gradient"), (x,):
            return x
        case Gather(), (rows, ids):
            return take(rows, ids, 0)
        case Unfold(slides), (x,):
            return _unfolded(x, slides)
        case Fold(slides), (windows,):
            return _folded(windows, slides, node.shape[1:])
        case Einsum() as op, (left, right):
            return _as_matmul(op, left, right)
    return None


def _cells(slide: Slide, positions: int) -> Tensor:
    """[positions, kernel]: the cell that each kernel offset of each window meets."""
    return iota(positions, 1, dtype=INT32) * slide.stride + iota(1, slide.kernel, dtype=INT32) * slide.dilation


def _unfolded(x: Tensor, slides: Sequence[Slide]) -> Tensor:
    for axis, slide in reversed(list(enumerate(slides, 1))):
        x = take(x, _cells(slide, slide.positions(x.shape[axis])), axis)
    end = 1 + 2 * len(slides)
    return permuted(x, (0, *range(1, end, 2), *range(2, end, 2), *range(end, x.rank)))


def _folded(windows: Tensor, slides: Sequence[Slide], lengths: Sequence[int]) -> Tensor:
    """Along each axis, a product with a table of which cell each kernel offset of each window adds to."""
    for axis, (slide, length) in enumerate(zip(slides, lengths), 1):
        cells = _cells(slide, windows.shape[axis])
        table = equal(reshaped(cells, (*cells.shape, 1)), iota(length, dtype=INT32))
        letters = _LETTERS[: windows.rank]
        position, offset = letters[axis], letters[1 + len(slides)]
        result = letters.replace(position, "z").replace(offset, "")
        windows = einsum(f"{letters},{position}{offset}z->{result}", windows, table)
    return windows


def _as_matmul(op: Einsum, left: Tensor, right: Tensor) -> Tensor | None:
    """Runtimes do a matrix product far faster than an einsum."""
    inner = "".join(letter for letter in op.left if letter not in op.result)
    stacked = "".join(letter for letter in op.result if letter in op.left and letter in op.right)
    rows = "".join(letter for letter in op.left if letter not in op.right)
    columns = "".join(letter for letter in op.right if letter not in op.left)
    if len(inner) != 1 or len(columns) != 1 or not rows or (stacked and len(rows) > 1):
        return None
    left = permuted(left, tuple(map(op.left.index, stacked + rows + inner)))
    right = permuted(right, tuple(map(op.right.index, stacked + inner + columns)))
    product = Tensor(MatMul(), (left, right), (*left.shape[:-1], right.features))
    return permuted(product, tuple(map((stacked + rows + columns).index, op.result)))


def _with_transposes_last(node: Tensor, looping: set[str]) -> Tensor | None:
    """Moves each transpose down the graph, until the opposite one cancels it. Steps with a scan keep their layout."""
    if isinstance(node.op, Transpose):
        return permuted(node.args[0], node.op.axes)
    if isinstance(node.op, Reshape):
        return reshaped(node.args[0], node.shape)
    moving = [arg for arg in node.args if has_batch(arg.shape) and not _is_thin(arg)]
    if not moving or node.origin.step in looping or not isinstance(first := moving[0].op, Transpose):
        return None
    op = _renumbered(node.op, first.axes)
    if op is None or any(arg.op != first or arg.rank != node.rank for arg in moving):
        return None
    back = tuple(map(first.axes.index, range(node.rank)))
    args = tuple(_aligned(arg, back) for arg in node.args)
    return permuted(Tensor(op, args, tuple(node.shape[axis] for axis in back)), first.axes)


def _is_thin(x: Tensor) -> bool:
    """One vector for each sample, which any layout stores alike."""
    return not isinstance(x.op, Transpose) and sum(length > 1 for length in x.shape[1:]) <= 1


def _renumbered(op: Op, axes: tuple[int, ...]) -> Op | None:
    """The same operation on what a transpose by `axes` was given, for operations that any layout suits."""
    match op:
        case Map() | Cast() | Native(elementwise=True):
            return op
        case Concat(axis) | Softmax(axis):
            return type(op)(axes[axis])
        case Reduce(kind, over):
            return Reduce(kind, tuple(sorted(axes[axis] for axis in over)))
        case Pad(margins, fill):
            return Pad(tuple(margin for _, margin in sorted(zip(axes, margins))), fill)
        case Crop(margins):
            return Crop(tuple(margin for _, margin in sorted(zip(axes, margins))))
    return None


def _aligned(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """An operand that broadcasts, in the others' layout."""
    if not x.rank:
        return x
    x = permuted(reshaped(x, (1,) * (len(axes) - x.rank) + x.shape), axes)
    if isinstance(x.op, Transpose):
        order = [axis for axis, length in zip(x.op.axes, x.shape) if length > 1]
        return reshaped(x.args[0], x.shape) if order == sorted(order) else x
    return x
