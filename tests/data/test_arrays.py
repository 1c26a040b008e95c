"""Arrays from files, specs and Python, and the rules for targets that every source shares."""

import gzip

import numpy as np
import pytest
from data_helpers import fed, prepare, request, stored, warned
from hypothesis import given, settings
from hypothesis import strategies as st

from nnspec.config.data import Normalize, RandomFlip
from nnspec.config.request import DataRequest, DataShapes, InputRequest, TargetRequest
from nnspec.data.parts import hold_out
from nnspec.data.samples import encode
from nnspec.data.source import DataSource
from nnspec.errors import NnspecError

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(5, 3, (12, 4)).astype(np.float32)
Y = np.arange(12) % 3
PIXELS = RANDOM.integers(0, 256, (12, 3, 5, 6), dtype=np.uint8)


@pytest.fixture
def opened(tmp_path):
    def open_arrays(wanted=None, keys=None, **arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return prepare(tmp_path / "a.npz", wanted, **{"validation": 0.0} | (keys or {}))

    return open_arrays


def test_sorted_classes_split_in_proportion_and_by_seed(opened, tmp_path):
    opened(x=np.arange(100.0), y=np.repeat([0, 1, 2], [60, 30, 10]))
    held = [fed(prepare(tmp_path / "a.npz", seed=seed, validation=0.2).validation) for seed in (0, 0, 1)]
    assert all(np.bincount(y.astype(int)).tolist() == [12, 6, 2] for _, y in held)
    assert held[0][0].tolist() == held[1][0].tolist() != held[2][0].tolist()


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=60), st.floats(0, 0.99))
def test_a_split_loses_no_row_and_trains_on_every_class(labels, fraction):
    labels = np.array(labels)
    cuts = hold_out(len(labels), fraction, 0, labels)
    assert sorted(np.concatenate(list(cuts.values()))) == list(range(len(labels)))
    assert set(labels[cuts["train"]]) == set(labels)
    held = np.bincount(labels[cuts.get("validation", [])], minlength=6)
    assert np.all(abs(held - fraction * np.bincount(labels, minlength=6)) <= 1)


@pytest.mark.parametrize("labels", [[1, 2, 10], [-1.0, 0.0, 1.0], ["ant", "bee", "cow"], [b"ant", b"bee", b"cow"]])
def test_labels_are_given_back_by_name_and_an_absent_class_shifts_nothing(opened, labels):
    y = np.array(labels)[Y]
    dataset = opened(request(output=(3,)), x=X, y=y, x_test=X[:2] + 1, y_test=y[1:3])
    assert fed(dataset.train)[1].tolist() == Y.tolist()
    assert fed(dataset.test)[1].tolist() == [1, 2]
    expected = [label.decode() if isinstance(label, bytes) else label for label in labels]
    assert stored(dataset).targets["y"].decode(np.eye(3)).tolist() == expected


def test_targets_are_matched_and_never_broadcast(opened):
    assert fed(opened(request("numbers", (1,)), x=X, y=X[:, 0]).train)[1].shape == (12, 1)
    assert fed(opened(request(output=(3,)), x=X, y=Y[:, None]).train)[1].tolist() == Y.tolist()
    assert fed(opened(request(output=(3,)), x=X, y=np.eye(3)[Y]).train)[1].tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("kind", "output", "y", "message"),
    [
        ("numbers", (2,), X[:, 0], r"has shape \[1\], but the output is \[2\]$"),
        ("numbers", (1,), X, r"has shape \[4\], but the output is \[1\]"),
        ("numbers", (3,), Y, r"(?s)look like classes.*dense\(3\) -> softmax"),
        ("numbers", (1,), Y.astype(str), "holds words"),
        ("classes", (4,), Y, "has 3 classes .* but the output has 4 units"),
        ("classes", (2,), Y, "has 3 classes .* but the output has 2 units"),
        ("classes", (3,), Y / 2, "holds 0.5, but the loss takes classes"),
        ("classes", (4, 3), Y, "keep=last"),
        ("binary", (1,), Y, "sample 3: .* between 0 and 1 .* holds 2"),
        ("binary", (1,), Y.astype(str), "has 3 classes .* one unit tells 2 apart"),
        ("binary", (4,), X, "between 0 and 1"),
        ("numbers", (1,), np.where(Y == 2, np.nan, Y), "sample 3: .* holds nan"),
        ("classes", (3,), Y[:11], "'x' has 12, 'y' has 11"),
    ],
)
def test_targets_that_do_not_fit(opened, kind, output, y, message):
    with pytest.raises(NnspecError, match=message):
        opened(request(kind, output, standardize=True), x=X, y=y)


