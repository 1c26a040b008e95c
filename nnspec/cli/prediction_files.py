"""`predict`'s results as files, written piece by piece so that they need not fit in memory."""

import io
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from nnspec.cli.output import to_json
from nnspec.cli.prediction_table import write_table
from nnspec.errors import NnspecError
from nnspec.model import Model
from nnspec.runtime.predictions import Answers
from nnspec.storage.model_file import atomic_file

Key = TypeVar("Key")


def write_file(path: Path, model: Model, pieces: Iterator[Answers], layers: bool) -> None:
    suffix = path.suffix.lower()
    with atomic_file(path) as file:
        if suffix in (".npy", ".npz"):
            _write_arrays(file, suffix, model, pieces, layers)
            return
        text = io.TextIOWrapper(file, "utf-8", newline="")
        if suffix == ".json":
            write_json(text, model, pieces)
        else:
            write_table(text, model, pieces, layers, "\t" if suffix == ".tsv" else ",")
        text.detach()


def _write_arrays(file: IO[bytes], suffix: str, model: Model, pieces: Iterator[Answers], layers: bool) -> None:
    first, codings = next(pieces), {} if layers else model.preprocessing.targets
    if suffix == ".npy" and len(first.outputs) > 1:
        raise NnspecError(f"a .npy file holds one array, but there are {len(first.outputs)}", "write a .npz file")
    in_units = (
        {name: codings[name].to_units(values) if name in codings else values for name, values in piece.outputs.items()}
        for piece in chain([first], pieces)
    )
    count = len(first.samples.split)
    if suffix == ".npy":
        _write_npy(file, (array for arrays in in_units for array in arrays.values()), count)
        return
    with zipfile.ZipFile(file, "w") as archive:
        for name, chunks in _one_after_another(in_units):
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write_npy(member, chunks, count)


def _write_npy(file: IO[bytes], chunks: Iterable[np.ndarray], count: int) -> None:
    for number, chunk in enumerate(chunks):
        if not number:
            header = {"descr": chunk.dtype.str, "fortran_order": False, "shape": (count, *chunk.shape[1:])}
            np.lib.format.write_array_header_1_0(file, header)
        file.write(chunk.tobytes())


def write_json(stream: IO[str], model: Model, pieces: Iterator[Answers]) -> None:
    """One object. `outputs` and `predictions` are each a list, or a list by name where there are several."""
    first, labels = next(pieces), list[str]()
    names = list(first.outputs)

    def arrays(piece: Answers) -> dict[tuple[str, str], np.ndarray]:
        labels.extend(piece.samples.labels or ())
        return {(key, name): getattr(piece, key)[name] for key in ("outputs", "predictions") for name in names}

    for number, ((key, name), chunks) in enumerate(_one_after_another(map(arrays, chain([first], pieces)))):
        stream.write(", " if number else "{")
        if name == names[0]:
            stream.write(f'"{key}": ' + "{" * (len(names) > 1))
        stream.write(f"{to_json(name)}: [" if len(names) > 1 else "[")
        rows = (to_json(some)[1:-1] for chunk in chunks for some in _in_slices(chunk))
        stream.writelines(", " * bool(position) + text for position, text in enumerate(rows))
        stream.write("]}" if name == names[-1] and len(names) > 1 else "]")
    for key, value in ("classes", model.classes), ("labels", labels or None):
        if value is not None:
            stream.write(f', "{key}": {to_json(value)}')
    stream.write("}\n")


def _in_slices(chunk: np.ndarray) -> list[np.ndarray]:
    """As Python's floats, values take ten times the memory."""
    return np.array_split(chunk, min(len(chunk), 1 + chunk.size // 2**16))


def _one_after_another(pieces: Iterator[Mapping[Key, np.ndarray]]) -> Iterator[tuple[Key, Iterator[np.ndarray]]]:
    """Each array's chunks, to be used up in turn. While the first array's are made, the others wait on disk."""
    first = next(pieces)
    leader, *others = first
    with ExitStack() as stack:
        waiting = {key: stack.enter_context(tempfile.TemporaryFile()) for key in others}
        count = 0

        def leading_chunks() -> Iterator[np.ndarray]:
            nonlocal count
            for piece in chain([first], pieces):
                count += 1
                for key, file in waiting.items():
                    np.save(file, piece[key])
                yield piece[leader]

        yield leader, leading_chunks()
        for key, file in waiting.items():
            file.seek(0)
            yield key, (np.load(file) for _ in range(count))
