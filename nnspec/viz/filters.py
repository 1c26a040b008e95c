"""What the first layer has learned."""

import math
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from nnspec.graph.network import Network
from nnspec.viz.boxes import by_axes
from nnspec.viz.markup import Markup, tag
from nnspec.viz.pixels import image, photo, signed

_MOST_FILTERS, _MOST_COLUMNS, _LARGEST_CELL = 64, 128, 22
_SIGNS = "Blue is positive and orange negative."

Reader = Callable[[Iterable[str]], Mapping[str, np.ndarray]]


def first_layer(network: Network, read: Reader) -> list[Markup]:
    """Filters that look at an image are shown as images; other weights as one matrix."""
    held = next((held for held in network.parameters.values() if held.trained and len(held.shape) > 1), None)
    if held is None:
        return []
    weights, step = read([held.name])[held.name], network.steps[held.step]
    source = network.steps[step.inputs[0]]
    is_flattened = source.traits.rearranges and weights.shape[1:] == source.shape
    if is_flattened and len(shape := network.steps[source.inputs[0]].shape) == 3:
        weights = weights.reshape(-1, *shape)
    shown = weights[:_MOST_FILTERS]
    which = f"{held.name}, {by_axes(held.shape)}" + (f": the first {len(shown)}" if len(shown) < len(weights) else "")
    if shown.ndim < 4 or math.prod(shown.shape[2:]) == 1:
        matrix = shown.reshape(len(shown), -1)[:, :_MOST_COLUMNS]
        line, matrix = ("column", matrix.T) if len(matrix) > matrix.shape[1] else ("row", matrix)
        cell = min(_LARGEST_CELL, 1000 // matrix.shape[1], 330 // len(matrix))
        picture = image(signed(matrix), cell * matrix.shape[1], held.name)
        each = f"a {line} for each {'id' if step.traits.takes_ids else 'unit'}"
        return [tag("p", f"{which}, with {each}. {_SIGNS}"), tag("div", picture, class_="filters")]

    in_colour = shown.shape[1] == 3
    tiles = [photo(one, abs(one).max() * np.array([-1, 1])) if in_colour else signed(one[0]) for one in shown]
    legend = "In the input's colours; grey is zero." if in_colour else _SIGNS
    legend += " Only the first channel is shown." if shown.shape[1] not in (1, 3) else ""
    pictures = [image(tile, 90 if len(tiles) <= 16 else 56, f"filter {number}") for number, tile in enumerate(tiles)]
    return [tag("p", f"{which}. {legend}"), tag("div", pictures, class_="filters")]
