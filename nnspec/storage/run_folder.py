"""A run's folder: choosing it, locking it, and remembering where its data was."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nnspec.config.data import DataSettings, Normalize
from nnspec.errors import NnspecError
from nnspec.storage.loading import MODEL_FILE
from nnspec.storage.model_file import write_atomically

CHECKPOINT, METRICS, REPORT, RECORD, LOCK = "checkpoint.safetensors", "metrics.csv", "report.html", "run.json", ".lock"
RUNS = Path("runs")


@contextmanager
def claimed(name: str, out: Path | None, resume: bool) -> Iterator[Path]:
    """The folder, locked. If it was made here and nothing was saved in it, it is removed again."""
    from filelock import FileLock, Timeout

    is_new = not (out and out.exists())
    folder = out or (_latest(name) if resume else None) or _fresh(name)
    if folder.is_file():
        raise NnspecError(f"{folder} is a file, but a run needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise NnspecError(f"{folder} is in use by another training", "wait for it, or choose another --out") from None
    try:
        _refuse_to_overwrite(folder, resume)
        for partial in folder.glob(".*.partial"):  # left by a kill
            partial.unlink()
        yield folder
    finally:
        if is_new and [path.name for path in folder.iterdir()] == [LOCK]:
            with suppress(OSError):
                (folder / LOCK).unlink()
                folder.rmdir()
        lock.release()


def _refuse_to_overwrite(folder: Path, resume: bool) -> None:
    held = [name for name in (CHECKPOINT, MODEL_FILE, METRICS, REPORT, RECORD) if (folder / name).exists()]
    if held and not resume:
        raise NnspecError(f"{folder} already holds a run", "go on with it by adding --resume, or choose another --out")
    if held and CHECKPOINT not in held:
        raise NnspecError(f"{folder} holds {held[0]}, but no {CHECKPOINT} to resume from", "choose another --out")


def _fresh(name: str) -> Path:
    RUNS.mkdir(exist_ok=True)
    for number in itertools.count(_numbers(name)[-1] + 1 if _numbers(name) else 1):
        with suppress(FileExistsError):
            _numbered(name, number).mkdir()
            break
    return _numbered(name, number)


def _latest(name: str) -> Path | None:
    folders = [_numbered(name, number) for number in _numbers(name)]
    return folders[-1] if folders else None


def _numbered(name: str, number: int) -> Path:
    return RUNS / (name if number == 1 else f"{name}-{number}")


def _numbers(name: str) -> list[int]:
    matches = (re.fullmatch(rf"{re.escape(name)}(?:-([1-9]\d*))?", path.name) for path in RUNS.glob("*"))
    return sorted(int(match[1] or 1) for match in matches if match)


def record_data(folder: Path, data: DataSettings, seed: int, fingerprint: dict[str, str]) -> None:
    """What `eval` needs to find the same rows again. It stays out of the model file, since it has local paths."""
    settings = {key: value for key, value in asdict(data).items() if key != "augment"}
    paths = {key: str(value.resolve()) for key, value in settings.items() if isinstance(value, Path)}
    record = {"data": settings | paths, "paths": list(paths), "seed": seed, "fingerprint": fingerprint}
    write_atomically(folder / RECORD, json.dumps(record, indent=1).encode())


def recorded_data(folder: Path) -> tuple[DataSettings, int, dict[str, str]]:
    """The data's settings, the seed of its split, and its fingerprint."""
    if not (folder / RECORD).exists():
        raise NnspecError("a model file does not know where its data is", "name the data, or give the run's folder")
    try:
        record = json.loads((folder / RECORD).read_bytes())
        settings = _with_tuples(record["data"])
        settings.update({key: Path(settings[key]) for key in record["paths"]})
        settings["normalize"] = settings["normalize"] and Normalize(**_with_tuples(settings["normalize"]))
        return DataSettings(**settings), record["seed"], record["fingerprint"]
    except (ValueError, LookupError, TypeError):
        raise NnspecError(f"{folder / RECORD} is damaged", "name the data instead") from None


def _with_tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in record.items()}
