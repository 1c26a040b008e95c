"""The shipped examples, with the files that they need."""

import re
import shutil
from pathlib import Path

from nnspec.bundled_files import SPECS
from nnspec.errors import NnspecError

_NAMED_FILE = re.compile(r'^[^#\n]*\b(?:import|(?:path|test|validation) *=) *"([^"]+)"', re.MULTILINE)
_NET = re.compile(r"^net\b", re.MULTILINE)


def examples() -> dict[str, Path]:
    return {spec.stem: spec for spec in sorted(SPECS.glob("*.nn")) if _NET.search(spec.read_text("utf-8"))}


def _files(path: Path) -> set[Path]:
    if path.is_dir():
        return {file for file in path.rglob("*") if file.is_file()}
    if path.suffix != ".nn":
        return {path} if path.exists() else set()  # data that is too big to ship is not there
    return {path}.union(*(_files(path.parent / name) for name in _NAMED_FILE.findall(path.read_text("utf-8"))))


def copy_example(spec: Path, destination: Path) -> None:
    """Copies its imports and data beside it. Nothing is written if a file would be lost."""
    copies = {file: destination.parent / file.relative_to(SPECS) for file in sorted(_files(spec))} | {spec: destination}
    for file, copy in copies.items():
        if copy.exists() and (copy.is_dir() or copy.read_bytes() != file.read_bytes()):
            raise NnspecError(f"{copy} already exists", "move it, or pass -o with a file in another folder")
    credits = destination.parent / "data" / "README.md"
    if any(file.suffix != ".nn" for file in copies):
        copies[SPECS / "data" / "README.md"] = credits
    for file, copy in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
