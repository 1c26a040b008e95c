import copy
import inspect
import multiprocessing
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from training_helpers import CLASSIFIER, NOISY, assert_close, assert_same, blobs, pictures, spec

import nnspec
from nnspec import NnspecError
from nnspec.training import steppers
from nnspec.training.trainer import Watcher

ADAM = spec(CLASSIFIER, "optimizer = adam(0.05)", "batch = 8")
COSINE = spec(NOISY, "optimizer = adam(0.01)", "batch = 8", "schedule = cosine", "epochs = 2")
X, Y = blobs()


def compiled(text=ADAM, **options):
    return nnspec.compile(text, **{"threads": 1} | options)


def test_it_learns():
    model = compiled()
    history = model.fit(X, Y, epochs=15)
    assert [record["epoch"] for record in history] == list(range(1, 16))
    assert history[-1]["loss"] < history[0]["loss"] / 3 and history[-1]["val_loss"] is None
    assert model.evaluate(X, Y)["accuracy"] == np.mean(model.predict(X) == Y) > 0.9


def test_two_one_epoch_calls_equal_one_two_epoch_call():
    once, twice = compiled(COSINE), compiled(COSINE)
    history = once.fit(*pictures(), epochs=2)
    assert twice.fit(*pictures(), epochs=1) + twice.fit(*pictures(), epochs=1) == history
    assert_same(once.state, twice.state)


def test_steps_go_on_within_an_epoch():
    once, thrice = compiled(), compiled()
    once.fit(X, Y, steps=12)
    for steps in 3, 4, 5:
        thrice.fit(X, Y, steps=steps)
    assert_same(once.state, thrice.state)


def test_results_do_not_depend_on_how_steps_are_cut_into_calls(monkeypatch):
    together, singly = compiled(COSINE), compiled(COSINE)
    history = together.fit(*pictures())
    monkeypatch.setattr(steppers, "CALL_SECONDS", 1e-9)
    assert singly.fit(*pictures()) == history
    assert_same(together.state, singly.state)


def test_the_seed_decides_weights_and_order():
    first, again, other = compiled(seed=1), compiled(seed=1), compiled(seed=2)
    assert not np.array_equal(first.weights["dense1.weight"], other.weights["dense1.weight"])
    other.set_weights(first.weights)
    assert first.fit(X, Y, epochs=1) == again.fit(X, Y, epochs=1) != other.fit(X, Y, epochs=1)


def test_backward_changes_nothing():
    model, (x, y) = compiled(COSINE), pictures(8)
    before = model.state
    loss, gradients = model.backward(x / 255, y)
    assert_same(before, model.state)
    assert list(gradients) == list(model.weights) != list(model.state)
    assert model.backward(x / 255, y)[0] == loss


def test_the_whole_batch_in_chunks_is_one_step_of_gradient_descent():
    model, (x, y) = compiled(spec(CLASSIFIER, "optimizer = sgd(0.5)", "batch = all")), blobs(2500)
    start, parts = model.weights, [model.backward(x[at : at + 500], y[at : at + 500]) for at in range(0, 2500, 500)]
    (record,) = model.fit(x, y, epochs=1)
    assert record["loss"] == pytest.approx(np.mean([loss for loss, _ in parts]), rel=1e-5)
    expected = {name: start[name] - 0.5 * np.mean([slopes[name] for _, slopes in parts], axis=0) for name in start}
    assert_close(model.weights, expected)


def test_a_sum_over_thousands_of_chunks_does_not_drift(monkeypatch):
    monkeypatch.setattr("nnspec.training.programs.LARGEST_CHUNK", 8)
    model, x = compiled(spec("input x: [1]\ndense(1, init=zeros)")), np.ones((80_000, 1), np.float32)
    loss, gradients = model.backward(x, 0.3 * x)
    assert (loss, gradients["dense1.bias"].item()) == pytest.approx((0.09, -0.6), rel=1e-6)


def test_the_optimizers_defaults_are_pytorchs_but_for_sgds_rate_as_the_manual_says():
    optim, differing = pytest.importorskip("torch").optim, {}
    for name, theirs in {"sgd": optim.SGD, "adam": optim.Adam, "adamw": optim.AdamW, "rmsprop": optim.RMSprop}.items():
        ours, defaults = (
            compiled().spec.train_with(optimizer=name).optimizer.arguments,
            inspect.signature(theirs).parameters,
        )
        differing |= {
            (name, key): (ours[key], defaults[key].default)
            for key in ours.keys() & defaults.keys()
            if ours[key] != defaults[key].default
        }
    assert differing == {("sgd", "lr"): (0.01, 0.001)}
    assert "0.01 here and 0.001 there" in (Path(__file__).parents[2] / "docs/training.md").read_text("utf-8")


