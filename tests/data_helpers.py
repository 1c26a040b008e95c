"""Opening data as a network would, and looking at what it would be fed."""

import json

import numpy as np

from nnspec.config.data import DataSettings
from nnspec.config.request import DataRequest, InputRequest, TargetRequest
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.source import DataSource


def request(kind="classes", output=None, shape=None, ids=None, standardize=False):
    return DataRequest((InputRequest("x", shape, ids),), (TargetRequest("y", kind, output, standardize),))


def prepare(path=None, wanted=None, seed=0, inherited=None, **keys):
    for key in ("target", "drop", "categorical"):
        if key in keys and not isinstance(keys[key], tuple):
            keys[key] = (keys[key],)
    return DataSource(DataSettings(path=path, **keys)).prepare(wanted or request(), seed, inherited)


def stored(dataset):
    """The preprocessing after a trip through a model file."""
    return Preprocessing.from_json(json.loads(json.dumps(dataset.preprocessing.to_json(), sort_keys=True)))


def fed(split, epoch=None, positions=None):
    """Each input and then each target, one row a sample."""
    block = split.block(range(len(split)) if positions is None else positions, epoch)
    arrays = [*block.inputs.values(), *block.targets.values()]
    assert all(array.flags.c_contiguous and array.dtype in (np.float32, np.int32, np.uint8) for array in arrays)
    return [array[block.rows] for array in arrays]


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def csv_text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def warned(result, text):
    return any(text in warning for warning in result.warnings)
