import numpy as np
import pytest
from training_helpers import NOISY, spec

import nnspec
from nnspec.ir.scalar import OPERATIONS, Operation
from nnspec.runtime import generation
from nnspec.training.gradcheck import gradcheck

TEXT = 'text = "the quick brown fox jumps over the lazy dog"'


def writer(middle, window=12):
    body = f"input text: [{window}] of classes\nembedding(6)\n{middle}\ndense(classes, init=normal(3)) -> softmax"
    return nnspec.compile(spec(body, data=TEXT), threads=1)


def likeliest_by_forward(model, text, length):
    window = model.network.inputs[0].shape[0]
    for _ in range(length):
        ids = model.preprocessing.encode_text(text[-window:])
        probabilities = model.forward(np.pad(ids, (0, window - len(ids)))[None])[0, len(ids) - 1]
        text += model.preprocessing.decode_text([probabilities.argmax()])
    return text


@pytest.mark.parametrize("middle", ["lstm(5) -> gru(4)", "position -> attention(2, causal=true)"])
def test_temperature_0_follows_the_likeliest_symbols(middle, monkeypatch):
    monkeypatch.setattr(generation, "SYMBOLS_PER_CALL", 4)
    model = writer(middle)
    length = 9 if model.network.recurrent_only else 20
    for prompt in "the", "q":
        assert model.generate(prompt, length, temperature=0) == likeliest_by_forward(model, prompt, length)


def test_a_recurrent_network_remembers_beyond_its_window():
    short, long = writer("lstm(5) -> gru(4)", window=3), writer("lstm(5) -> gru(4)")
    assert short.generate("the", 9, temperature=0) == likeliest_by_forward(long, "the", 9)


def test_symbols_are_drawn_by_their_probability_at_that_temperature():
    model = nnspec.compile(
        spec("input text: [2] of 3\nonehot -> dense(3, init=zeros) -> softmax", data='text = "abcabc"')
    )
    model.set_weights({"dense1.bias": np.log([0.6, 0.3, 0.1])})
    text = model.generate("a", 20_000, temperature=0.5, seed=1)
    assert [text.count(symbol) / len(text) for symbol in "abc"] == pytest.approx(np.array([36, 9, 1]) / 46, abs=0.01)
    assert model.generate("a", 99, 0.5, seed=1) == text[:100] != model.generate("a", 99, 0.5, seed=2)


def test_gradcheck_passes_each_step_and_changes_nothing():
    model = nnspec.compile(spec(NOISY, "loss = cross_entropy(weights=balanced)"), threads=1)
    before = model.weights["conv1.weight"]
    assert [(check.step, check.ok) for check in gradcheck(model.resolved, model.engine)] == [
        ("conv1", True),
        ("batchnorm1", True),
        ("dense1", True),
    ]
    np.testing.assert_array_equal(model.weights["conv1.weight"], before)


@pytest.mark.parametrize(("body", "samples"), [(NOISY, 2), (NOISY.replace("batchnorm -> ", ""), 1)])
def test_gradcheck_gives_a_large_network_the_fewest_samples(body, samples, monkeypatch):
    monkeypatch.setattr("nnspec.training.gradcheck.LARGE_MACS", 0)
    model, asked = nnspec.compile(spec(body), threads=1), []
    monkeypatch.setattr(model.engine.backend, "capacity", lambda batch: asked.append(batch) or batch)
    assert all(check.ok for check in gradcheck(model.resolved, model.engine)) and asked == [samples]


def test_gradcheck_catches_a_slightly_wrong_gradient(monkeypatch):
    monkeypatch.setitem(OPERATIONS, "tanh", Operation(np.tanh, (lambda g, y, x: g * (1 - y * y) * 1.02,)))
    model = nnspec.compile(spec("input x: [4]\ndense(5) -> tanh\ndense(3)"), threads=1)
    assert [check.ok for check in gradcheck(model.resolved, model.engine)] == [False, True]
