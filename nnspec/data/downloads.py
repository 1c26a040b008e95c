"""Public data sets that are too big to ship."""

from dataclasses import dataclass
from pathlib import Path

from nnspec.errors import NnspecError


@dataclass(frozen=True)
class Download:
    credit: str
    address: str
    checksums: dict[str, str]


def _idx_files(*md5s: str) -> dict[str, str]:
    names = [f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
    return {name: f"md5:{md5}" for name, md5 in zip(names, md5s)}


DOWNLOADS = {
    "mnist": Download(
        "70,000 handwritten digits, by LeCun, Cortes and Burges",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        _idx_files(
            "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "d53e105ee54ea40749a09fcbcd1e9432",
            "9fb629c4189551a2d022fa330f9573f3",
            "ec29112dd5afa0611ce80d1b7f02629c",
        ),
    ),
    "fashion-mnist": Download(
        "70,000 pictures of clothes, by Xiao, Rasul and Vollgraf (Zalando Research)",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        _idx_files(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
    ),
    "tinyshakespeare": Download(
        "1.1 MB of Shakespeare's plays, compiled by Andrej Karpathy",
        "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/",
        {"input.txt": "sha256:86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"},
    ),
}


def download(published: Download, folder: Path, mirror: str | None = None) -> Path:
    """Returns what to give as `path`. A file that is already there is checked, and never overwritten."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    for name, checksum in published.checksums.items():
        algorithm, _, digest = checksum.partition(":")
        if (folder / name).exists() and pooch.file_hash(str(folder / name), algorithm) != digest:
            raise NnspecError(f"{folder / name} exists, and is not the published file", "move it, or choose another -o")
        address = f"{(mirror or published.address).rstrip('/')}/{name}"
        try:
            pooch.retrieve(address, checksum, name, folder)
        except (OSError, ValueError) as error:
            if "hash of downloaded file" in str(error):
                raise NnspecError(f"{address} does not have the published checksum, so it was not kept") from None
            raise NnspecError(f"cannot download {address}: {error}", "--mirror takes another address") from None
    return folder / next(iter(published.checksums)) if len(published.checksums) == 1 else folder
