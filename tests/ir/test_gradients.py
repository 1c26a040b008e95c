"""The gradient rules against finite differences, in float64."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import RandomGraph

from nnspec.backends.interpreter import Interpreter
from nnspec.ir.autodiff import gradient
from nnspec.ir.program import Program
from nnspec.ir.reductions import total
from nnspec.ir.scalar import OPERATIONS, Operation, tanh
from nnspec.ir.sources import placeholder
from nnspec.ir.tensor import Tensor
from nnspec.ir.types import Batch
from nnspec.ir.views import reshape

STEP = 1e-6


def worst_disagreement(graph):
    """Between each weight's gradient and the loss's slope, along a random direction."""
    loss = graph.training().outputs["loss"]
    backend, arrays = graph.loaded(Interpreter()), graph.arrays(1)
    slopes = backend.compile(Program({w.op.name: gradient(loss, w) for w in graph.weights}))(arrays)
    forward, errors = backend.compile(Program({"loss": loss})), []
    for weight in graph.weights:
        name = weight.op.name
        value, direction, losses = backend.read(name), graph.rng.normal(size=weight.shape), []
        for sign in (1, -1, 0):
            backend.write(name, value + sign * STEP * direction)
            losses.append(forward(arrays)["loss"][0])
        measured = (losses[0] - losses[1]) / (2 * STEP)
        errors.append(abs((slopes[name] * direction).sum() - measured) / max(abs(measured), 1e-2))
    return max(errors)


@pytest.mark.parametrize("seed", range(40))
def test_random_graphs(seed):
    assert worst_disagreement(RandomGraph(seed, widths=(1, 2, 3, 5))) < 1e-4


def test_the_check_sees_a_slightly_wrong_rule(monkeypatch):
    class Squashed(RandomGraph):
        def logits(self):
            return tanh(super().logits())

    monkeypatch.setitem(OPERATIONS, "tanh", Operation(np.tanh, (lambda g, y, x: g * (1.01 - y * y),)))
    assert worst_disagreement(Squashed(0, widths=(2, 3))) > 1e-3


@pytest.mark.parametrize("name", sorted(set(OPERATIONS) - {"stop_gradient"}))
def test_each_scalar_operation(name):
    operation = OPERATIONS[name]
    values = list(np.random.default_rng(0).uniform(0.1, 2, (len(operation.derivatives), 9)))
    args = [placeholder(str(k), (9,)) for k in range(len(values))]
    loss = total(Tensor.apply(name, *args))
    program = Interpreter().compile(Program({arg.op.name: gradient(loss, arg) for arg in args}))
    for k, slope in enumerate(program({str(k): value[None] for k, value in enumerate(values)}).values()):
        above, below = (operation.evaluate(*values[:k], values[k] + h, *values[k + 1 :]) for h in (STEP, -STEP))
        np.testing.assert_allclose(slope[0], (above - below) / (2 * STEP), atol=1e-6)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(1, 3), st.randoms())
def test_any_reshape_is_splits_and_merges_that_keep_the_batch(lengths, batch, random):
    shuffled = random.sample(lengths, len(lengths))
    x = placeholder("x", (Batch(batch), *lengths))
    y = reshape(x, (x.shape[0], *shuffled))
    values = np.arange(x.size).reshape(1, *x.shape)
    assert all(node.batched for node in Program({"y": y}).nodes)
    np.testing.assert_array_equal(
        Interpreter().compile(Program({"y": y}))({"x": values})["y"], values.reshape(1, *y.shape)
    )