@pytest.mark.parametrize("labels", [[0, 1], [-1, 1], [1, 2], ["no", "yes"], [False, True]])
def test_one_sigmoid_unit_means_two_classes(opened, labels):
    dataset = opened(request("binary", (1,)), x=X, y=np.array(labels)[Y % 2])
    assert fed(dataset.train)[1][:, 0].tolist() == (Y % 2).tolist()
    assert stored(dataset).targets["y"].decode(np.array([[0.2], [0.7]])).tolist() == labels


@pytest.mark.parametrize("x", [X, X.astype(">f8"), np.asfortranarray(X), X.astype(np.longdouble)])
def test_floats_are_used_as_given(opened, x):
    np.testing.assert_array_equal(fed(opened(x=x, y=Y).train)[0], X)


@pytest.mark.parametrize(
    ("wanted", "x", "message"),
    [
        (request(), np.where(X[7, 1] == X, np.inf, X), "sample 8: input 'x' must be finite"),
        (request(), X.astype(float) * 1e300, "within float32's range"),
        (request(), X.astype(complex), "must be numbers"),
        (request(), X.astype(str), "must be numbers"),
        (request(), X.astype(object), "holds Python objects"),
        (request(), X[:0], "holds no samples"),
        (request(shape=(2, 2)), X, r"samples have shape \[4\], but input 'x' is \[2, 2\]"),
        (request(shape=(3, 6, 5)), PIXELS, "never reshaped"),
        (request(shape=(1,), ids=11), np.arange(12), "sample 12: input 'x' takes ids from 0 to 10, but holds 11"),
        (request(shape=(1,), ids=20), np.arange(12) - 1, "holds -1"),
        (request(shape=(1,), ids=20), np.arange(12) / 2, "holds 0.5"),
    ],
)
def test_inputs_that_do_not_fit(opened, wanted, x, message):
    with pytest.raises(NnspecError, match=message):
        opened(wanted, x=x, y=Y)


@pytest.mark.parametrize("shape", [None, (3, 5, 6)])
def test_channels_last_are_transposed_and_scaled_by_channel(opened, shape):
    dataset = opened(request(shape=shape), x=PIXELS.transpose(0, 2, 3, 1), y=Y)
    np.testing.assert_array_equal(fed(dataset.train)[0], PIXELS, strict=True)
    coding = stored(dataset).inputs["x"]
    np.testing.assert_allclose(coding.scale, 1 / PIXELS.std(axis=(0, 2, 3)))
    np.testing.assert_allclose(coding.shift, -PIXELS.mean(axis=(0, 2, 3)) / PIXELS.std(axis=(0, 2, 3)))


@pytest.mark.parametrize(
    ("normalize", "white"),
    [(Normalize("none"), 255), (Normalize("unit"), 1), (Normalize("standard", (0.5,), (0.25, 0.25, 0.25)), 2)],
)
def test_normalize_for_pixels(opened, normalize, white):
    coding = opened(keys={"normalize": normalize}, x=PIXELS, y=Y).preprocessing.inputs["x"]
    np.testing.assert_allclose(255 * np.array(coding.scale) + coding.shift, [white] * 3)


def test_a_model_refuses_another_kind_of_values(opened):
    with pytest.raises(NnspecError, match="trained on uint8 pixels"):
        encode(stored(opened(x=PIXELS, y=Y)), PIXELS / 255)
    with pytest.raises(NnspecError, match="trained on arrays of floats"):
        encode(stored(opened(x=PIXELS / 255, y=Y)), PIXELS)


def test_one_sample_may_leave_out_axes_of_size_one(opened):
    model = stored(opened(x=PIXELS[:, 0], y=Y))
    for values, count in (PIXELS[0, 0].tolist(), 1), (PIXELS[0, :1], 1), (PIXELS[:2, 0], 2), (PIXELS[:3, :1], 3):
        np.testing.assert_array_equal(fed(encode(model, values).split)[0], PIXELS[:count, :1], strict=True)


