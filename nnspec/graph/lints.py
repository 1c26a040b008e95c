"""Checks for networks whose shapes are valid but which are wrong."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Any

from nnspec.frontend.binding import slots_of, with_argument
from nnspec.frontend.builder import within_blocks
from nnspec.graph.network import Network
from nnspec.graph.nodes import LayerNode
from nnspec.layers.shapes import feature_count
from nnspec.layers.windows import axis_names
from nnspec.syntax.diagnostics import Diagnostic, Label
from nnspec.syntax.source import Edit

_NO_CHANGE = ("flatten", "reshape", "dropout")  # as far as these checks are concerned


def lint(network: Network, complete: bool, losses: Collection[str]) -> list[Diagnostic]:
    """`losses` are the results that the loss names."""
    found: dict[object, Diagnostic] = {}
    for step in network.steps.values():
        for check in (_softmax, _linear_twice, _dropped_cells):
            for diagnostic in check(step, network):
                found.setdefault((diagnostic.code, diagnostic.span), within_blocks(diagnostic, step.blocks))
    for step in _unused(network, losses) if complete else ():
        found.setdefault(("unused-result", step.span), within_blocks(_never_used(step), step.blocks))
    return list(found.values())


def _warning(code: str, message: str, step: LayerNode, **details: Any) -> Diagnostic:
    return Diagnostic(code, message, step.span, severity="warning", **details)


def _source(step: LayerNode, network: Network) -> list[LayerNode]:
    """The steps back to the nearest one that changes any value, which comes last."""
    path = [network.steps[step.inputs[0]]]
    while path[-1].kind in _NO_CHANGE and path[-1].inputs:
        path.append(network.steps[path[-1].inputs[0]])
    return path


def _softmax(step: LayerNode, network: Network) -> Iterator[Diagnostic]:
    if step.kind != "softmax":
        return
    source = _source(step, network)[-1]
    if step.shape and feature_count(step.shape) == 1:
        help = "for two classes, use one `sigmoid` unit, or softmax over two"
        message = "softmax over one unit always gives 1"
        yield Diagnostic("softmax-of-one", message, step.span, help=help, fix=Edit(step.span, "sigmoid"))
    elif source.kind == "softmax":
        related = (Label(source.span, "these are probabilities already"),)
        message = "a second softmax flattens the probabilities, so the network can never be sure"
        yield Diagnostic("softmax-twice", message, step.span, related=related, help="remove one of them")
    elif source.kind in ("relu", "sigmoid", "tanh", "step"):
        related = (Label(source.span, "this bounds the scores"),)
        message = f"softmax needs scores that can be any number, but {source.kind} comes before it"
        yield _warning("bounded-scores", message, step, related=related, help=f"remove the {source.kind}")


def _linear_twice(step: LayerNode, network: Network) -> Iterator[Diagnostic]:
    if step.kind not in ("dense", "conv"):
        return
    path = _source(step, network)
    source = path[-1]
    if source.kind not in ("dense", "conv") or any(network.readers[on.name] > 1 for on in path):
        return
    if not (step.arguments and source.arguments) or source.sequence != step.sequence:
        return
    if any(output.step == source.name for output in network.outputs):
        return
    if any(on.arguments.get("groups", 1) > 1 or isinstance(on.arguments.get("kernel"), tuple) for on in (source, step)):
        return  # a convolution that is factorised on purpose
    yield _warning(
        "linear-twice",
        "two linear layers with no activation between them can do no more than one",
        step,
        related=(Label(source.span, "this one is linear too"),) if source.span != step.span else (),
        help="put an activation such as `relu` between them",
        fix=Edit(step.span.before, "relu -> "),
    )


def _dropped_cells(step: LayerNode, network: Network) -> Iterator[Diagnostic]:
    if not isinstance(step.reads, tuple) or step.kind not in ("conv", "pool") or not step.call or not step.layer:
        return
    only_reader = network.readers[step.inputs[0]] == 1
    for axis, window in zip(axis_names(len(step.reads)), step.reads):
        kernel, stride = window.slide.span, window.slide.stride
        if kernel < stride and only_reader and window.size > 1:
            message = f"a stride of {stride} with a kernel of {kernel} skips {stride - kernel} in every {stride} cells"
            yield _warning("dropped-cells", message, step, help="make the kernel at least as large as the stride")
        elif kernel >= stride and window.unread:
            cells = "cell" if window.unread == 1 else f"{window.unread} cells"
            yield _warning(
                "dropped-cells",
                f"the last {cells} of the {axis} of {window.length} never reach{'es' * (window.unread == 1)} a window",
                step,
                label=window.arithmetic,
                help="pad=same keeps every cell",
                fix=with_argument(step.call, slots_of(step.layer.function), "pad", "same"),
            )


def _unused(network: Network, losses: Collection[str]) -> list[LayerNode]:
    """The ends of the branches that lead to no output and no loss."""
    used = {output.step for output in network.outputs} | {network.results.get(name) for name in losses}
    return [step for name, step in network.steps.items() if not network.readers[name] and name not in used]


def _never_used(step: LayerNode) -> Diagnostic:
    what = "the input" if step.kind == "input" else "the result of"
    help = "merge it with `add` or `concat`, mark it with `output`, or remove it"
    return _warning("unused-result", f"{what} `{step.name}` is never used", step, help=help)
