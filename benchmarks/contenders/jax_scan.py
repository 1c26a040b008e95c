"""JAX, with a whole epoch in one compiled scan. It takes the batches in order, which spares it a shuffle.

Sequences are held with time first and matrices as [in, out], so that a step transposes neither.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import optax
import safetensors.numpy
from jax import Array
from jax.nn import sigmoid

from benchmarks.job import LEARNING_RATE, MOMENTUM, Job
from benchmarks.turns import Call

Weights = dict[str, Array]


def _dense(x: Array, weight: Array, bias: Array | float = 0.0) -> Array:
    return x @ weight + bias


def _layernorm(x: Array, gain: Array, shift: Array, *, eps: float) -> Array:
    return jax.nn.standardize(x, epsilon=eps) * gain + shift


def _attention(x: Array, w_in: Array, b_in: Array, w_out: Array, b_out: Array, *, heads: int, causal: bool) -> Array:
    length, batch, _ = x.shape
    projected = _dense(x, w_in, b_in).reshape(length, batch, 3, heads, -1)
    mixed = jax.nn.dot_product_attention(*projected.transpose(2, 1, 0, 3, 4), is_causal=causal)
    return _dense(mixed.swapaxes(0, 1).reshape(x.shape), w_out, b_out)


def _elman(from_x: Array, from_h: Array, h: Array) -> tuple[Array, ...]:
    return (jnp.tanh(from_x + from_h),)


def _lstm(from_x: Array, from_h: Array, h: Array, c: Array) -> tuple[Array, ...]:
    write, forget, candidate, read = jnp.split(from_x + from_h, 4, axis=1)
    c = sigmoid(forget) * c + sigmoid(write) * jnp.tanh(candidate)
    return sigmoid(read) * jnp.tanh(c), c


def _gru(from_x: Array, from_h: Array, h: Array) -> tuple[Array, ...]:
    reset_x, update_x, candidate_x = jnp.split(from_x, 3, axis=1)
    reset_h, update_h, candidate_h = jnp.split(from_h, 3, axis=1)
    candidate = jnp.tanh(candidate_x + sigmoid(reset_x + reset_h) * candidate_h)
    return (candidate + sigmoid(update_x + update_h) * (h - candidate),)


def _recurrence(cell: Callable[..., tuple[Array, ...]], states: int, x: Array, *weights: Array, keep: str) -> Array:
    w_x, w_h, b_x, b_h = weights

    def one_step(state: tuple[Array, ...], from_x: Array) -> tuple[tuple[Array, ...], Array | None]:
        state = cell(from_x, _dense(state[0], w_h, b_h), *state)
        return state, state[0] if keep == "all" else None

    last, every = jax.lax.scan(one_step, (jnp.zeros((x.shape[1], len(w_h))),) * states, _dense(x, w_x, b_x))
    return last[0] if every is None else every


# By kind: a function of a layer's inputs and weights, and the arguments that it reads.
_LAYERS: dict[str, tuple[Callable[..., Array], tuple[str, ...]]] = {
    "dense": (_dense, ()),
    "embedding": (lambda ids, table: table.T[ids], ()),
    "position": (lambda x, table: x + table.T[:, None], ()),
    "layernorm": (_layernorm, ("eps",)),
    "attention": (_attention, ("heads", "causal")),
    "recurrent": (partial(_recurrence, _elman, 1), ("keep",)),
    "lstm": (partial(_recurrence, _lstm, 2), ("keep",)),
    "gru": (partial(_recurrence, _gru, 1), ("keep",)),
    "add": (jnp.add, ()),
    "relu": (jax.nn.relu, ()),
    "tanh": (jnp.tanh, ()),
    "silu": (jax.nn.silu, ()),
    "gelu": (partial(jax.nn.gelu, approximate=False), ()),
}


def can_run(job: Job) -> bool:
    """Convolutions are left to PyTorch."""
    return job.kinds <= {"input", "softmax", *_LAYERS}


def _loss(job: Job, weights: Weights, x: Array, targets: Array) -> Array:
    first, *layers, last = job.layers
    is_sequence = x.ndim == 3 or jnp.issubdtype(x.dtype, jnp.integer)
    values = {first.name: x.swapaxes(0, 1) if is_sequence else x}
    for layer in layers:
        function, arguments = _LAYERS[layer.kind]
        operands = [values[name] for name in layer.inputs] + [weights[name] for name in layer.weights]
        values[layer.name] = function(*operands, **{name: layer.arguments[name] for name in arguments})
    return optax.softmax_cross_entropy_with_integer_labels(values[last.inputs[0]], targets.T).mean()


def training(job: Job) -> Call:
    saved = safetensors.numpy.load_file(job.module_file.with_suffix(".weights.safetensors"))
    weights = {name: jnp.asarray(array.T) for name, array in saved.items()}
    optimizer = optax.adam(LEARNING_RATE) if job.optimizer == "adam" else optax.sgd(LEARNING_RATE, MOMENTUM)
    state = weights, optimizer.init(weights)
    inputs, targets = job.samples()
    arrays = *inputs.values(), targets
    batches = [jnp.asarray(array.reshape(job.steps, job.batch, *array.shape[1:])) for array in arrays]

    def step(state: Any, batch: list[Array]) -> tuple[Any, None]:
        weights, moments = state
        changes, moments = optimizer.update(jax.grad(partial(_loss, job))(weights, *batch), moments)
        return (optax.apply_updates(weights, changes), moments), None

    scan = jax.jit(partial(jax.lax.scan, step), donate_argnums=0)

    def epoch() -> Weights:
        nonlocal state
        state, _ = jax.block_until_ready(scan(state, batches))
        return state[0]

    return epoch
