"""The shipped examples, with the files that they need."""

from pathlib import Path

from nnspec.bundled_files import SPECS
from nnspec.errors import NnspecError
from nnspec.storage.model_file import write_atomically
from nnspec.syntax import tree
from nnspec.syntax.parser import parse
from nnspec.syntax.source import Source

_FILE_KEYS = ("path", "test", "validation")


def _nodes(spec: Path) -> list[tree.SyntaxNode]:
    return list(tree.walk(parse(Source(spec.name, spec.read_text("utf-8")))))


def examples() -> dict[str, Path]:
    specs = sorted(SPECS.glob("*.nn"))
    return {spec.stem: spec for spec in specs if any(isinstance(node, tree.Net) for node in _nodes(spec))}


def _files(path: Path) -> set[Path]:
    if path.is_dir():
        return {file for file in path.rglob("*") if file.is_file()}
    if path.suffix != ".nn":
        return {path} if path.exists() else set()  # data that is too big to ship is not there
    named: list[tree.Expression] = [node.path for node in _nodes(path) if isinstance(node, tree.Import)]
    named += [node.value for node in _nodes(path) if isinstance(node, tree.Setting) and node.key.text in _FILE_KEYS]
    others = (path.parent / str(node.value) for node in named if isinstance(node, tree.LiteralExpr))
    return {path}.union(*map(_files, others))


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
            write_atomically(copy, file.read_bytes())
