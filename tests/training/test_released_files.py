"""The folders in released/ were written by release 0.1.0, and `expected.npy` holds the first outputs that it gave."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from training_helpers import command

from nnspec.bundled_files import SPECS
from nnspec.storage import model_file

RELEASED = Path(__file__).with_name("released")
RUNS = {  # the data, and the options of a slightly longer run
    "table": ("penguins.csv", "--epochs 4"),
    "regression": ("cars.csv", "--epochs 4"),
    "series": ("sea-temperature.csv", "--epochs 4"),
    "arrays": ("mnist-5k.npz", "--epochs 3"),
    "text": ("sonnets.txt", "--set width=16 --set layers=1 --set train.steps=130"),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_released_model_predicts_the_same(name):
    outcome = command("predict", RELEASED / name, SPECS / "data" / RUNS[name][0], "-o", "out.npy", "--threads", 1)
    assert outcome.status == 0, outcome.err
    expected = np.load(RELEASED / name / "expected.npy")
    np.testing.assert_allclose(np.load("out.npy").ravel()[: len(expected)], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", RUNS)
def test_a_released_checkpoint_resumes(name):
    shutil.copytree(RELEASED / name, "run")
    shutil.copytree(SPECS / "data", "specs/data")
    before = model_file.read(Path("run/checkpoint.safetensors"))[1]["run"]["progress"]["history"]
    options = "--out", "run", "--resume", "--threads", 1, "--json", *RUNS[name][1].split()
    history = command("train", shutil.copy("run/net.nn", "."), *options).json["history"]
    assert history[: len(before)] == before and len(history) > len(before)
    assert history[-1]["loss"] < 1.05 * before[-1]["loss"]
