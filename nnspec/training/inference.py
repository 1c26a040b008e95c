"""Runs the network in inference mode, on any number of samples, in chunks."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from nnspec.errors import NnspecError
from nnspec.graph.network import Trace
from nnspec.ir.stage import Stage
from nnspec.ir.tensor import Tensor
from nnspec.training.engine import Engine, chunk_size
from nnspec.training.minibatch import Arrays, Minibatch, lanes

LARGEST_CHUNK = 64
FEW = 8
CHUNKS_PER_CALL_MACS = 4e9  # about a tenth of a second, so that Ctrl-C is seen to
Select = Callable[[Trace, Minibatch], dict[str, Tensor]]


class Inference:
    """Gives the tensors that `select` picks, each with a value per sample."""

    def __init__(self, engine: Engine, pixels: tuple[str, ...], select: Select) -> None:
        self._engine, self._pixels, self._select = engine, pixels, select
        self._chunk = chunk_size(engine.network, LARGEST_CHUNK)
        self._chunks_per_call = max(1, int(CHUNKS_PER_CALL_MACS / (self._chunk * (engine.network.macs + 1000))))
        self._programs: dict[int, tuple[Any, int]] = {}
        self._first_rows: dict[int, np.ndarray] = {}

    def program(self, count: int) -> tuple[Any, int]:
        """The program that suits this many samples, and its capacity."""
        samples = 1 if count <= 1 else FEW if count <= 2 * FEW else self._chunk
        if samples not in self._programs:
            capacity = self._engine.backend.capacity(samples)
            batch = Minibatch(self._engine.network, capacity, self._pixels)
            stage = Stage(self._select(self._engine.network.trace(batch.inputs), batch))
            self._programs[samples] = self._engine.backend.compile(stage), capacity
        return self._programs[samples]

    def first(self, tables: Arrays, count: int) -> Arrays:
        """The results for the tables' first `count` rows, with the least Python that will do for a small batch."""
        program, capacity = self.program(count)
        if not count:
            some = self.first(
                {name: np.zeros((1, *values.shape[1:]), values.dtype) for name, values in tables.items()}, 1
            )
            return {name: values[:0] for name, values in some.items()}
        if count > capacity:
            return self(tables, np.arange(count))
        if count not in self._first_rows or self._first_rows[count].shape[1] != capacity:
            self._first_rows[count] = lanes(np.arange(count)[None], capacity)
        tables["rows"] = self._first_rows[count]
        return {name: values[0, :count] for name, values in program(tables).items()}

    def __call__(self, tables: Arrays, rows: np.ndarray) -> Arrays:
        return joined(list(self.pieces(tables, rows, len(rows))))

    def pieces(self, tables: Arrays, rows: np.ndarray, among: int) -> Iterator[Arrays]:
        """The results for these rows, some at a time. They are part of `among` samples, which picks the program."""
        program, capacity = self.program(among)
        most = capacity * self._chunks_per_call
        for start in range(0, len(rows), most):
            some = rows[start : start + most]
            steps = -(-len(some) // capacity)
            filled = lanes(some[None], steps * capacity).reshape(steps, capacity)
            results = program(tables | {"rows": filled}, steps)
            yield {name: values.reshape(-1, *values.shape[2:])[: len(some)] for name, values in results.items()}


def joined(pieces: list[Arrays]) -> Arrays:
    if len(pieces) == 1:
        return pieces[0]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def inference(engine: Engine, key: Hashable, pixels: tuple[str, ...], select: Select) -> Inference:
    return engine.once(("inference", key, pixels), lambda: Inference(engine, pixels, select))


def outputs(engine: Engine, pixels: tuple[str, ...] = (), layer: str | None = None) -> Inference:
    """Gives the network's outputs, or the value of one step."""
    if layer is None:
        return inference(engine, "outputs", pixels, lambda trace, batch: dict(trace.outputs))
    if layer not in engine.network.results:
        from difflib import get_close_matches

        near = get_close_matches(layer, engine.network.results, 1)
        help = f"did you mean {near[0]}?" if near else "`nnspec inspect` lists the steps"
        raise NnspecError(f"the network has no step named {layer!r}", help)
    return inference(engine, ("value", layer), pixels, lambda trace, batch: {layer: trace.values[layer]})
