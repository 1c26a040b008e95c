"""Image files as arrays. Training and predicting both come through here."""

import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps

from nnspec.config.request import Shape
from nnspec.data.cache import decoded
from nnspec.data.fields import Field, computed
from nnspec.data.progress import progress_bar
from nnspec.errors import NnspecError

LARGEST_SIDE = 224  # of an input whose size is left to the images
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_FILES_AT_ONCE = 64
_WORTH_KEEPING = 2**20  # bytes of pixels
_WORTH_THREADS = 2**14  # bytes in a file; smaller ones keep Python busier than the decoder


def stack(
    folder: Path, files: Sequence[str], read: Callable[[str, Shape], np.ndarray], row: Shape, dtype: str, progress: bool
) -> Field:
    """A row for each file. All are decoded when the first is asked for."""

    def decode(stream: IO[bytes]) -> dict[str, Any]:
        with (
            progress_bar(f"Reading {folder}", len(files), progress) as advance,
            ThreadPoolExecutor(os.cpu_count()) as pool,
        ):
            each = pool.map if Path(files[0]).stat().st_size > _WORTH_THREADS else map
            for start in range(0, len(files), _FILES_AT_ONCE):
                for pixels in each(read, files[start : start + _FILES_AT_ONCE], repeat(row)):
                    stream.write(pixels.tobytes())
                advance(start)
        return {"shape": (len(files), *row), "dtype": dtype}

    @functools.cache
    def stored() -> Field:
        keep = len(files) * math.prod(row) > _WORTH_KEEPING
        return decoded(decode, files, (str(folder.resolve()), read.__name__, row), keep)[0]

    return computed(len(files), row, dtype, lambda rows: stored()[rows])


@contextmanager
def _opened(file: str) -> Iterator[Image.Image]:
    try:
        with Image.open(file) as image:
            yield image
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        cause = "it is not an image that Pillow knows" if isinstance(error, Image.UnidentifiedImageError) else error
        raise NnspecError(f"cannot read the image {file}: {cause}", "replace or remove it") from None


def usual_shape(files: Sequence[str]) -> Shape:
    """The commonest size, and one channel if all are grey. Judged by a few hundred of the files."""
    sizes, grey = Counter[tuple[int, int]](), True
    for file in files[:: len(files) // 256 + 1]:
        with _opened(file) as image:
            turned = image.getexif().get(Image.ExifTags.Base.Orientation) in (5, 6, 7, 8)
            sizes[image.size if turned else (image.height, image.width)] += 1
            grey &= Image.getmodebase(image.mode) == "L" and image.mode != "P"
    size = sizes.most_common(1)[0][0]
    shrink = min(1, LARGEST_SIDE / max(size))
    return (1 if grey else 3, *(max(1, round(side * shrink)) for side in size))


def read_image(file: str, shape: Shape) -> np.ndarray:
    channels, height, width = shape
    with _opened(file) as opened:
        opened.draft(None, (2 * max(height, width),) * 2)  # a large JPEG decodes much faster at a fraction of its size
        ImageOps.exif_transpose(opened, in_place=True)
        image = _eight_bits(opened)
        if image.has_transparency_data and channels != 4:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if image.mode != _MODES[channels]:
            image = image.convert(_MODES[channels])
        if image.size != (width, height):
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def _eight_bits(image: Image.Image) -> Image.Image:
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"its values are not between 0 and {white}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def read_mask(file: str, shape: Shape) -> np.ndarray:
    """Class ids: grey levels, or positions in the palette."""
    with _opened(file) as image:
        if image.format == "JPEG":
            raise ValueError("JPEG blurs the class ids of a mask, so masks must be saved as PNG")
        ids = np.asarray(ImageOps.exif_transpose(image).resize((shape[1], shape[0]), Image.Resampling.NEAREST))
        if ids.ndim == 3:
            colours = ids[..., :3] if ids.shape[2] > 2 else ids[..., :1]
            if (colours != colours[..., :1]).any():
                raise ValueError("a mask holds class ids, as grey levels or in a palette, but this one is in colour")
            ids = ids[..., 0]
        return ids.astype(np.uint16)
