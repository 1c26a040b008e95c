"""The table of layers, and the decorators that add to it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from nnspec.argument_types import Choice, OneOf
from nnspec.ir.tensor import Tensor

LayerFunction = Callable[..., Tensor]


@dataclass(frozen=True)
class Layer:
    name: str
    function: LayerFunction
    positionwise: bool = False  # mixes no samples, time steps or pixels, so it may stand in a scan
    linear: bool = False  # its result is unbounded, and linear in its input
    transparent: bool = False  # only moves, picks or averages values
    rectifier: bool = False  # an activation like relu, before which weights start as `he`
    takes_ids: bool = False


LAYERS: dict[str, Layer] = {}
ACTIVATIONS: dict[str, LayerFunction] = {}

Activation = Annotated[Choice, OneOf(ACTIVATIONS)]


def layer(function: LayerFunction | None = None, /, **traits: bool) -> Any:
    """Registers `function(x, scope, ...)` under its own name. `traits` are the flags of `Layer`."""
    if function is None:
        return functools.partial(layer, **traits)
    name = function.__name__.rstrip("_")
    if list(inspect.signature(function).parameters)[1:2] != ["scope"]:
        raise TypeError(f"the layer {name} must start with the parameters (x, scope)")
    if name in LAYERS and LAYERS[name].function.__module__.startswith("nnspec."):
        raise ValueError(f"{name} is a built-in layer; give yours another name")
    LAYERS[name] = Layer(name, function, **traits)
    return function


def activation(function: LayerFunction | None = None, /, **traits: bool) -> Any:
    """Registers a layer without weights that `map` and `recurrent` can use too."""
    if function is None:
        return functools.partial(activation, **traits)
    ACTIVATIONS[function.__name__] = layer(function, positionwise=True, **traits)
    return function