def test_with_batchnorm_a_last_batch_of_one_is_dropped():
    text = spec("input x: [4]\ndense(5) -> batchnorm -> relu\ndense(3) -> softmax", "batch = 8", "shuffle = false")
    odd, even = compiled(text), compiled(text)
    assert odd.fit(X[:17], Y[:17], epochs=2) == even.fit(X[:16], Y[:16], epochs=2)
    assert_same(odd.state, even.state)
    with pytest.raises(NnspecError, match="batch"):
        odd.fit(X, Y, batch=1)


def test_padding_rows_do_not_meet_what_no_sample_would():
    model = compiled(spec("input x: [4]\nmap(log(it))\ndense(3) -> softmax", "batch = 8"))
    model.fit(np.abs(X[:11]) + 1, Y[:11], epochs=1)
    assert np.isfinite(model.weights["dense1.weight"]).all()


def test_patience_stops_early_with_the_best_weights():
    model, held_out = compiled(), (X[:30], (Y[:30] + 1) % 3)
    history = model.fit(X, Y, epochs=50, patience=3, validation=held_out)
    losses = [record["val_loss"] for record in history]
    assert len(history) == np.argmin(losses) + 1 + 3
    assert model.evaluate(*held_out)["loss"] == pytest.approx(min(losses), rel=1e-6)


def test_validate_every_counts_in_the_unit_of_the_run():
    by_steps = compiled().fit(X, Y, steps=11, validate_every=4, validation=0.2)
    assert [record["step"] for record in by_steps] == [4, 8, 11]
    written = compiled(spec(CLASSIFIER, "batch = 8", "steps = 99", "validate_every = 4")).fit(
        X, Y, epochs=1, validation=0.2
    )
    assert [record["step"] for record in written] == [4, 5]
    by_epochs = compiled().fit(X, Y, epochs=5, validate_every=2, validation=0.2)
    assert [record["val_loss"] is not None for record in by_epochs] == [False, True, False, True, True]


def test_another_optimizer_starts_afresh():
    used, fresh = compiled(), compiled()
    used.fit(X, Y, epochs=1, optimizer="rmsprop")
    fresh.set_weights(used.weights)
    for model in used, fresh:
        model.fit(X, Y, epochs=1, shuffle=False)
    assert_same(used.state, fresh.state)


def test_frozen_steps_keep_their_weights_and_statistics():
    model = compiled(spec(NOISY, "optimizer = sgd(0.1, weight_decay=0.1)", "freeze = [conv1, batchnorm1]"))
    before = model.state
    model.fit(*pictures(), epochs=1)
    assert [name for name, values in model.state.items() if (values != before[name]).any()] == [
        "dense1.weight",
        "dense1.bias",
    ]


def test_several_inputs_and_outputs_and_a_loss_of_ones_own():
    body = """input a: [2]\ninput b: [2]\nconcat(a) -> dense(6) -> tanh as code\nmap(it * it) as energy
        code -> dense(3) -> softmax\noutput kind\ncode -> dense(1)\noutput size"""
    model = compiled(
        spec(body, "optimizer = adam(0.05)", "loss = cross_entropy(kind) + 0.5 * mse(size) + 0.1 * mean(energy)")
    )
    x, y = {"a": X[:, :2], "b": X[:, 2:]}, {"kind": Y, "size": X.sum(axis=1)}
    out, energy = model.forward(x), model.answer(x, "energy").outputs["energy"]
    parts = -np.log(out["kind"][np.arange(50), Y]).mean(), np.mean((out["size"][:, 0] - y["size"]) ** 2), energy.mean()
    assert model.backward(x, y)[0] == pytest.approx(np.dot(parts, [1, 0.5, 0.1]), rel=1e-5)
    assert model.fit(x, y, epochs=40)[-1]["kind.accuracy"] > 0.85
    assert model.evaluate(x, y)["size.r2"] > 0.85


def test_an_autoencoder_needs_no_targets():
    model = compiled(spec("input x: [4]\ndense(4)", "optimizer = adam(0.05)", data="target = input"))
    model.fit(X, epochs=60)
    assert model.evaluate(X)["loss"] == pytest.approx(model.backward(X)[0], rel=1e-3)
    assert np.abs(model.predict(X) - X).mean() < 0.1


def test_the_first_fit_settles_open_sizes():
    model = compiled(spec("input x\ndense(classes) -> softmax"))
    model.fit(X, np.array(["ant", "bee", "cow"])[Y], epochs=1)
    assert model.weights["dense1.weight"].shape == (3, 4) and list(model.classes) == ["ant", "bee", "cow"]
    with pytest.raises(NnspecError, match="shape"):
        model.fit(X[:, :3], Y)


