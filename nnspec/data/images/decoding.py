"""One image file as an array. Training and predicting both come through here.

An image is deep if it has more than 8 bits for each channel: 12 or 16, 32-bit integers, or floats.
"""

import struct
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from nnspec.config.request import Shape
from nnspec.errors import NnspecError

LARGEST_SIDE = 224  # of an input whose size is left to the images
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)  # Pillow's weights for grey
_ONE_DEPTH = "save all the images, to train on and to predict, with the same number of bits"
_UPRIGHT = {  # for each EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextmanager
def _opened(file: str) -> Iterator[ImageFile.ImageFile]:
    try:
        # Given a name, Pillow maps an uncompressed file, and garbles it if it is also rotated.
        with Path(file).open("rb") as stream, Image.open(stream) as image:
            yield image
    except (NnspecError, MemoryError):
        raise
    except Exception as error:  # Pillow raises nearly any type for a damaged file
        cause = "it is not an image that Pillow knows" if isinstance(error, Image.UnidentifiedImageError) else error
        raise NnspecError(f"cannot read the image {file}: {cause}", "replace or remove it") from None


def _orientation(image: Image.Image) -> int:
    """What is still to be done: Pillow turns a TIFF itself. As in a viewer, a damaged tag counts as none."""
    with suppress(SyntaxError, struct.error):
        found = 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation)
        return found if isinstance(found, int) else 1
    return 1


def _upright(image: Image.Image) -> Image.Image:
    """ImageOps.exif_transpose also writes the tags back, and fails on those that cameras get wrong."""
    image.load()
    turn = _UPRIGHT.get(_orientation(image))
    return image if turn is None else image.transpose(turn)


def _sample(files: Sequence[str]) -> Iterator[str]:
    return iter(files[:: len(files) // 256 + 1])


def usual_shape(files: Sequence[str]) -> Shape:
    """The commonest size, and one channel if all are grey. Judged by a few hundred of the files."""
    sizes, grey = Counter[tuple[int, int]](), True
    for file in _sample(files):
        with _opened(file) as image:
            sizes[image.size if _orientation(image) in (5, 6, 7, 8) else (image.height, image.width)] += 1
            grey &= Image.getmodebase(image.mode) == "L" and image.mode != "P"
    size = sizes.most_common(1)[0][0]
    shrink = min(1, LARGEST_SIDE / max(size))
    return (1 if grey else 3, *(max(1, round(side * shrink)) for side in size))


def are_deep(files: Sequence[str]) -> bool:
    for file in _sample(files):
        with _opened(file) as image:
            if not (_is_deep_grey(image) or _deep_colour_mode(image)):
                return False
    return True


def deep_dtype(files: Sequence[str]) -> str:
    """Float32 has too few digits for 32-bit integers."""
    with _opened(files[0]) as image:
        return "float64" if image.mode == "I" else "float32"


def _is_deep_grey(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _deep_colour_mode(image: ImageFile.ImageFile) -> str | None:
    """Pillow's name for how 16-bit colour lies in the file, such as RGB;16B."""
    arguments = image.tile[0].args if image.tile else None
    mode = str(arguments[0] if isinstance(arguments, tuple) else arguments)
    return mode if mode[:-1] in ("RGB;16", "RGBA;16", "RGBX;16") and mode[-1] in "BLN" else None


def read_image(file: str, shape: Shape, strict: bool = False) -> np.ndarray:
    """8 bits, as a viewer shows it. `strict` refuses a deep image that would come out nearly black."""
    channels, height, width = shape
    with _opened(file) as opened:
        opened.draft(None, (2 * max(height, width),) * 2)  # a large JPEG decodes much faster at a fraction of its size
        is_deep = _is_deep_grey(opened) or _deep_colour_mode(opened)
        image = _eight_bits(_upright(opened))
        if strict and is_deep and np.asarray(image).max() <= 16:
            raise NnspecError(f"{file} has more than 8 bits, and would be nearly black among 8-bit images", _ONE_DEPTH)
        if image.has_transparency_data and channels != 4:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if image.mode != _MODES[channels]:
            image = image.convert(_MODES[channels])
        if image.size != (width, height):
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def _eight_bits(image: Image.Image) -> Image.Image:
    if not _is_deep_grey(image):
        return image
    values = np.asarray(image)
    white = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise ValueError(f"it is among 8-bit images, but its values are not between 0 and {white}")
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def read_deep_image(file: str, shape: Shape, white: float | None = None, as_type: str = "float32") -> np.ndarray:
    """The file's own values. An 8-bit image is stretched to `white`, where that is known."""
    channels, height, width = shape
    with _opened(file) as image:
        if _is_deep_grey(image):
            values = np.asarray(_upright(image), as_type)[..., None]
        elif mode := _deep_colour_mode(image):
            values = np.asarray(_upright(image), np.float32) * 256 + _low_bytes(file, mode)
        elif white:
            return read_image(file, shape).astype(as_type) * (white / 255)
        else:
            message = f"{file} has 8 bits, but the images trained on have more, on an unknown scale"
            raise NnspecError(message, _ONE_DEPTH)
    low = values.min() if values.dtype == "float64" else 0  # Pillow resizes in float32
    planes = (_with_channels(values, channels) - low).astype(np.float32, copy=False).transpose(2, 0, 1)
    resized = (Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR) for plane in planes)
    return np.stack(list(map(np.asarray, resized)), dtype=as_type) + low


def _with_channels(values: np.ndarray, channels: int) -> np.ndarray:
    """[height, width, channels], from grey, RGB or 16-bit RGBA."""
    if values.shape[2] == channels:
        return values
    if values.shape[2] == 4:
        opacity = values[..., 3:] / 65535
        return _with_channels(values[..., :3] * opacity + 65535 * (1 - opacity), channels)
    if channels == 1:
        return values @ _LUMA
    colours = np.broadcast_to(values, (*values.shape[:2], 3))
    return np.dstack([colours, np.full_like(values[..., :1], 65535)])[..., :channels]


def _low_bytes(file: str, mode: str) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour, so it keeps the low one when told the opposite byte order."""
    is_big = mode.endswith("B") or (mode.endswith("N") and sys.byteorder == "big")
    swapped = mode[:-1] + ("L" if is_big else "B")
    with _opened(file) as image:
        image.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
            for tile in image.tile
        ]
        return np.asarray(_upright(image))


def read_mask(file: str, shape: Shape) -> np.ndarray:
    """Class ids: grey levels, or positions in the palette. An id of -1 becomes 65535."""
    with _opened(file) as image:
        if image.format == "JPEG":
            raise ValueError("JPEG blurs the class ids of a mask, so masks must be saved as PNG")
        ids = np.asarray(_upright(image).resize((shape[1], shape[0]), Image.Resampling.NEAREST))
        if ids.ndim == 3:
            colours = ids[..., :3] if ids.shape[2] > 2 else ids[..., :1]
            if (colours != colours[..., :1]).any():
                raise ValueError("a mask holds class ids, as grey levels or in a palette, but this one is in colour")
            ids = ids[..., 0]
        for odd in ids[~((ids >= -1) & (ids <= 65535) & (ids == np.floor(ids)))] if ids.itemsize > 2 else ():
            raise ValueError(f"a mask holds class ids from 0 to 65535, but this one holds {odd:g}")
        return ids.astype(np.int32).astype(np.uint16)
