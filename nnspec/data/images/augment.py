"""Random flips and crops. A sample's draw depends only on the epoch and on its own number."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnspec.config.data import RandomCrop, RandomFlip
from nnspec.data.splits import Epoch, Purpose


@lru_cache(maxsize=1)
def draws(count: int, steps: int, epoch: Epoch) -> np.ndarray:
    """[sample, step, 2], uniform in [0, 1)."""
    return epoch.random(Purpose.AUGMENT).random((count, steps, 2), np.float32)


def augmented(
    images: np.ndarray, steps: tuple[RandomFlip | RandomCrop, ...], drawn: np.ndarray, black: np.ndarray
) -> np.ndarray:
    """Works on the last two axes, so that a mask moves as its image does. May overwrite `images`."""
    for number, step in enumerate(steps):
        if isinstance(step, RandomFlip):
            mirrored = drawn[:, number, 0] < 0.5
            images[mirrored] = images[mirrored][..., ::-1]
        else:
            images = _cropped(images, step.pad, drawn[:, number], black)
    return np.ascontiguousarray(images)


def _cropped(images: np.ndarray, pad: int, drawn: np.ndarray, black: np.ndarray) -> np.ndarray:
    *leading, height, width = images.shape
    padded = np.empty((*leading, height + 2 * pad, width + 2 * pad), images.dtype)
    padded[...] = black
    padded[..., pad : pad + height, pad : pad + width] = images
    top, left = (drawn.astype(float) * (2 * pad + 1)).astype(int).T
    windows = sliding_window_view(padded, (height, width), axis=(-2, -1))
    return windows[np.arange(len(images)), ..., top, left, :, :]
