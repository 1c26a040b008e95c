"""Images of more than 8 bits, EXIF tags, and folders with one class."""

import struct
import zlib
from dataclasses import replace

import numpy as np
import pytest
from data_helpers import fed, prepare, request, stored
from PIL import Image, ImageOps

from nnspec.config.data import DataSettings, Normalize
from nnspec.data.images.decoding import read_deep_image, read_image, usual_shape
from nnspec.data.samples import encode
from nnspec.data.source import DataSource
from nnspec.errors import NnspecError

LEVELS = np.random.default_rng(0).integers(0, 100, (6, 8, 10))
STANDARD = ((LEVELS - LEVELS.mean()) / LEVELS.std())[:, None]
LABELS = np.arange(6) // 3
DEEP = {
    "12 bits": (LEVELS + 500).astype(np.uint16),
    "int32": (LEVELS + 1_000_000).astype(np.int32),
    "negative": (LEVELS - 1000).astype(np.int32),
    "float": (LEVELS / 4 + 3000).astype(np.float32),
}


def folder(path, images, suffix=".tif"):
    for number, image in enumerate(images):
        (path / str(LABELS[number])).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path / f"{LABELS[number]}/{number}{suffix}")
    return path


@pytest.mark.parametrize("images", [*DEEP.values(), (LEVELS / 1e5).astype(np.float32)], ids=[*DEEP, "faint"])
def test_deep_images_keep_every_level(tmp_path, images):
    dataset = prepare(folder(tmp_path, images), validation=0.0)
    np.testing.assert_allclose(fed(dataset.train)[0], STANDARD, atol=1e-5)
    np.testing.assert_allclose(fed(encode(stored(dataset), tmp_path / "1/4.tif").split)[0], STANDARD[4:5], atol=1e-5)


@pytest.mark.parametrize("images", DEEP.values(), ids=DEEP)
def test_deep_arrays_are_standardised(tmp_path, images):
    np.savez(tmp_path / "a.npz", x=images[..., None] if images.dtype.kind == "f" else images, y=LABELS)
    np.testing.assert_allclose(fed(prepare(tmp_path / "a.npz", validation=0.0).train)[0], STANDARD, atol=1e-5)


def test_fit_standardises_deep_integers_once_and_leaves_floats_alone():
    wanted, images = request(output=(2,), shape=(1, 8, 10)), DEEP["12 bits"]
    first = stored(DataSource.from_arrays(images, LABELS).prepare(wanted, 0))
    second = DataSource.from_arrays(images[:2], LABELS[:2]).prepare(wanted, 0, first)
    np.testing.assert_allclose(fed(second.train)[0], STANDARD[:2], atol=1e-5)
    floats = DataSource.from_arrays(DEEP["float"], LABELS).prepare(wanted, 0)
    np.testing.assert_array_equal(fed(floats.train)[0][:, 0], DEEP["float"])


@pytest.mark.parametrize(
    ("normalize", "expected"),
    [(Normalize("unit"), 1), (Normalize("none"), 255), (Normalize("standard", (0,), (0.5,)), 2)],
)
def test_white_is_the_top_of_the_bits_in_use(tmp_path, normalize, expected):
    images = (LEVELS * 40).astype(np.uint16)
    wanted = request("binary", (1, 8, 10))
    x, y = fed(
        prepare(folder(tmp_path, images), wanted, validation=0.0, normalize=normalize, target_is_input=True).train
    )
    np.testing.assert_allclose(x[:, 0], images / 4095 * expected, rtol=1e-6)
    np.testing.assert_allclose(y[:, 0], images / 4095, rtol=1e-6)


def test_16_bit_colour(tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rgb = (LEVELS[:3] * 41).transpose(1, 2, 0).astype(">u2")
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 10, 8, 16, 2, 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in rgb)))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + rows + chunk(b"IEND", b""))
    np.testing.assert_array_equal(read_deep_image(str(tmp_path / "a.png"), (3, 8, 10)), LEVELS[:3] * 41)
    grey = read_deep_image(str(tmp_path / "a.png"), (1, 8, 10))[0]
    np.testing.assert_allclose(grey, rgb @ [0.299, 0.587, 0.114], rtol=1e-5)


def test_depths_mix_only_where_the_scale_is_clear(tmp_path):
    eight = (LEVELS * 2).astype(np.uint8)
    shallow, twelve = folder(tmp_path / "8", eight), folder(tmp_path / "12", DEEP["12 bits"])
    sixteen = folder(tmp_path / "16", eight.astype(np.uint16) * 257)
    for trained_on, given in (shallow, sixteen), (sixteen, shallow):
        dataset = prepare(trained_on, validation=0.0)
        np.testing.assert_array_equal(fed(encode(stored(dataset), given).split)[0], fed(dataset.train)[0])
    for trained_on, given in (shallow, twelve), (twelve, shallow):
        with pytest.raises(NnspecError, match=r"(?s)0\.tif has .*8 bits.*the same number of bits"):
            encode(stored(prepare(trained_on)), given)


def test_a_model_from_before_deep_images_still_gets_8_bits(tmp_path):
    model = stored(prepare(folder(tmp_path / "8", LEVELS.astype(np.uint8))))
    model = replace(model, inputs={"x": replace(model.inputs["x"], levels=None)})
    path = folder(tmp_path / "12", DEEP["12 bits"])
    resumed = DataSource(DataSettings(path, validation=0.0)).prepare(request(), 0, model, refit=False)
    for split in encode(model, path).split, resumed.train:
        np.testing.assert_array_equal(fed(split)[0][:, 0], np.rint(DEEP["12 bits"] / 257).astype(np.uint8), strict=True)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("name", "options"), [("a.png", {}), ("a.tif", {}), ("a.tif", {"compression": "tiff_lzw"})])
def test_every_orientation(tmp_path, orientation, name, options):
    image = Image.fromarray(LEVELS[0].astype(np.uint8))
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / name, exif=image.getexif(), **options)
    expected, file = np.asarray(ImageOps.exif_transpose(image))[None], str(tmp_path / name)
    assert usual_shape([file]) == expected.shape
    np.testing.assert_array_equal(read_image(file, expected.shape), expected)


def test_a_photo_with_a_wrong_tag_is_still_turned(tmp_path):
    tags = struct.pack("<HHII", 0x112, 3, 1, 6) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")  # a resolution as text
    picture = Image.linear_gradient("L").resize((16, 8))
    picture.save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4))
    picture.save(tmp_path / "b.png", exif=b"Exif\0\0nonsense")
    np.testing.assert_allclose(read_image(str(tmp_path / "a.jpg"), (1, 16, 8))[0], np.rot90(picture, -1), atol=6)
    np.testing.assert_array_equal(read_image(str(tmp_path / "b.png"), (1, 8, 16))[0], picture)


@pytest.mark.parametrize("level", ["unzipped", "train/unzipped"])
def test_an_extra_folder_level_is_named(tmp_path, level):
    folder(tmp_path / level, LEVELS.astype(np.uint8))
    with pytest.raises(NnspecError, match=r"(?s)only one folder, 'unzipped'.*extra folder level round '0', '1'"):
        prepare(tmp_path)


def test_one_class_is_no_classifier():
    with pytest.raises(NnspecError, match="is always '7'"):
        prepare(None, request(output=(1,)), x=[[1], [2]], y=[7, 7])
