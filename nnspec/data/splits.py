"""Training, validation and test samples, in the form that a compiled step reads."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np

BLOCK_BYTES = 16 * 2**20
Positions = range | np.ndarray


class Purpose(IntEnum):
    """Keeps the random streams of one seed apart."""

    SPLIT = 0
    ORDER = 1
    OFFSET = 2
    AUGMENT = 3


@dataclass(frozen=True)
class Epoch:
    """One training pass. It alone decides the samples' order, their augmentation and where text is cut."""

    seed: int
    number: int
    shuffle: bool = True

    def random(self, purpose: Purpose) -> np.random.Generator:
        return np.random.default_rng([self.seed % 2**64, self.number, purpose])


@dataclass(frozen=True)
class SampleBlock:
    """C-contiguous arrays by name (uint8 for images, else float32), and the int32 row of each sample in them."""

    inputs: dict[str, np.ndarray]
    targets: dict[str, np.ndarray]
    rows: np.ndarray


class Split(ABC):
    """A fixed number of samples. Without an epoch they come in the data's order, and are not augmented."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def block_size(self) -> int:
        """How many positions to ask for at a time; any number works."""

    @abstractmethod
    def fetch(self, samples: np.ndarray, epoch: Epoch | None) -> SampleBlock:
        """The samples with these numbers."""

    def block(self, positions: Positions, epoch: Epoch | None = None) -> SampleBlock:
        """The samples at these positions of the epoch's order. Each is the same however the positions are cut."""
        cut = slice(positions.start, positions.stop, positions.step) if isinstance(positions, range) else positions
        return self.fetch(_order(len(self), epoch)[cut] if epoch and epoch.shuffle else np.r_[cut], epoch)

    def blocks(self, cuts: Iterable[Positions] | None = None, epoch: Epoch | None = None) -> Iterator[SampleBlock]:
        """A block for each cut, or for the whole split. The next is made on a thread while this one is in use."""
        if cuts is None:
            cuts = (range(len(self))[start : start + self.block_size] for start in range(0, len(self), self.block_size))
        with ThreadPoolExecutor(1, "nnspec-read-ahead") as reader:
            ready = None
            for cut in cuts:
                following = reader.submit(self.block, cut, epoch)
                if ready:
                    yield ready.result()
                ready = following
            if ready:
                yield ready.result()


@lru_cache(maxsize=1)
def _order(count: int, epoch: Epoch) -> np.ndarray:
    return epoch.random(Purpose.ORDER).choice(count, count, replace=False)  # quicker than `permutation`
