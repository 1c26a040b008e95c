"""Decoded images and tables, kept on disk so that they are decoded once and need not fit in memory."""

import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np

from nnspec.data.disk import rows_of_file
from nnspec.data.fields import Field, fits_in_memory
from nnspec.errors import NnspecError
from nnspec.user_cache import cache_folder

VERSION = 2  # raise it whenever the same files would be decoded differently

Decoder = Callable[[IO[bytes]], dict[str, Any]]
"""Writes an array's bytes, and returns notes for JSON that include its "shape" and "dtype"."""


def decoded(decode: Decoder, files: Iterable[Path | str], how: object, keep: bool) -> tuple[Field, dict[str, Any]]:
    """There is one entry for each `how`, and it is replaced when any of the files has changed."""
    if keep:
        try:
            return _kept(decode, _hash([VERSION, how]), _hash([_stamp(file) for file in files]))
        except OSError:
            pass  # the cache is full or read-only, which only costs time
    try:
        with tempfile.TemporaryFile() as stream:
            return _opened(stream, decode(stream))
    except OSError as error:
        help = "set NNSPEC_CACHE_DIR to a folder with enough free space"
        raise NnspecError(f"cannot store the decoded data: {error.strerror}", help) from None


def _kept(decode: Decoder, name: str, stamp: str) -> tuple[Field, dict[str, Any]]:
    from filelock import FileLock

    folder = cache_folder("data")
    folder.parent.mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(0o700, exist_ok=True)
    values, record = folder / f"{name}.bin", folder / f"{name}.json"
    with FileLock(folder / f"{name}.lock"):
        if values.exists() and record.exists():
            seal, _, notes = record.read_bytes().partition(b"\n")
            if seal.startswith(stamp.encode()) and seal == _seal(stamp, values, notes):
                with values.open("rb") as stream:
                    return _opened(stream, json.loads(notes))
        values.unlink(missing_ok=True)  # a process that has the old file mapped keeps it
        try:
            with values.open("w+b") as stream:
                notes = json.dumps(decode(stream)).encode()
                stream.flush()
                record.write_bytes(_seal(stamp, values, notes) + b"\n" + notes)
                return _opened(stream, json.loads(notes))
        except BaseException:
            values.unlink(missing_ok=True)
            raise


def _opened(stream: IO[bytes], notes: dict[str, Any]) -> tuple[Field, dict[str, Any]]:
    stream.flush()
    array = np.asarray(np.memmap(stream, notes["dtype"], "r", shape=tuple(notes["shape"])))  # entries never change
    return array if fits_in_memory(array) else rows_of_file(stream, "the cache of decoded data", 0, array), notes


def _seal(stamp: str, values: Path, notes: bytes) -> bytes:
    checksum = zlib.crc32(notes)
    with values.open("rb") as stream:
        while block := stream.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return f"{stamp} {checksum}".encode()


def _stamp(file: Path | str) -> tuple[int, ...]:
    status = os.stat(file)  # noqa: PTH116 (a Path for each of a million images is slow)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:32]
