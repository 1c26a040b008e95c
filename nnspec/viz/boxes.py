"""What a drawing shows of a network: boxes of one step or a few, the arrows between them, and their groups."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nnspec.argument_types import spelled
from nnspec.frontend.binding import REQUIRED, slots_of
from nnspec.graph.network import Network
from nnspec.graph.nodes import LayerNode
from nnspec.ir.tensor import Shape
from nnspec.layers.registry import ACTIVATIONS
from nnspec.viz.markup import TIMES, shortened

_FOLLOWERS = ("batchnorm", "layernorm", "dropout", "store")  # like activations, they join the box before them
_UNSAID = ("pad", "output_pad", "count_pad", "bias", "init", "weight", "eps", "momentum", "others", "state", "mode")
_LONGEST_LINE = 64


@dataclass(frozen=True)
class Group:
    """One use of a block, or a scan."""

    name: str
    kind: str


@dataclass(eq=False)
class Box:
    kind: str  # of its first step; or "output", or "block" for a whole group
    title: str
    shape: Shape
    groups: tuple[Group, ...] = ()  # outermost first
    sources: list[Box] = field(default_factory=list)
    steps: list[LayerNode] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    repeats: int = 1

    @property
    def heading(self) -> str:
        return shortened(self.title if self.repeats == 1 else f"{self.repeats} {TIMES} {self.title}", _LONGEST_LINE)

    @property
    def note(self) -> str:
        return shortened(" · ".join(self.notes), _LONGEST_LINE)


@dataclass(frozen=True)
class Arrow:
    source: Box
    target: Box
    shape: Shape
    main: bool = True  # it brings the current value, not a named one
    recurrent: bool = False  # it goes back to a state, for the next time step


def by_axes(shape: Shape) -> str:
    return TIMES.join(map(str, shape))


def diagram(network: Network, depth: int | None = None) -> tuple[list[Box], list[Arrow]]:
    """The boxes, each after its sources. Groups nested deeper than `depth` become one box."""
    outputs = {output.step for output in network.outputs}
    ends = outputs | {name for name, count in network.readers.items() if count > 1}
    box_of: dict[str, Box] = {}
    folded: dict[Group, Box] = {}
    for step, groups in _grouped(network):
        before = box_of.get(step.inputs[0]) if step.inputs else None
        if depth is not None and len(groups) > depth:
            group = groups[depth]
            box = folded.setdefault(group, Box("block", _local(group.name), (), groups[:depth], notes=kind_of(group)))
        elif before and before.groups == groups and _follows(step, before) and step.inputs[0] not in ends:
            box = before
            box.notes.append(_caption(step, network))
        else:
            box = Box(step.kind, _caption(step, network), (), groups, notes=_sharing(step))
        box.steps.append(step)
        box.shape, box_of[step.name] = step.shape, box

    _merge_repeats(box_of, ends)
    boxes, arrows = list(dict.fromkeys(box_of.values())), list(_arrows(network, box_of))
    for output in network.outputs:
        boxes.append(Box("output", output.name, output.shape))
        arrows.append(Arrow(box_of[output.step], boxes[-1], output.shape))
    for arrow in arrows:
        arrow.target.sources += [] if arrow.recurrent else [arrow.source]
    return boxes, arrows


def kind_of(group: Group) -> list[str]:
    """What a group is, unless its name says so."""
    return [] if _is_numbered(group.name, group.kind) else [group.kind]


def title_of(group: Group) -> str:
    return _local(group.name)


def _local(name: str) -> str:
    return name.rpartition(".")[2]


def _is_numbered(name: str, *kinds: str) -> bool:
    return any(re.fullmatch(rf"{re.escape(kind)}_?\d+", _local(name)) for kind in kinds)


def _grouped(network: Network) -> list[tuple[LayerNode, tuple[Group, ...]]]:
    """A scan's own step comes after its body, so this goes backwards."""
    found, scan = [], None
    for step in reversed(network.steps.values()):
        scan = step if step.kind == "scan" else scan if step.sequence else None
        groups: list[Group] = []
        for use in step.blocks:
            if use.span.text.startswith("reuse") and use.block in network.results:
                groups.append(Group(use.name, f"shares {_local(use.block)}"))
            elif not groups or groups[-1].name != use.name:
                groups.append(Group(use.name, use.block))
        if scan:
            groups.insert(len({use.name for use in scan.blocks}), Group(scan.name, "scan"))
        found.append((step, tuple(groups)))
    return found[::-1]


def _follows(step: LayerNode, before: Box) -> bool:
    is_small = step.kind in (*ACTIVATIONS, *_FOLLOWERS)
    return is_small and before.kind not in ("input", "state", "block") and len(before.notes) < 3


def _caption(step: LayerNode, network: Network) -> str:
    name = _local(step.name)
    if step.kind in ("input", "state"):
        return name if step.kind == "input" else f"state {name}"
    if step.kind in ("map", "store") and step.call:
        written = " ".join(step.call.arguments[0].value.span.text.split())
        caption = written if step.kind == "map" else f"store {written}"
    elif step.arguments.get("kernel") == "global":
        caption = f"global {step.arguments['mode']} pool"
    else:
        kind = f"{step.arguments['mode']} pool" if step.kind == "pool" else step.kind
        caption = f"{kind} {', '.join(_settings(step, network))}".strip()
    is_whole_group = any(use.name == step.name for use in step.blocks)
    return caption if is_whole_group or _is_numbered(name, step.kind, "residual") else f"{name}: {caption}"


def _settings(step: LayerNode, network: Network) -> Iterator[str]:
    """The arguments that must be given, then those that differ from their defaults."""
    for slot in slots_of(step.layer.function) if step.layer else ():
        value = step.arguments[slot.name]
        if slot.name in (*_UNSAID, "tie") or value == slot.default:
            continue
        if slot.name == "kernel" and isinstance(value, int) and len(network.steps[step.inputs[0]].shape) == 3:
            value = (value, value)
        written = by_axes(value) if isinstance(value, tuple) else spelled(value)
        yield written if slot.default is REQUIRED else slot.name if value is True else f"{slot.name} {written}"


def _sharing(step: LayerNode) -> list[str]:
    tie = step.arguments.get("tie")
    return [f"shares {_local(tie)}"] if tie else []


def _merge_repeats(box_of: dict[str, Box], ends: set[str]) -> None:
    """Inside a block, passes of a loop that give the same box one after another are drawn once."""
    for box in dict.fromkeys(box_of.values()):
        inputs = box.steps[0].inputs
        if not box.groups or len(inputs) != 1 or inputs[0] in ends or box.kind == "block":
            continue
        before = box_of[inputs[0]]
        looks = [(one.steps[0].span, one.title, one.notes, one.shape, one.groups) for one in (before, box)]
        if looks[0] == looks[1]:
            before.repeats += 1
            before.steps += box.steps
            box_of.update({step.name: before for step in box.steps})


def _arrows(network: Network, box_of: dict[str, Box]) -> Iterator[Arrow]:
    drawn = set()
    for step in network.steps.values():
        box = box_of[step.name]
        # A state starts at zero, and a scan yields its body's value: their other inputs only give the order.
        inputs = () if step.kind == "state" else step.inputs[:1] if step.kind == "scan" else step.inputs
        for name in inputs:
            if box_of[name] is not box and (name, box) not in drawn:
                drawn.add((name, box))
                is_main = step is box.steps[0] and name == inputs[0]
                yield Arrow(box_of[name], box, network.steps[name].shape, is_main)
        if step.kind == "store" and (state := box_of[step.arguments["state"].step]) is not box:
            yield Arrow(box, state, step.shape, recurrent=True)
