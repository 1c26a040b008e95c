"""A gradient or an update that is not finite, in a step whose loss is."""

import numpy as np
import pytest
from training_helpers import blobs, spec

import nnspec
from nnspec import NnspecError

ROOT = "map(sqrt(abs(it)))"  # its gradient is infinite at 0, which is what a sample of zeros gives
BODIES = {
    "no bias": f"dense(8, bias=false) -> {ROOT} -> dense(1)",
    "behind a relu": f"dense(8, bias=false) -> relu -> dense(8, bias=false) -> {ROOT} -> dense(1)",
    "a bias of zero": f"dense(8, init=zeros) -> {ROOT} -> dense(1)",
    "before a norm": f"dense(8, bias=false) -> layernorm -> {ROOT} -> dense(1)",
}


def is_finite(model):
    return all(np.isfinite(values).all() for values in model.state.values())


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize(
    ("count", "keys"),
    [(32, {}), (32, {"optimizer": "adam", "clip": 1}), (3000, {"batch": "all"})],
    ids=["one step", "clipped", "in chunks"],
)
def test_fit_raises_at_the_last_step_and_the_weights_stay_finite(body, count, keys):
    model, (x, _) = nnspec.compile(spec(f"input x: [4]\n{BODIES[body]}"), threads=1), blobs(count)
    x[3] = 0
    with pytest.raises(NnspecError, match=r"not finite at step 1\b"):
        model.fit(x, x[:, :1] + 1, epochs=1, **keys)
    assert is_finite(model)


def test_later_steps_are_not_taken_and_training_can_go_on():
    text = spec(f"input x: [4]\n{BODIES['no bias']}", "optimizer = adam(0.01)", "batch = 8", "shuffle = false")
    (x, _), model, clean = blobs(400), nnspec.compile(text, threads=1), nnspec.compile(text, threads=1)
    spoilt = np.where(np.arange(400)[:, None] == 100, np.float32(0), x)
    with pytest.raises(NnspecError, match=r"(?s)at step 13\b.*gradient of dense1.weight.*sqrt"):
        model.fit(spoilt, x[:, :1])
    clean.fit(x, x[:, :1], steps=12)
    np.testing.assert_array_equal(model.weights["dense1.weight"], clean.weights["dense1.weight"])
    history = model.fit(x, x[:, :1], epochs=5)
    assert history[-1]["loss"] < history[0]["loss"] and is_finite(model)


@pytest.mark.parametrize("bias", ["true", "false"])
def test_an_update_that_overflows(bias):
    model, (x, _) = nnspec.compile(spec(f"input x: [4]\ndense(1, bias={bias})", "optimizer = sgd(1e38)")), blobs()
    with pytest.raises(NnspecError, match="lower the learning rate"):
        model.fit(x, 50 + x[:, 0], steps=1)
    assert is_finite(model)
