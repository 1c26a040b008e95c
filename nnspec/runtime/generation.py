"""Continues a text, a symbol at a time. The likeliest of logits plus Gumbel noise is a draw from their softmax."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from nnspec.graph.network import Network
from nnspec.ir.program import Program, ancestors, needs, rewrite
from nnspec.ir.reductions import argmax
from nnspec.ir.scalar import where
from nnspec.ir.sources import State, placeholder, variable
from nnspec.ir.tensor import Origin, Tensor, originating
from nnspec.ir.types import INT32, Batch, Time
from nnspec.ir.views import broadcast, reshape
from nnspec.runtime.engine import Engine, name_of
from nnspec.runtime.inference import inference
from nnspec.runtime.minibatch import input_table

SYMBOLS_PER_CALL = 512


def continuation(
    engine: Engine, prompt: np.ndarray, length: int, temperature: float, seed: int
) -> Iterator[np.ndarray]:
    """The ids that follow those of the prompt, some at a time."""
    rng, symbols = np.random.default_rng(seed), engine.network.outputs[0].shape[-1]
    counts = (min(SYMBOLS_PER_CALL, length - done) for done in range(0, length, SYMBOLS_PER_CALL))
    noises = (np.float32(temperature) * rng.gumbel(size=(count, symbols)).astype(np.float32) for count in counts)
    return (_carrying_state if engine.network.recurrent_only else _sliding_window)(engine, prompt, noises)


def _carrying_state(engine: Engine, prompt: np.ndarray, noises: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    capacity = engine.backend.capacity(1)
    program = engine.once("one symbol's program", lambda: _one_symbol(engine.network, capacity))
    executable = engine.once("one symbol", lambda: engine.compile(program))
    states = {name_of(state): np.zeros(state.shape) for state in program.updates}
    unread = prompt
    for noise in noises:
        given = np.concatenate([unread, np.full(len(noise) - len(unread[-1:]), -1)]).astype(np.int32)
        engine.write(states)  # another text may have been continued since the last piece
        chosen = executable({"given": given, "noise": np.pad(noise, ((len(unread[:-1]), 0), (0, 0)))}, len(given))
        states, unread = engine.read(states), prompt[:0]
        yield chosen["chosen"].reshape(len(given), -1)[-len(noise) :, 0]


def _one_symbol(network: Network, capacity: int) -> Program:
    """One time step, whose states are variables. It reads the symbol `given`, or if that is -1, its last choice."""
    shape = (Batch(capacity), Time(1))
    with originating(Origin("generate", "choose the next symbol")):
        given, last = placeholder("given", (), INT32), variable("the last symbol", shape, INT32)
        symbol = where(broadcast(given, shape) > -1, given, last)
    logits = network.trace({network.inputs[0].name: symbol}).logits[network.outputs[0].name]
    with originating(symbol.origin):
        chosen = reshape(argmax(logits + placeholder("noise", (logits.features,))), shape)
    carried = {node: needs(node)[0] for node in ancestors([chosen]) if isinstance(node.op, State)}
    numbers = iter(range(len(carried)))

    def as_variable(node: Tensor) -> Tensor | None:
        return variable(f"carried state {next(numbers)}", node.shape) if isinstance(node.op, State) else None

    return rewrite(Program({"chosen": chosen}, carried | {last: chosen}), as_variable)


def _sliding_window(engine: Engine, prompt: np.ndarray, noises: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    text_input, output = engine.network.inputs[0], engine.network.outputs[0]
    run = inference(engine, "logits", (), lambda trace, batch: {"logits": trace.logits[output.name]})
    window, recent = np.zeros((1, *text_input.shape), np.int32), list(prompt)
    for noise in noises:
        for shifts in noise:
            recent = recent[-window.size :]
            window[0, : len(recent)] = recent
            logits = run.whole({input_table(text_input.name): window}, 1)["logits"][0]
            recent.append(np.argmax((logits[len(recent) - 1] if logits.ndim > 1 else logits) + shifts))
            yield np.array(recent[-1:])
