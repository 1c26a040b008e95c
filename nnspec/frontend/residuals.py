"""Explains why the two branches of a residual differ, and works out a shortcut that fits."""

from __future__ import annotations

from collections.abc import Sequence

from nnspec.graph.nodes import LayerNode
from nnspec.ir.types import Shape
from nnspec.layers.shapes import extent, feature_count
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import Label, SpecError, error
from nnspec.syntax.source import Edit


def branches_differ(
    node: tree.Residual, start: LayerNode, body: Sequence[LayerNode], shortcut: Sequence[LayerNode]
) -> SpecError:
    """`body` and `shortcut` list each branch's steps, and end with the one whose value it yields."""
    target = body[-1].shape
    help, fix = None, None
    if projection := _projection(node, start.shape, body):
        written = f"{{ {projection} }}"
        help = f"make it  shortcut {written}" if node.shortcut else f"add  shortcut {written}"
        fix = Edit(node.shortcut.span, written) if node.shortcut else Edit(node.span.after, f" shortcut {written}")
    elif len(target) == len(start.shape):
        help = "with pad=same, a conv or pool changes the size by its stride alone"
    return error(
        "shape-mismatch",
        "the two branches of this residual differ",
        node.span.first(len("residual")),
        label=f"body gives {list(target)}, shortcut gives {list(shortcut[-1].shape)}",
        related=(*_changes(start, body), *_changes(start, shortcut)),
        help=help,
        fix=fix,
    )


def _changes(start: LayerNode, branch: Sequence[LayerNode]) -> list[Label]:
    """The steps that change the size, with their arithmetic; failing those, the last that changes the shape."""
    resized, reshaped = [], []
    for before, step in zip([start, *branch], branch):
        if sums := dict.fromkeys(window.arithmetic for window in step.windows if window.size != window.length):
            resized.append(Label(step.span, "; ".join(sums)))
        if step.shape != before.shape:
            reshaped.append(Label(step.span, f"{list(before.shape)} -> {list(step.shape)}"))
    return list(dict.fromkeys(resized))[:4] or reshaped[-1:]


def _projection(node: tree.Residual, given: Shape, body: Sequence[LayerNode]) -> str | None:
    """The one step from the residual's input to the body's shape, if there is one."""
    target = body[-1].shape
    if len(given) != len(target):
        return None
    features = _as_written(node, body, feature_count(target))
    if extent(given) == extent(target):
        return f"conv({features}, 1)" if len(given) == 3 else f"dense({features})"
    strides = [-(-before // after) for before, after in zip(extent(given), extent(target))]
    if tuple(-(-before // stride) for before, stride in zip(extent(given), strides)) != extent(target):
        return None
    stride = _as_written(node, body, strides[0], "stride") if len(set(strides)) == 1 else strides
    return f"conv({features}, 1, stride={stride})"


def _as_written(node: tree.Residual, body: Sequence[LayerNode], value: int, argument: str = "") -> str:
    """The body's own expression for an argument, by default its width, so that the shortcut fits any use of a block."""
    own_calls = [statement.form for statement in node.body.statements if isinstance(statement, tree.StepStmt)]
    for step in reversed(body):
        name = argument or step.traits.width
        if step.call in own_calls and name in step.written and step.arguments.get(name) == value:
            return step.written[name].value.span.text
    return str(value)
