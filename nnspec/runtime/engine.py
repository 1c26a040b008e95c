"""A network on a back end: its weights, and the programs compiled for it so far."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from nnspec.backends.protocol import Backend, Executable
from nnspec.data.preprocessing import Preprocessing
from nnspec.graph.network import Network
from nnspec.ir.program import Program
from nnspec.ir.sources import Variable
from nnspec.ir.tensor import Tensor
from nnspec.ir.types import BFLOAT16, FLOAT32, DType
from nnspec.resources import require_memory
from nnspec.runtime.interrupts import interruptible
from nnspec.runtime.minibatch import Arrays, scaling_variables

log = logging.getLogger(__name__)

CHUNK_BYTES = 64 * 2**20
SMALLEST_CHUNK = 8
T = TypeVar("T")


class Engine:
    def __init__(self, network: Network, backend: Backend, weights: Arrays, seed: int) -> None:
        """Weights that are not given start at random."""
        require_copies(network, 2, "holding")  # a weight is copied as it enters compiled code
        self.network, self.backend = network, backend
        self.precision = FLOAT32
        self.has_slots = False  # whether an optimizer has left anything in its variables
        self._compiled: dict[Hashable, object] = {}
        self._constants: Arrays = {}
        for name, parameter in network.parameters.items():
            self.write({name: weights[name] if name in weights else parameter.initial(seed)})

    def use_precision(self, name: str) -> None:
        """For all that is compiled from here on. The weights are float32 either way."""
        if name == BFLOAT16 != self.precision and not self.backend.has_bfloat16:
            log.warning("this processor has no bfloat16 instructions, so the network runs in float32")
        self.precision = DType(name)

    def compile(self, program: Program) -> Executable:
        return self.backend.compile(replace(program, precision=self.precision))

    def once(self, key: Hashable, build: Callable[[], T]) -> T:
        key = key, self.precision
        if key not in self._compiled:
            with interruptible():
                self._compiled[key] = build()
        return cast(T, self._compiled[key])

    def read(self, names: Iterable[str]) -> Arrays:
        return {name: np.asarray(self.backend.read(name), np.float32, order="C") for name in names}

    def state(self) -> Arrays:
        return self.read(self.network.parameters)

    def write(self, values: Mapping[str, np.ndarray]) -> None:
        for name, value in values.items():
            self.backend.write(name, np.asarray(value, np.float32))

    def hold(self, constants: Mapping[str, np.ndarray]) -> None:
        """Writes variables that no program changes, unless they hold these values already."""
        for name, value in constants.items():
            if not np.array_equal(self._constants.get(name, ()), value):
                self.write({name: value})
                self._constants[name] = value

    def scale_pixels(self, preprocessing: Preprocessing) -> None:
        for name in pixel_inputs(preprocessing):
            coding = preprocessing.inputs[name]
            for variable, values in zip(scaling_variables(name), (coding.scale or 1, coding.shift or 0)):
                self.hold({variable: np.broadcast_to(values, coding.shape[0]).reshape(-1, 1, 1)})


def name_of(variable: Tensor) -> str:
    assert isinstance(variable.op, Variable)
    return variable.op.name


def require_copies(network: Network, copies: int, purpose: str) -> None:
    help = "use a smaller network or batch: `nnspec inspect` shows where the size is"
    require_memory(copies * 4 * network.params, f"{purpose} {network.params:,} weights", help)


def pixel_inputs(preprocessing: Preprocessing) -> tuple[str, ...]:
    """The inputs that come as uint8, for compiled code to scale."""
    return tuple(name for name, coding in preprocessing.inputs.items() if coding.dtype == "uint8")


def chunk_size(network: Network, most: int) -> int:
    """How many samples to take at a time when any number would do: `most`, or fewer if they are large."""
    sample_bytes = 4 * sum(math.prod(step.shape) for step in network.steps.values())
    while most > SMALLEST_CHUNK and most * sample_bytes > CHUNK_BYTES:
        most //= 2
    return most