def test_npy_folders_keras_names_and_idx_files(tmp_path):
    for folder in "npy", "idx":
        (tmp_path / folder).mkdir()
    for part, idx, rows in ("train", "train", slice(9)), ("test", "t10k", slice(9, 12)):
        for name, kind, array in ("X", "images", PIXELS[rows, 0]), ("y", "labels", Y[rows].astype(np.uint8)):
            np.save(tmp_path / "npy" / f"{name}_{part}.npy", array)
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            ending, content = (".gz", gzip.compress(content)) if part == "test" else ("", content)
            (tmp_path / "idx" / f"{idx}-{kind}-idx{array.ndim}-ubyte{ending}").write_bytes(content)
    for folder in "npy", "idx":
        dataset = prepare(tmp_path / folder, validation=0.0)
        np.testing.assert_array_equal(fed(dataset.train)[0], PIXELS[:9, :1])
        samples = encode(stored(dataset), tmp_path / folder, targets=True)
        np.testing.assert_array_equal(fed(samples.split)[0], PIXELS[9:, :1])
        assert (samples.part, fed(samples.split)[1].tolist()) == ("test", [0, 1, 2])
    for file in tmp_path / "npy/X_train.npy", tmp_path / "idx/train-images-idx3-ubyte":
        file.write_bytes(file.read_bytes()[:-5])
        with pytest.raises(NnspecError, match=f"{file.name} is damaged"):
            prepare(file.parent)


def test_inputs_and_outputs_by_name(opened):
    targets = (TargetRequest("digit", "classes", (3,)), TargetRequest("angle", "numbers", (1,)))
    wanted = DataRequest((InputRequest("left"), InputRequest("right")), targets)
    dataset = opened(wanted, angle=X[:, 0], right=-X, digit=Y, left=X)
    for array, expected in zip(fed(dataset.train), (X, -X, Y, X[:, :1]), strict=True):
        np.testing.assert_array_equal(array, expected)
    with pytest.raises(NnspecError, match="has no array 'right'"):
        opened(wanted, angle=X[:, 0], digit=Y, left=X)


def test_an_autoencoders_target(opened):
    keys = {"target_is_input": True}
    y = fed(opened(request("binary", (90,)), keys, x=PIXELS).train)[1]
    np.testing.assert_allclose(y, PIXELS.reshape(12, 90) / 255, rtol=1e-6)
    dataset = opened(request("numbers", (90,), standardize=True), keys, x=PIXELS)
    y = fed(dataset.train)[1]
    np.testing.assert_allclose(y.reshape(12, 3, 30).std(axis=(0, 2)), 1, rtol=1e-5)
    np.testing.assert_allclose(stored(dataset).targets["y"].decode(y), PIXELS.reshape(12, 90), atol=1e-3)


def test_inline_data_is_neither_scaled_nor_split():
    dataset = prepare(None, request("binary", (1,)), x=[[0, 9], [4, 1]] * 10, y=[0, 1] * 10)
    assert dataset.validation is None
    assert fed(dataset.train)[0].tolist() == [[0, 9], [4, 1]] * 10
    with pytest.raises(NnspecError, match="differ in length"):
        prepare(x=[[0, 9], [4]], y=[0, 1])


def test_fit_takes_whole_numbers_as_indices():
    dataset = DataSource.from_arrays(X, Y + 2).prepare(request(output=(5,)), 0)
    assert fed(dataset.train)[1].tolist() == (Y + 2).tolist()
    assert dataset.preprocessing.targets["y"].baseline == (0, 0, 1 / 3, 1 / 3, 1 / 3)
    with pytest.raises(NnspecError, match="sample 3: the target 'y' is '5'"):
        DataSource.from_arrays(X, Y + 3).prepare(request(output=(5,)), 0)


def test_shapes_need_no_network():
    assert DataSource.from_arrays(PIXELS, Y).data_shapes() == DataShapes({"x": (3, 5, 6)}, {}, 3)


def test_samples_that_differ_only_in_signs_are_not_repeats(opened):
    signs = np.array([[1, 1, 1, 1], [1, -1, 1, -1]], np.float32)
    assert not warned(opened(keys={"validation": None}, x=signs[:1], y=[0], x_val=signs[1:], y_val=[0]), "repeat")


@pytest.mark.parametrize("keys", [{"window": 3}, {"target": "a"}, {"augment": (RandomFlip(),)}])
def test_a_key_that_would_have_no_effect_is_refused(opened, keys):
    with pytest.raises(NnspecError, match=f"`{next(iter(keys))}`"):
        opened(keys=keys, x=X, y=Y)
