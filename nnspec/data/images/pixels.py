"""One image file, as a viewer shows it. Training and predicting both come through here."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps

from nnspec.config.request import Shape
from nnspec.errors import NnspecError

LARGEST_SIDE = 224  # of an input whose size is left to the images
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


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
