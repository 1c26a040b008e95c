"""Targets with a class for each pixel: which value marks void pixels, and which values are no classes at all."""

from collections.abc import Sequence

import numpy as np

from nnspec.data.fields import Field, chunks, distinct_values, is_whole
from nnspec.data.parts import Part, RawTarget, listed
from nnspec.errors import NnspecError

VOID_MARKS = (255, 65535, -1, -100)  # as in Pascal VOC and Cityscapes, and PyTorch's ignore_index


def is_mask(raw: RawTarget) -> bool:
    has_two_axes = sum(size > 1 for size in raw.values.shape[1:]) == 2
    return has_two_axes and not raw.words and bool(is_whole(next(chunks(raw.values))).all())


def find_void(parts: Sequence[Part], name: str, units: int | None) -> int | None:
    """A usual mark that stands apart from two or more class ids. In 0 and 255, or 0, 128 and 255, it is a class.

    So it is for an output whose `units` are just enough for the ids from 0 on, and the mark.
    """
    values = np.unique(np.concatenate([distinct_values(part.targets[name].values, part.rows) for part in parts]))
    for mark in (mark for mark in VOID_MARKS if mark in values and len(values) > 2):
        ids = values[values != mark].astype(float)
        stands_apart = ids[0] >= 0 and (mark < 0 or mark - ids[-1] > 8 * np.diff(ids).min())
        if stands_apart and not (units == len(values) and ids[-1] == len(ids) - 1):
            return mark
    return None


def check_masks(part: Part, name: str, void: int | None) -> None:
    """Refuses masks with blurred edges, and black-and-white masks that were saved in two ways."""
    field = part.targets[name].values
    levels = distinct_values(field)
    if len(levels) > 4 and levels[-1] >= 250:
        counts, inside = _areas(field, levels)
        on_edges = 10 * inside < counts
        if on_edges.sum() >= max(3, len(levels) / 2) and 2 * counts[on_edges].sum() < counts.sum():
            greys = f"{on_edges.sum()} grey levels ({listed(levels[on_edges].tolist(), 4)})"
            help = "threshold the masks, and resize them only by nearest neighbour, so that each pixel is a class"
            raise NnspecError(f"{part.origin.name}: the masks have blurred edges, in {greys}", help)

    if void == 255:
        masks = (chunk.reshape(len(chunk), -1) for chunk in chunks(field))
        if not any(((some == void).any(1) & ((some > 0) & (some != void)).any(1)).any() for some in masks):
            message = f"{part.origin.name}: some masks hold only 0 and 255, and the others never 255, so it is not"
            help = "save all masks with the same ids; if 255 is a class of its own, give the output a unit for it"
            raise NnspecError(f"{message} clear whether 255 marks an object or void pixels", help)


def _areas(field: Field, levels: np.ndarray) -> np.ndarray:
    """For each level: how many pixels have it, and how many of those share it with the pixels above and to the left."""
    areas = np.zeros((2, len(levels)), int)
    for chunk in chunks(field):
        masks = np.searchsorted(levels, chunk).reshape(len(chunk), *(size for size in field.shape[1:] if size > 1))
        pixels = masks[:, 1:, 1:]
        inside = pixels[(pixels == masks[:, :-1, 1:]) & (pixels == masks[:, 1:, :-1])]
        areas += [np.bincount(some.ravel(), minlength=len(levels)) for some in (pixels, inside)]
    return areas
