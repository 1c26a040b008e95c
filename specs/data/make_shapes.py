"""Draws the images and masks in shapes/: a disc and a box of random colours on a noisy background."""

from pathlib import Path

import numpy as np
from PIL import Image

COUNT, SIZE = 200, 32
DISC, BOX = 1, 2

random = np.random.default_rng(0)
ys, xs = np.mgrid[:SIZE, :SIZE]
for number in range(COUNT):
    mask = np.zeros((SIZE, SIZE), np.uint8)
    for kind in random.permutation([DISC, BOX]):
        y, x = random.integers(6, SIZE - 6, 2)
        radius = random.integers(4, 8)
        distance = np.hypot(ys - y, xs - x) if kind == DISC else np.maximum(abs(ys - y), abs(xs - x))
        mask[distance < radius + 0.5] = kind
    colours = np.vstack([random.integers(0, 3, (1, 3)), random.integers(3, 8, (2, 3))])
    image = (colours[mask] + random.integers(0, 2, (SIZE, SIZE, 1))) * 31
    for folder, pixels in (("images", image.astype(np.uint8)), ("masks", mask)):
        path = Path(__file__).parent / "shapes" / folder / f"{number:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, optimize=True)
