"""What the tests of training and of the commands share."""

import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import numpy as np

from nnspec.cli import main
from nnspec.storage import model_file

CLASSIFIER = "input x: [4]\ndense(5) -> tanh\ndense(3) -> softmax"
NOISY = "input x: [1, 6, 6]\nconv(3, 3) -> batchnorm -> relu -> flatten -> dropout(0.3)\ndense(3) -> softmax"


def spec(body, *train, data=None):
    text = f"net Tested {{\n{body}\n}}\ntrain {{\n" + "\n".join(train) + "\n}\n"
    return text + (f"data {{\n{data}\n}}\n" if data else "")


def blobs(count=50, seed=0):
    """Samples for CLASSIFIER that can be learned."""
    rng = np.random.default_rng(seed)
    y = np.arange(count) % 3
    return (rng.normal(size=(count, 4)) + 2 * np.eye(4)[y]).astype(np.float32), y


def pictures(count=60, seed=0):
    """uint8 samples for NOISY."""
    y = np.arange(count) % 3
    return (np.random.default_rng(seed).integers(100, size=(count, 6, 6)) + 60 * y[:, None, None]).astype(np.uint8), y


def assert_same(first, second):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_array_equal(first[name], second[name], name)


def assert_close(first, second, tolerance=2e-5):
    assert list(first) == list(second)
    for name in first:
        np.testing.assert_allclose(first[name], second[name], rtol=tolerance, atol=tolerance, err_msg=name)


def arrays_of(path):
    return dict(sorted(model_file.read(path)[0].items()))


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def command(*arguments):
    """Runs `nnspec` in this process."""
    out, err = StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as exit:
            return Outcome(exit.code, out.getvalue(), err.getvalue())
    raise AssertionError("main returned without a status")


def launch(*arguments, before=(), env=None, **options):
    """Starts `nnspec` as a process of its own."""
    line = [*before, sys.executable, "-m", "nnspec", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(line, text=True, env=os.environ | (env or {}), **pipes, **options)


def wait_for_line(process, start):
    for line in process.stderr:
        if line.startswith(start):
            return line
    raise AssertionError(f"the process ended before saying {start!r}")


def write_run(body=NOISY, *train, data="", name="net.nn"):
    """A spec with its data, in the working folder. The default has dropout, batchnorm and augmentation."""
    x, y = pictures()
    np.savez("pictures.npz", x=x, y=y)
    keys = dict(key.split(" = ") for key in ("optimizer = adam(0.01)", "batch = 8", "epochs = 4", *train))
    data = 'path = "pictures.npz"\nvalidation = 0.25\n' + (data or "augment = [flip, crop(pad=1)]")
    Path(name).write_text(spec(body, *map(" = ".join, keys.items()), data=data))
    return name


def assert_same_run(first, second):
    for name in "model.safetensors", "checkpoint.safetensors":
        assert_same(arrays_of(Path(first, name)), arrays_of(Path(second, name)))
    assert Path(first, "metrics.csv").read_text() == Path(second, "metrics.csv").read_text()
