"""Arrays that are read from their files as training goes on, and folders of IDX files."""

import os

import numpy as np
import pytest
from data_helpers import fed, prepare, request
from hypothesis import given, settings
from hypothesis import strategies as st

from nnspec.data import dataset, disk
from nnspec.data.source import DataSource
from nnspec.errors import NnspecError

IDS = np.random.default_rng(0).integers(0, 50, (300, 200))
LABELS = np.arange(300) % 2
WANTED = request(output=(2,), shape=(200,), ids=50)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("arrays") / "x.npy"
    np.save(path, IDS)
    return path


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.integers(0, 99)), st.sampled_from([1, 5000, 2**24]))
def test_any_rows_of_any_view_are_those_of_the_array(saved, rows, buffer):
    rows = np.array(rows, int)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "_BUFFER_BYTES", buffer)
        for view in np.s_[:], np.s_[150:], np.s_[::2], np.s_[:, 3]:
            field = disk.from_memmap(np.load(saved, mmap_mode="r")[view])
            np.testing.assert_array_equal(field[rows], IDS[view][rows], strict=True)


def shorten(path):
    np.save(path, np.load(path)[:10])


def overwrite(path):
    np.load(path, mmap_mode="r+")[:] = 16_000_000
    os.utime(path, ns=(0, 0))  # the system's clock may not have ticked since the file was saved


@pytest.mark.parametrize("change", [shorten, overwrite])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("from_python", [False, True])
@pytest.mark.parametrize("fits", [False, True])
def test_a_file_that_changes_is_named_or_has_been_copied(tmp_path, monkeypatch, change, dtype, from_python, fits):
    monkeypatch.setattr(dataset, "fits_in_memory", lambda *_: fits)
    np.save(tmp_path / "x.npy", IDS.astype(dtype))
    np.save(tmp_path / "y.npy", LABELS)
    if from_python:
        split = DataSource.from_arrays(np.load(tmp_path / "x.npy", mmap_mode="r"), LABELS).prepare(WANTED, 0).train
    else:
        split = prepare(tmp_path, WANTED, validation=0.0).train
    change(tmp_path / "x.npy")
    if fits:
        np.testing.assert_array_equal(fed(split)[0], IDS.astype(np.int32), strict=True)
    else:
        with pytest.raises(NnspecError, match=r"x\.npy has changed"):
            fed(split)


def test_ids_from_python_are_copied_once_they_are_checked():
    ids = IDS.astype(np.int32)
    split = DataSource.from_arrays(ids, LABELS).prepare(WANTED, 0).train
    ids[:] = 16_000_000
    np.testing.assert_array_equal(fed(split)[0], IDS)


def test_one_of_several_idx_sets_must_be_chosen(tmp_path):
    for level, prefix in enumerate(["emnist-digits", "emnist-letters"]):
        for kind, array in ("images", np.full((4, 2, 2), level, np.uint8)), ("labels", np.uint8([0, 1, 0, 1])):
            content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
            (tmp_path / f"{prefix}-train-{kind}-idx{array.ndim}-ubyte").write_bytes(content)
    with pytest.raises(NnspecError, match="2 sets of IDX files: 'emnist-digits', 'emnist-letters'"):
        prepare(tmp_path)
    for level, prefix in enumerate(["emnist-digits", "emnist-letters"]):
        x, y = fed(prepare(tmp_path / f"{prefix}-train-images-idx3-ubyte", validation=0.0).train)
        assert (x == level).all() and y.tolist() == [0, 1, 0, 1]
