"""Arrays: from Python or a spec, in .npz and .npy files, and in MNIST's IDX files."""

import re
import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.config.request import DataRequest
from nnspec.data.fields import Field, mapped
from nnspec.data.files import entries, open_bytes, reading, suffix
from nnspec.data.parts import Part, Provenance, RawTarget, listed
from nnspec.data.spelling import tidy
from nnspec.errors import NnspecError

IDX_NAME = re.compile(r"(train|t10k|test)[-_](images|labels)[-_.]idx\d[-_.]ubyte(\.gz)?$", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PART_ENDINGS = {"train": ("", "_train"), "validation": ("_val", "_valid", "_validation"), "test": ("_test",)}


def as_array(values: Any, what: str) -> Field:
    if isinstance(values, np.memmap):
        return mapped(values)
    try:
        array = np.asarray(values)
        return np.array(array.tolist()) if array.dtype == object else array
    except ValueError:
        raise NnspecError(f"the rows of {what} differ in length") from None


def named_arrays(x: Any, y: Any, request: DataRequest) -> dict[str, Field]:
    """`x` and `y` are each one array, or a mapping from names to arrays."""
    arrays: dict[str, Field] = {}
    for default, given, wanted in ("x", x, request.inputs), ("y", y, request.targets):
        if isinstance(given, Mapping):
            arrays |= {name: as_array(values, name) for name, values in given.items()}
        elif given is not None:
            arrays[wanted[0].name if len(wanted) == 1 else default] = as_array(given, default)
    return arrays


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


def array_parts(arrays: Mapping[str, Field], request: DataRequest, source: str) -> dict[str, Part]:
    """Finds an array for each input and target: by its name, or as x and y where there is one of each."""
    parts = {}
    for part, endings in _PART_ENDINGS.items():
        find = partial(_find, arrays, endings)
        inputs = {want.name: find(want.name, "x" if len(request.inputs) == 1 else None) for want in request.inputs}
        if not any(inputs.values()):
            continue
        targets = {want.name: find(want.name, "y" if len(request.targets) == 1 else None) for want in request.targets}
        optional = {want.name for want in request.targets if want.kind is None}
        for default, found in ("x", inputs), ("y", targets):
            for name in (name for name, key in found.items() if key is None and name not in optional):
                raise _no_such_array(arrays, source, (default if len(found) == 1 else name) + endings[0])
        parts[part] = _part(arrays, inputs, targets, Provenance(source if part == "train" else f"{source} ({part})"))
    if not parts:
        raise _no_such_array(arrays, source, "x" if len(request.inputs) == 1 else request.inputs[0].name)
    return parts


def _find(arrays: Mapping[str, Field], endings: tuple[str, ...], name: str, default: str | None) -> str | None:
    keys = {key.lower(): key for key in arrays} | {key: key for key in arrays}
    candidates = (stem + ending for stem in (name, name.lower(), default) if stem for ending in endings)
    return next((keys[candidate] for candidate in candidates if candidate in keys), None)


def _no_such_array(arrays: Mapping[str, Field], source: str, name: str) -> NnspecError:
    return NnspecError(f"{source} has no array {name!r}", f"it has {listed(arrays) or 'none'}")


def _part(
    arrays: Mapping[str, Field], inputs: dict[str, str | None], targets: dict[str, str | None], origin: Provenance
) -> Part:
    used = {key: arrays[key] for key in (*inputs.values(), *targets.values()) if key}
    for key, array in used.items():
        if not array.shape or 0 in array.shape:
            raise NnspecError(f"{origin.name}: {key!r} holds no samples: its shape is {list(array.shape)}")
    counts = {key: len(array) for key, array in used.items()}
    if len(set(counts.values())) > 1:
        sizes = ", ".join(f"{key!r} has {count:,}" for key, count in counts.items())
        raise NnspecError(f"{origin.name}: the arrays differ in their number of samples: {sizes}")
    return Part(
        origin,
        {name: used[key] for name, key in inputs.items() if key},
        {name: raw_target(used[key], f"{origin.name}: {key!r}") for name, key in targets.items() if key},
        np.arange(max(counts.values())),
    )


def raw_target(array: Field, what: str) -> RawTarget:
    if array.dtype.kind in "biuf":
        return RawTarget(array)
    if array.dtype.kind not in "SUT":
        raise NnspecError(f"{what} must be numbers or words, but it holds {array.dtype.name} values")
    words, codes = np.unique(array[np.arange(len(array))], return_inverse=True)
    texts = [word.decode(errors="replace") if isinstance(word, bytes) else word for word in words.tolist()]
    return RawTarget(codes.reshape(array.shape), tuple(map(tidy, texts)))
