"""Arrays as small images that live inside a page."""

from __future__ import annotations

import base64
import struct
import zlib

import numpy as np

from nnspec.viz.markup import Markup, tag

_LONGEST_SIDE = 128  # larger images are thinned out, to keep the page small
_NEGATIVE, _POSITIVE = np.array([232, 113, 10]), np.array([37, 99, 235])
_CLASS_COLOURS = np.array(
    [
        *([30, 41, 59], [86, 180, 233], [230, 159, 0], [0, 158, 115], [240, 228, 66]),
        *([204, 121, 167], [0, 114, 178], [213, 94, 0], [200, 200, 200], [120, 70, 160]),
    ]
)


def image(rgb: np.ndarray, size: float, description: str) -> Markup:
    """`rgb` is [height, width, 3], from 0 to 255. It is shown with square cells, `size` pixels on its longer side."""
    stride = -(-max(rgb.shape[:2]) // _LONGEST_SIDE)
    height, width = (max(1, round(size * side / max(rgb.shape[:2]))) for side in rgb.shape[:2])
    encoded = base64.b64encode(_png(rgb[::stride, ::stride].round().astype(np.uint8))).decode()
    source = f"data:image/png;base64,{encoded}"
    return tag("img", src=source, width=width, height=height, alt=description, title=description)


def photo(values: np.ndarray, like: np.ndarray | None = None) -> np.ndarray:
    """[channels, height, width] as RGB. Unless they are bytes, the range of `like`, else their own, spans the greys."""
    like = values if like is None else like
    low, high = (0, 255) if like.dtype == np.uint8 else (like.min(), like.max())
    channels = values[:3] if len(values) in (3, 4) else values[:1].repeat(3, axis=0)
    levels = np.nan_to_num((channels.astype(float) - low) / ((high - low) or 1))
    return np.moveaxis(255 * levels.clip(0, 1), 0, -1)


def signed(values: np.ndarray) -> np.ndarray:
    """[height, width] as RGB: white for zero, blue above it and orange below."""
    shares = np.nan_to_num(values / (abs(values).max() or 1))[..., None]
    return 255 + abs(shares) * (np.where(shares > 0, _POSITIVE, _NEGATIVE) - 255)


def mask(classes: np.ndarray) -> np.ndarray:
    return _CLASS_COLOURS[classes.astype(int) % len(_CLASS_COLOURS)]


def _png(rgb: np.ndarray) -> bytes:
    """Importing Pillow for this would take longer than writing the whole report."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", rgb.shape[1], rgb.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rgb))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
