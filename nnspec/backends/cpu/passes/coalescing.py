"""Turns two loops into one wherever the outer one just carries on where the inner one ends."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import replace

from nnspec.backends.cpu.machine import Machine
from nnspec.loops.nest import Nest


def coalesce(nest: Nest, machine: Machine, keep: Collection[str] = ()) -> Nest:
    """Also sorts the axes as the result lies in memory. Those in `keep` stay as they are."""
    address = nest.stores[0].ref.address
    axes = dict(sorted(nest.axes.items(), key=lambda item: -(address.stride(item[0]) or float("inf"))))
    reduced = dict(nest.reduced)
    indices = set(nest.indices)
    fixed = {axis for axis, _ in nest.blocks}.union(keep)
    strides = {axis: [index.stride(axis) for index in indices] for axis in nest.extents}
    overlapping, gone = set(nest.overlapping), []
    for extents in (axes, reduced):
        for inner, outer in itertools.permutations(list(reversed(extents)), 2):
            if {inner, outer} - extents.keys() or {inner, outer} & fixed:
                continue
            # An axis that threads could divide is given up only to fill the vector lanes.
            if (inner in overlapping) != (outer in overlapping) and extents[inner] % machine.panel == 0:
                continue
            if strides[outer] == [stride * extents[inner] for stride in strides[inner]]:
                extents[inner] *= extents.pop(outer)
                overlapping |= {inner} if outer in overlapping else set()
                gone.append(outer)
    nest = nest.renamed(dict.fromkeys(gone)) if gone else nest
    return replace(nest, axes=axes, reduced=reduced, overlapping=frozenset(overlapping.difference(gone)))
