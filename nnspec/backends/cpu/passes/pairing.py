"""Lays a bfloat16 product's operands out in pairs, since the instruction takes two terms of a sum in each lane.

A pair is 32 bits wide. So afterwards the product is tiled, packed and scheduled as a float32 one of half the depth.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.backends.cpu.passes.layout import Layout, Layouts
from nnspec.backends.cpu.passes.mixed_precision import cells_met, pairable_axes
from nnspec.backends.cpu.passes.packing import copying, with_copies
from nnspec.ir.types import BFLOAT16, PAIR
from nnspec.loops.expr import Expr, Ref, Rewriter
from nnspec.loops.index import BATCH, Digit, Index, term
from nnspec.loops.nest import Buffer, Nest, Store, Unit, unchanging


def pair(units: list[Unit], layouts: Layouts, machine: Machine) -> list[Unit]:
    """Adds the new buffers to `layouts`."""
    constant = unchanging(units)

    def copied_cells(nest: Nest, axis: str, in_scan: bool) -> float:
        copied = [ref for ref in nest.operands if ref.buffer not in constant]
        copied = [ref for ref in copied if ref.buffer.dtype is not BFLOAT16 or not _in_place(ref, axis)]
        if any(in_scan and ref.buffer.batched for ref in copied):
            return float("inf")
        return sum(
            min(cells_met(ref, nest), ref.buffer.size) + 1 if axis == BATCH else cells_met(ref, nest) for ref in copied
        )

    def paired(nest: Nest, in_scan: bool) -> tuple[list[Nest], Nest]:
        axes = pairable_axes(nest, machine) if nest.precision is BFLOAT16 else []
        axes = [axis for axis in reversed(axes) if copied_cells(nest, axis, in_scan) < float("inf")]
        if not axes:
            return [], nest
        axis = min(axes, key=lambda axis: copied_cells(nest, axis, in_scan))
        return _along_batch(nest, layouts, machine) if axis == BATCH else _along(axis, nest, layouts, machine)

    return with_copies(units, paired)


def every_other(nest: Nest, axis: str) -> Nest:
    """The nest at the even points of an axis."""

    def doubled(atom: Hashable, factor: int) -> tuple[Hashable, int]:
        if isinstance(atom, Digit) and atom.axis == axis:
            return axis if atom.block == 2 else atom._replace(block=atom.block // 2), factor * (2 - atom.high)
        return atom, factor * 2 if atom == axis else factor

    def halved(extents: dict[str, int]) -> dict[str, int]:
        return {name: extent // 2 if name == axis else extent for name, extent in extents.items()}

    rewriter = Rewriter(index=lambda index: Index(frozenset(doubled(*item) for item in index.terms), index.offset))
    return replace(nest.rewritten(rewriter), axes=halved(nest.axes), reduced=halved(nest.reduced), by_pairs=False)


def _in_place(ref: Ref, axis: str) -> bool:
    """Whether each pair lies together, at an even address."""
    others = (factor for atom, factor in ref.address.terms if atom != axis and getattr(atom, "axis", None) != axis)
    return axis != BATCH and ref.address.stride(axis) == 1 and not any(n % 2 for n in (*others, ref.address.offset))


def _pair_of(ref: Ref, distance: int) -> Expr:
    return Expr("pair", tuple(Expr("load", data=Ref(ref.buffer, (ref.address + k,))) for k in (0, distance)))


def _innermost(ref: Ref, nest: Nest) -> str:
    return min(sorted(ref.axes & nest.extents.keys()), key=ref.address.stride)


def _along(axis: str, nest: Nest, layouts: Layouts, machine: Machine) -> tuple[list[Nest], Nest]:
    halved, copies, loads = every_other(nest, axis), [], {}
    for whole, ref in zip(nest.operands, halved.operands):
        if _in_place(whole, axis):
            address = Index(frozenset((atom, n // 2) for atom, n in ref.address.terms), ref.address.offset // 2)
            loads[ref] = Expr("load", data=Ref(ref.buffer, (address,), paired=True))
        else:
            value = _pair_of(ref, whole.address.stride(axis))
            copies.append(copying(value, halved, _innermost(ref, halved), layouts, machine))
            loads[ref] = Expr("load", data=copies[-1].stores[0].ref)
    return copies, halved.rewritten(Rewriter(loads=loads))


def _along_batch(nest: Nest, layouts: Layouts, machine: Machine) -> tuple[list[Nest], Nest]:
    """Two samples are woven together cell by cell, halo and all, so a window moves over them as it did over one.

    The nests keep the whole batch as their extent until it has been tiled; see `Nest.by_pairs`.
    """
    copies, loads, batch = [], {}, nest.reduced[BATCH]
    for ref in dict.fromkeys(nest.operands):
        size, first = ref.address.stride(BATCH), term(BATCH)
        buffer = Buffer(f"{ref.buffer.name}_paired", (batch // 2, size), batched=True, dtype=PAIR)
        layouts[buffer] = Layout(buffer.shape, (size, 1), buffer.size, padded_row=layouts[ref.buffer].padded_row)
        start = first // 2 * size
        store = Store(Ref(buffer, (start + term("a1"),)), _pair_of(Ref(ref.buffer, (first * size + term("a1"),)), size))
        copies.append(
            Nest({BATCH: batch, "a1": size}, (store,), section=nest.section, origin=nest.origin, by_pairs=True)
        )
        loads[ref] = Expr("load", data=Ref(buffer, (start + ref.address.renamed({BATCH: None}),)))
    return copies, replace(nest.rewritten(Rewriter(loads=loads)), by_pairs=True)