def test_a_nan_in_the_data_is_named_and_the_weights_are_kept():
    class Spoiler(Watcher):
        def started(self, trainer):
            x[19, 2] = np.nan  # after any check, which also shows that x is not copied

    model, clean, x = compiled(), compiled(), X.copy()
    with pytest.raises(NnspecError, match="sample 20"):
        model.fit(x, Y, shuffle=False, watchers=[Spoiler()])
    clean.fit(X, Y, steps=2, shuffle=False)
    assert_same(model.state, clean.state)
    assert (
        model.fit(X, Y, epochs=1)[-1]["loss"] < 2
        and (model.weights["dense1.bias"] != clean.weights["dense1.bias"]).all()
    )


def test_a_loss_that_is_not_finite_names_the_step_where_it_arose():
    model = compiled(spec("input x: [4]\ndense(5)\nmap(log(it)) as culprit\ndense(3) -> softmax"))
    with pytest.raises(NnspecError, match=r"(?s)at step 1.*first arose in culprit.*help"):
        model.fit(X, Y)


@pytest.mark.parametrize(("scale", "cause"), [(1, "diverged: lower the learning rate"), (1000, "input x .* scale it")])
def test_divergence_suggests_a_cause(scale, cause):
    with pytest.raises(NnspecError, match=cause):
        compiled(spec("input x: [4]\ndense(1)", "optimizer = sgd(1000)")).fit(X * scale, X[:, 0], epochs=50)


def test_ctrl_c_during_a_step_waits_for_it(monkeypatch):
    stopped, unbroken, take = compiled(), compiled(), steppers.WholeSteps._take

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return take(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(steppers.WholeSteps, "_take", interrupted)
        stopped.fit(X, Y, steps=9)
    stopped.fit(X, Y, steps=8)
    unbroken.fit(X, Y, steps=9)
    assert_same(stopped.state, unbroken.state)


def test_watchers_see_each_record():
    class Counter(Watcher):
        def recorded(self, trainer, record):
            seen.append(record["epoch"])

    seen = []
    compiled().fit(X, Y, epochs=3, watchers=[Counter()])
    assert seen == [1, 2, 3]


def test_two_threads_on_one_model_take_turns():
    shared, alone = compiled(), compiled()
    with ThreadPoolExecutor(3) as pool:
        jobs = [pool.submit(shared.fit, X, Y, epochs=2) for _ in range(4)] + [
            pool.submit(shared.forward, X) for _ in range(20)
        ]
    assert all(len(job.result()) for job in jobs)
    alone.fit(X, Y, epochs=8)
    assert_same(shared.state, alone.state)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_fork_after_training():
    model, context = compiled(threads=2), multiprocessing.get_context("fork")
    model.fit(X, Y, epochs=1)
    results = context.SimpleQueue()
    child = context.Process(target=lambda: results.put(list(model.fit(X, Y, epochs=1))), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0 and results.get() == model.fit(X, Y, epochs=1)


def test_a_copy_or_a_pickle_predicts_alike():
    model = compiled()
    model.fit(X, Y, epochs=1)
    for other in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(other.forward(X), model.forward(X))


def test_a_network_too_big_to_train_is_refused_with_the_memory_it_needs():
    model = compiled(spec("input x: [3_600_000]\ndense(100_000)"))
    with pytest.raises(NnspecError, match=r"needs [\d,.]+ GB"):
        model.fit(np.zeros((1, 3_600_000), np.float32), np.zeros((1, 100_000), np.float32))


def test_room_is_needed_for_the_copy_that_weights_enter_compiled_code_by(monkeypatch):
    model = compiled(spec("input x: [1000]\ndense(1000)"))
    monkeypatch.setattr("nnspec.resources.memory_limit", lambda: 6 * model.network.params)
    x = np.zeros((1, 1000), np.float32)
    for call in lambda: model.forward(x), lambda: model.fit(x, x), model.train:
        with pytest.raises(NnspecError, match="of memory"):
            call()


def test_forward_takes_more_samples_than_one_call_holds():
    model = compiled()
    np.testing.assert_allclose(model.forward(np.tile(X, (2000, 1))), np.tile(model.forward(X), (2000, 1)), atol=1e-6)


SHARED = {}


@settings(derandomize=True, max_examples=25, deadline=None)
@given(count=st.integers(0, 200), dtype=st.sampled_from(["f4", "f8", "i8", ">f4"]), order=st.sampled_from("CF"))
def test_forward_takes_any_batch_of_numbers(count, dtype, order):
    model = SHARED.get("model") or SHARED.setdefault("model", compiled())
    x = np.asarray(3 * blobs(2 * count)[0], dtype, order)[::2]
    w1, b1, w2, b2 = model.weights.values()
    powers = np.exp(np.tanh(x @ w1.T + b1) @ w2.T + b2)
    np.testing.assert_allclose(model.forward(x), powers / powers.sum(axis=1, keepdims=True), atol=1e-5)
