"""What a comparison with PyTorch cannot show: starting values, dropout, frozen steps, and users' own layers."""

import sys

import numpy as np
import pytest
from networks import codes, forward, net

from nnspec.backends.interpreter import Interpreter
from nnspec.ir.program import Program
from nnspec.ir.scalar import tanh
from nnspec.ir.sources import placeholder
from nnspec.ir.types import Batch
from nnspec.layers import LAYERS, Size, activation, layer, ones
from nnspec.layers.registry import ACTIVATIONS
from nnspec.layers.scope import Training


@pytest.mark.parametrize(
    ("steps", "deviation"),
    [
        ("input x: [200] -> dense(300) -> relu", (2 / 200) ** 0.5),
        ("input x: [200] -> dense(300) -> tanh", (2 / 500) ** 0.5),
        ("input x: [200] -> dense(300)", (1 / 600) ** 0.5),
        ("input x: [200] -> dense(300) -> softmax", (1 / 600) ** 0.5),
        ("input x: [50, 4, 4] -> conv(80, 3) -> batchnorm -> pool(max, 2) -> gelu", (2 / 450) ** 0.5),
        ("input x: [50, 4, 4] -> deconv(80, 4, 2) -> relu", (2 / 200) ** 0.5),
        ("input x: [200] -> dense(300, init=glorot) -> relu", (2 / 500) ** 0.5),
        ("input x: [200] -> dense(300, init=he)", (2 / 200) ** 0.5),
        ("input x: [200] -> dense(300, init=normal(0.02))", 0.02),
        ("input x: [200] -> dense(300, init=zeros)", 0),
        ("input x: [3, 200] -> lstm(100)", (1 / 300) ** 0.5),
        ("input x: [3] of 500 -> embedding(100)", 1),
        ("input x: [3] of 500 -> embedding(100) -> position", 0.1),
        ("input x: [3] of 500 -> embedding(100) as e -> dense(500, tie=e)", 0.1),
    ],
)
def test_starting_values(steps, deviation):
    values = next(iter(net(steps).parameters.values())).initial(0)
    assert values.dtype == np.float32
    assert values.std() == pytest.approx(deviation, rel=0.02)
    assert abs(values.mean()) <= deviation / 40


def test_starting_values_depend_on_the_seed_and_the_name_alone():
    first = net("input x: [4] -> dense(4) as a -> tanh -> dense(4) as b").parameters
    second = net("input x: [9] -> dense(4) as a -> tanh -> dense(4) as b").parameters
    assert np.array_equal(first["b.weight"].initial(1), second["b.weight"].initial(1))
    assert not np.array_equal(first["b.weight"].initial(1), first["b.weight"].initial(2))
    assert not np.array_equal(first["b.weight"].initial(1), first["a.weight"].initial(1))


def in_training(network, batch, frozen=()):
    per_sample = (Batch(batch),)
    return network.trace(
        network.placeholders(batch), Training(placeholder("live", per_sample), placeholder("keys", per_sample), frozen)
    )


def test_dropout_zeroes_its_share_and_keeps_the_mean():
    network = net("input x: [5000] -> dropout(0.25) as first\nx -> Drop -> add(first)", "block Drop { dropout(0.25) }")
    trace = in_training(network, 2)
    program = Interpreter().compile(Program({name: trace.values[name] for name in ("first", "Drop1")}))
    first, second = (masks[0] for masks in program({"x": np.ones((1, 2, 5000)), "keys": [[1, 2]]}).values())
    assert np.unique(first) == pytest.approx([0, 4 / 3])
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.25**2, abs=0.01)
    assert ((first[0] == 0) & (first[1] == 0)).mean() == pytest.approx(0.25**2, abs=0.015)
    assert (forward(network, np.ones(5000)) == 2).all()


def test_attention_in_blocks_drops_the_shares_that_it_would_whole(monkeypatch):
    def result():
        network = net("input x: [70, 4] -> attention(2, causal=true, dropout=0.5)")
        backend = Interpreter()
        for name, held in network.parameters.items():
            backend.write(name, held.initial(0))
        program = backend.compile(Program(dict(in_training(network, 2).outputs)))
        (y,) = program({"x": np.random.default_rng(0).normal(size=(1, 2, 70, 4)), "keys": [[1, 2]]}).values()
        return y

    in_blocks = result()
    monkeypatch.setattr(sys.modules["nnspec.layers.attention"], "BLOCK", 128)
    np.testing.assert_allclose(in_blocks, result(), atol=1e-12)


def test_a_frozen_batchnorm_keeps_its_statistics_wherever_it_is_reused():
    network = net("input x: [3] -> batchnorm as old -> reuse(old) -> batchnorm as new")
    updates = in_training(network, 4, network.steps_under(["old"])).updates
    assert [variable.op.name for variable in updates] == ["new.running_mean", "new.running_var"]


def test_a_shorter_sequence_gives_the_first_outputs_of_a_causal_network():
    network = net("input x: [6] of 3 -> embedding(4) -> position -> attention(2, causal=true) -> lstm(2)")
    backend, ids = Interpreter(), np.array([[2, 0, 1, 1, 0, 2]])
    for name, parameter in network.parameters.items():
        backend.write(name, parameter.initial(0))
    trace = network.trace({"x": placeholder("x", (Batch(1), 2))})
    short = backend.compile(Program(trace.outputs))({"x": ids[None, :, :2]})["output"][0]
    np.testing.assert_allclose(short, forward(network, ids)[:, :2], atol=1e-12)
    assert list(trace.states) == ["lstm1.h", "lstm1.c"]


@pytest.fixture
def own_layers():
    @layer(positionwise=True)
    def gain(x, scope, times: Size = 1):
        return x * scope.param("weight", (x.features,), ones) * times

    @activation
    def shrink(x, scope):
        return x - tanh(x)

    yield
    del LAYERS["gain"], LAYERS["shrink"], ACTIVATIONS["shrink"]


def test_a_layer_registered_from_python_is_like_any_other(own_layers):
    network = net("input x: [2] -> gain(3) -> map(shrink(it))")
    assert list(network.parameters) == ["gain1.weight"]
    np.testing.assert_allclose(forward(network, [1, -2]), [[3 - np.tanh(3), -6 - np.tanh(-6)]])
    assert codes("net { input x: [3, 2] -> scan { gain } -> recurrent(2, shrink) }") == []
    assert codes("net { input x: [2] -> gain(0) -> gian }") == ["bad-argument", "unknown-layer"]


def test_a_formula_compares_values_and_constants():
    network = net("input x: [3] -> map((it == 1) + 2 * (it != 2) + 4 * (k == 1))", "let k = 1")
    assert forward(network, [0, 1, 2]).tolist() == [[6, 7, 4]]


def test_a_built_in_layer_cannot_be_replaced():
    def relu(x, scope):
        return x

    with pytest.raises(ValueError, match="built-in"):
        layer(relu)
