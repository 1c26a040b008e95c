"""The layers. Each is one function that composes IR primitives; `@layer` registers it, here or in users' code."""

from nnspec.argument_types import Size
from nnspec.layers import (  # noqa: F401 (importing them registers their layers)
    activations,
    attention,
    convolution,
    dense,
    formula,
    normalization,
    recurrent,
    shaping,
)
from nnspec.layers.parameters import Init, ones, zeros
from nnspec.layers.registry import LAYERS, activation, layer
from nnspec.layers.scope import Scope, StepError

__all__ = ["LAYERS", "Init", "Scope", "Size", "StepError", "activation", "layer", "ones", "zeros"]
