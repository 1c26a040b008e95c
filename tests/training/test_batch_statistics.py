from pathlib import Path

import numpy as np
import pytest
from training_helpers import spec

import nnspec
from nnspec.training import trainer

X = np.random.default_rng(0).normal([5, -3, 0], [0.01, 1, 30], (40, 3)).astype(np.float32)
Y = (X[:, 0] > 5).astype(int)


def model_of(norm="batchnorm", *keys, validation=0):
    np.savez("data.npz", x=X, y=Y)
    data = f'path = "data.npz"\nvalidation = {validation}\nnormalize = none'
    Path("net.nn").write_text(spec(f"input x: [3]\n{norm} as norm -> dense(2) -> softmax", *keys, data=data))
    return nnspec.load("net.nn", threads=1)


@pytest.mark.parametrize("momentum", [0.1, 0.01, 1])
def test_a_short_run_saves_the_statistics_of_its_data(momentum):
    model = model_of(f"batchnorm(momentum={momentum})", "epochs = 3", "batch = 25", "shuffle = false")
    state = nnspec.load(model.train().model).state
    variance = np.average([part.var(axis=0, ddof=1) for part in (X[:25], X[25:])], axis=0, weights=[25, 15])
    np.testing.assert_allclose(state["norm.running_mean"], X.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(state["norm.running_var"], variance, rtol=1e-3)


def test_a_short_run_validates_the_model_that_it_saves():
    run = model_of("batchnorm", "epochs = 5", "optimizer = adam(0.2)", validation=0.25).train()
    best = min(run.history, key=lambda record: record["val_loss"])
    assert best["val_accuracy"] >= 0.9 and nnspec.load(run.folder).evaluate()["loss"] == pytest.approx(best["val_loss"])


@pytest.mark.parametrize(("norm", "key"), [("batchnorm(momentum=0)", ""), ("batchnorm", "freeze = [norm]")])
def test_statistics_that_do_not_move_are_left_alone(norm, key):
    state = nnspec.load(model_of(norm, "epochs = 2", key).train().model).state
    assert (state["norm.running_mean"] == 0).all() and (state["norm.running_var"] == 1).all()


@pytest.mark.parametrize("call", ["fit", "train"])
def test_fit_and_the_later_steps_of_a_run_keep_pytorchs_running_average(call, monkeypatch):
    if call == "train":
        monkeypatch.setattr(trainer, "EARLY_STEPS", 0)
    model = model_of("batchnorm", "epochs = 3", "batch = 40")
    getattr(model, call)()
    np.testing.assert_allclose(model.state["norm.running_mean"], (1 - 0.9**3) * X.mean(axis=0), rtol=1e-4)
