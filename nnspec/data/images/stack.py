"""Many image files as one field, decoded once."""

import functools
import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

import numpy as np

from nnspec.config.request import Shape
from nnspec.data.cache import decoded
from nnspec.data.fields import Field, computed
from nnspec.data.progress import progress_bar

Reader = Callable[..., np.ndarray]
_FILES_AT_ONCE = 64
_WORTH_KEEPING = 2**20  # pixels
_WORTH_THREADS = 2**14  # bytes in a file; smaller ones keep Python busier than the decoder


def stack(
    folder: Path, files: Sequence[str], row: Shape, dtype: str, progress: bool, read: Reader, **options: Any
) -> Field:
    """`read(file, row, **options)` for each file. All are decoded when the first is asked for."""

    def decode(stream: IO[bytes]) -> dict[str, Any]:
        bar = progress_bar(f"Reading {folder}", len(files), progress)
        with bar as advance, ThreadPoolExecutor(os.cpu_count()) as pool:
            each = pool.map if Path(files[0]).stat().st_size > _WORTH_THREADS else map
            for start in range(0, len(files), _FILES_AT_ONCE):
                for pixels in each(lambda file: read(file, row, **options), files[start : start + _FILES_AT_ONCE]):
                    stream.write(pixels.tobytes())
                advance(start)
        return {"shape": (len(files), *row), "dtype": dtype}

    @functools.cache
    def stored() -> Field:
        keep = len(files) * math.prod(row) > _WORTH_KEEPING
        return decoded(decode, files, (str(folder.resolve()), read.__name__, row, options), keep)[0]

    return computed(len(files), row, dtype, lambda rows: stored()[rows])
