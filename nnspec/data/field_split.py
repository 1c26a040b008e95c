"""The split that serves every source but text."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from nnspec.config.data import RandomCrop, RandomFlip
from nnspec.data.fields import Field, row_chunks, size_in_bytes
from nnspec.data.images.augment import augmented, draws
from nnspec.data.splits import BLOCK_BYTES, Epoch, SampleBlock, Split

MAX_ROWS = 2**24 - 1  # compiled code holds row numbers as float32


@dataclass(frozen=True)
class Augmentation:
    """`inputs` and `targets` name the fields that move, each with the value that pads it."""

    steps: tuple[RandomFlip | RandomCrop, ...] = ()
    inputs: Mapping[str, np.ndarray] = field(default_factory=dict)
    targets: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FieldSplit(Split):
    """Some rows of coded fields. Where those are all plain arrays, a block copies nothing."""

    inputs: dict[str, Field]
    targets: dict[str, Field]
    rows: np.ndarray
    augmentation: Augmentation = Augmentation()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def _fields(self) -> list[Field]:
        return [*self.inputs.values(), *self.targets.values()]

    @property
    def _in_memory(self) -> bool:
        return all(isinstance(values, np.ndarray) and len(values) <= MAX_ROWS for values in self._fields)

    @property
    def block_size(self) -> int:
        if self._in_memory and not self.augmentation.steps:
            return max(1, len(self))
        return max(1, BLOCK_BYTES // sum(size_in_bytes(values) // len(values) for values in self._fields))

    def fetch(self, samples: np.ndarray, epoch: Epoch | None) -> SampleBlock:
        rows, steps = self.rows.take(samples), self.augmentation.steps if epoch else ()
        if self._in_memory and not steps:
            return SampleBlock(_arrays(self.inputs), _arrays(self.targets), rows.astype(np.int32))
        block = SampleBlock(_taken(self.inputs, rows), _taken(self.targets, rows), np.arange(len(rows), dtype=np.int32))
        if epoch and steps:
            drawn = draws(len(self), len(steps), epoch)[samples]
            for arrays, moving in (block.inputs, self.augmentation.inputs), (block.targets, self.augmentation.targets):
                for name, black in moving.items():
                    arrays[name] = augmented(arrays[name], steps, drawn, black)
        return block

    def hashes(self) -> tuple[np.ndarray, np.ndarray]:
        """A hash of each sample's inputs, and one of its targets. This reads, and so checks, every value."""
        return _row_hashes(self.inputs, self.rows), _row_hashes(self.targets, self.rows)


def digest(*arrays: np.ndarray) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _arrays(fields: dict[str, Field]) -> dict[str, np.ndarray]:
    return {name: np.asarray(values) for name, values in fields.items()}


def _taken(fields: dict[str, Field], rows: np.ndarray) -> dict[str, np.ndarray]:
    return {name: np.ascontiguousarray(values[rows]) for name, values in fields.items()}


def _row_hashes(fields: dict[str, Field], rows: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(rows), np.uint64)
    for number, values in enumerate(fields.values()):
        row_bytes = size_in_bytes(values) // len(values)
        word = math.gcd(row_bytes, 8)
        weights = np.random.PCG64(number).random_raw((2, row_bytes // word)) | np.uint64(1)
        for some in row_chunks(np.arange(len(rows)), row_bytes):
            words = np.ascontiguousarray(values[rows[some]]).reshape(len(some), -1).view(f"u{word}") * weights[0]
            words ^= words >> np.uint64(32)  # or else two flipped sign bits would cancel
            hashes[some[0] : some[-1] + 1] += words @ weights[1]
    return hashes
