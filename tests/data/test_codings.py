"""Scaling and class labels, which every source shares."""

import numpy as np
import pytest
from data_helpers import fed, prepare, request, stored

from nnspec.config.data import DataSettings, Normalize, RandomFlip
from nnspec.data.source import DataSource
from nnspec.data.splits import Epoch

X = np.random.default_rng(0).normal(5, 3, (12, 4)).astype(np.float32)
Y = np.arange(12) % 3
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 1, 5, 6), dtype=np.uint8)


def test_arrays_from_python_follow_the_specs_normalize_and_augment():
    settings = DataSettings(normalize=Normalize("standard", (0.5,), (0.5,)), augment=(RandomFlip(),))
    dataset = DataSource.from_arrays(PIXELS, Y, settings=settings).prepare(request(output=(3,)), 0)
    coding = dataset.preprocessing.inputs["x"]
    assert coding.scale + coding.shift == pytest.approx((2 / 255, -1))
    assert (fed(dataset.train, Epoch(0, 0, shuffle=False))[0] != PIXELS).any()


def test_a_second_batch_from_python_keeps_the_first_ones_scaling():
    settings, wanted = DataSettings(normalize=Normalize()), request(output=(3,))
    first = stored(DataSource.from_arrays(X, Y, settings=settings).prepare(wanted, 0))
    second = DataSource.from_arrays(X[:3], Y[:3], settings=settings).prepare(wanted, 0, first)
    np.testing.assert_allclose(fed(second.train)[0], ((X - X.mean(0)) / X.std(0))[:3], atol=1e-5)


def test_a_run_is_read_again_with_the_preprocessing_that_it_stored():
    wanted = request("numbers", (1,), standardize=True)
    earlier = stored(prepare(None, wanted, x=2 * X, y=2 * Y, normalize=Normalize()))
    again = DataSource(DataSettings(x=X, y=Y, normalize=Normalize())).prepare(wanted, 0, earlier, refit=False)
    x, y = fed(again.train)
    np.testing.assert_allclose(x, (X - 2 * X.mean(0)) / (2 * X.std(0)), atol=1e-5)
    np.testing.assert_allclose(y[:, 0], (Y - 2 * Y.mean()) / (2 * Y.std()), atol=1e-5)


@pytest.mark.parametrize("kind", ["standard", "unit"])
@pytest.mark.parametrize(
    "values",
    [(0.3, 0.1 + 0.2), (0.3, 1000.3 - 1000), (0.3, float(np.float32(0.3))), (1e15, 1e15 + 0.125), (0, 0.1 + 0.2 - 0.3)],
)
def test_a_feature_that_is_constant_but_for_rounding_is_not_blown_up(values, kind):
    dataset = prepare(x=np.resize(values, (12, 1)), y=Y, normalize=Normalize(kind))
    assert dataset.preprocessing.inputs["x"].scale == (1,)


@pytest.mark.parametrize(("offset", "step"), [(1.7e9, 0.5), (1.7e18, 1e6), (0, 1.6e-19), (52.52, 1e-4)])
def test_small_real_differences_are_scaled(offset, step):
    x, _ = fed(prepare(x=offset + step * np.arange(12.0), y=Y, normalize=Normalize()).train)
    np.testing.assert_allclose(x[:, 0], (np.arange(12) - 5.5) / np.arange(12).std(), atol=1e-3)


@pytest.mark.parametrize("first", [10**17, 2**62, -(2**63), 2**64 - 3])
def test_long_whole_labels_stay_distinct(first):
    labels = [first, first + 1, first + 2]
    for y in np.array(labels)[Y], np.array(labels).astype(str)[Y]:
        dataset = prepare(None, request(output=(3,)), x=X, y=y)
        assert fed(dataset.train)[1].tolist() == Y.tolist()
        assert stored(dataset).targets["y"].decode(np.eye(3)).tolist() == labels
