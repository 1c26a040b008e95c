"""`nnspec fmt`."""

import difflib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.output import FAULTS, describe, say
from nnspec.errors import NnspecError


def fmt(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="Specs, or folders to search for them.", show_default="this folder"),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Change nothing; fail if a file is not formatted.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="As --check, and show what would change.")] = False,
) -> None:
    """Lay specs out in the standard style. Comments and meaning stay as they are."""
    specs = list(dict.fromkeys(spec for path in paths or [Path()] for spec in _specs(path)))
    only_looks, changed, faults = check or diff, 0, 0
    for spec in specs:
        try:
            changed += _format(spec, only_looks, diff)
        except FAULTS as fault:
            say(describe(fault))
            faults += 1
    counts = {"to reformat" if only_looks else "reformatted": changed, "with errors": faults}
    counts["already formatted"] = len(specs) - changed - faults
    say(", ".join(f"{count} {what}" for what, count in counts.items() if count) or "found no .nn file")
    if faults or (changed and only_looks):
        raise typer.Exit(1)


def _specs(path: Path) -> Iterator[Path]:
    """Hidden folders and Python environments are not searched."""
    if not path.is_dir():
        yield path
    for folder, folders, files in os.walk(path):
        ours = (name for name in folders if not name.startswith(".") and not Path(folder, name, "pyvenv.cfg").exists())
        folders[:] = sorted(ours)
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".nn") and not name.startswith("."))


def _format(path: Path, only_looks: bool, shows_diff: bool) -> bool:
    """Whether the file was not in the standard style."""
    from nnspec.frontend.files import read_source
    from nnspec.lsp.formatter import formatted

    source = read_source(path)
    text = formatted(source)
    if text == source.text:
        return False
    if shows_diff:
        before, after = source.text.split("\n"), text.split("\n")
        print(*difflib.unified_diff(before, after, str(path), str(path), lineterm=""), sep="\n")
    elif only_looks:
        print(f"would reformat {path}")
    else:
        _replace(path.resolve(), text)
        print(f"reformatted {path}")
    return True


def _replace(path: Path, text: str) -> None:
    """The file keeps its permissions, and Windows's line ends if it has them."""
    from nnspec.storage.model_file import write_atomically

    if not path.is_file() or not os.access(path, os.W_OK):
        raise NnspecError(f"{path} cannot be written to, so it stays as it is")
    line_end = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
    mode = path.stat().st_mode
    write_atomically(path, text.replace("\n", line_end).encode())
    path.chmod(mode)
