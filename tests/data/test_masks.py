"""Void pixels and blurred edges."""

import numpy as np
import pytest
from data_helpers import fed, prepare, request, stored, warned
from PIL import Image
from sklearn.metrics import confusion_matrix

import nnspec
from nnspec.data.samples import encode
from nnspec.errors import NnspecError

RANDOM = np.random.default_rng(0)
DISTANCES = np.hypot(*(np.mgrid[:16, :16][:, None] - RANDOM.uniform(5, 11, (2, 12, 1, 1))))
DISCS = (DISTANCES < 4).astype(int)
IS_VOID = np.broadcast_to(np.arange(16) < RANDOM.integers(1, 9, (12, 1, 1)), DISCS.shape)
IMAGES = (DISCS * 150 + RANDOM.integers(0, 60, DISCS.shape)).astype(np.uint8)


def folder(path, masks):
    for name, arrays in ("images", IMAGES), ("masks", masks.astype(np.uint8)):
        (path / name).mkdir()
        for number, array in enumerate(arrays):
            Image.fromarray(array).save(path / f"{name}/{number}.png")
    return path


@pytest.mark.parametrize("wanted", [request(None), request(output=(2, 16, 16)), request("binary", (1, 16, 16))])
def test_255_beside_class_ids_is_void(tmp_path, wanted):
    dataset = prepare(folder(tmp_path, np.where(IS_VOID, 255, DISCS)), wanted, validation=0.0)
    coding = stored(dataset).targets["y"]
    assert coding.classes == ("0", "1") and warned(dataset, "255 are void")
    assert coding.baseline[1] == pytest.approx(DISCS[~IS_VOID].mean())
    for split in dataset.train, encode(stored(dataset), tmp_path, targets=True).split:
        np.testing.assert_array_equal(fed(split)[1].reshape(DISCS.shape), np.where(IS_VOID, -1, DISCS))


@pytest.mark.parametrize("mark", [255, 65535, -1, -100])
def test_void_in_arrays(mark):
    _, y = fed(prepare(None, request(), x=IMAGES, y=np.where(IS_VOID, mark, DISCS * 2)).train)
    np.testing.assert_array_equal(y, np.where(IS_VOID, -1, DISCS))


@pytest.mark.parametrize(
    ("masks", "output", "classes"),
    [
        (DISCS * 255, None, ("0", "255")),
        (np.where(IS_VOID, 255, DISCS * 128), None, ("0", "128", "255")),
        (np.where(IS_VOID, 255, DISCS), (3, 16, 16), ("0", "1", "255")),
    ],
)
def test_255_as_a_class(tmp_path, masks, output, classes):
    assert prepare(folder(tmp_path, masks), request(output=output)).preprocessing.targets["y"].classes == classes


@pytest.mark.parametrize("levels", [4, 255])
@pytest.mark.parametrize("wanted", [request(None), request(output=(2, 16, 16)), request("binary", (1, 16, 16))])
def test_blurred_edges_are_named(tmp_path, levels, wanted):
    soft = np.rint(np.clip(4.5 - DISTANCES, 0, 1) * levels) * (255 / levels)
    with pytest.raises(NnspecError, match="blurred edges"):
        prepare(folder(tmp_path, soft), wanted)
    assert prepare(tmp_path, request("numbers", (1, 16, 16))).train


def test_masks_saved_in_two_ways_are_not_taken_for_void(tmp_path):
    with pytest.raises(NnspecError, match="not clear whether 255"):
        prepare(folder(tmp_path, DISCS * np.resize([1, 255], (12, 1, 1))))


@pytest.mark.parametrize("head", ["conv(2, 1) -> softmax", "conv(1, 1) -> sigmoid"])
def test_void_pixels_count_in_no_figure(head):
    model = nnspec.compile(f"net {{ input image: [1, 16, 16] -> {head} }}", threads=1)
    masks = np.where(IS_VOID, 255, DISCS)
    model.fit(IMAGES, masks, epochs=1)
    report, answers = model.evaluate(IMAGES, masks), model.answer(IMAGES)
    (guesses,), (outputs,) = answers.predictions.values(), answers.outputs.values()
    assert report["confusion"] == confusion_matrix(DISCS[~IS_VOID], guesses[~IS_VOID]).tolist()
    assert report["baseline"]["accuracy"] == pytest.approx(1 - DISCS[~IS_VOID].mean())
    losses = -np.log(np.where(DISCS, outputs[:, -1], 1 - outputs[:, -1]))
    assert report["loss"] == pytest.approx(losses.mean((1, 2), where=~IS_VOID).mean(), rel=1e-4)
