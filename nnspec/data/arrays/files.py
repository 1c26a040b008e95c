"""Arrays in .npz and .npy files, and in MNIST's IDX files."""

import re
import zipfile
from pathlib import Path

import numpy as np

from nnspec.data.fields import Field, mapped
from nnspec.data.files import entries, open_bytes, reading, suffix
from nnspec.errors import NnspecError

IDX_NAME = re.compile(r"(train|t10k|test)[-_](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_arrays(path: Path) -> dict[str, Field]:
    if not path.is_dir():
        return _read_numpy(path, "x")
    arrays: dict[str, Field] = {}
    for file in map(Path, entries(path)):
        if suffix(file) == ".npy":
            arrays |= _read_numpy(file, file.stem)
        elif match := IDX_NAME.search(file.name):
            name = "x" if match[2].lower() == "images" else "y"
            arrays[name if match[1].lower() == "train" else f"{name}_test"] = _read_idx(file)
    return arrays


def _read_numpy(path: Path, name: str) -> dict[str, Field]:
    try:
        with reading(path):
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
            if isinstance(loaded, np.memmap):
                return {name: mapped(loaded)}
            with loaded:
                return dict(loaded)
    except MemoryError:
        raise NnspecError(f"{path} does not fit in memory", "a folder of .npy files is read from disk") from None
    except (ValueError, zipfile.BadZipFile) as error:
        if "object" in str(error).lower():
            message = f"{path} holds Python objects, which are not safe to load"
            raise NnspecError(message, "save numbers with astype(float), and words with astype(str)") from None
        raise NnspecError(f"{path} is damaged, or is not a NumPy file") from None


def _read_idx(path: Path) -> np.ndarray:
    with reading(path), open_bytes(path) as stream:
        content = stream.read()
    try:
        dtype, axes = _IDX_TYPES[content[2]], content[3]
        return np.frombuffer(content, dtype, offset=4 + 4 * axes).reshape(np.frombuffer(content, ">u4", axes, 4))
    except (LookupError, ValueError):
        raise NnspecError(f"{path} is damaged, or is not an IDX file") from None
