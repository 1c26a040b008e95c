"""Results go to standard output; progress and messages go to standard error."""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnspec.data.spelling import printable
from nnspec.errors import NnspecError

if TYPE_CHECKING:
    from rich.console import Console

FAULTS = (NnspecError, OSError, MemoryError)  # shown as a message, without a traceback


def console(stderr: bool = False) -> Console:
    """Takes strings literally, since they may come from users' files. Style with rich.text.Text."""
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 1000)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def show(result: object) -> None:
    """Prints a result that may hold users' text, such as a path."""
    print(printable(str(result)))


def print_json(result: dict[str, Any]) -> None:
    print(to_json(result))


def to_json(value: Any) -> str:
    return json.dumps(_plain(value), default=str)


def _plain(value: Any) -> Any:
    """Arrays become lists, and NaN and infinity, which JSON lacks, become null."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error.strerror}"
    text = str(error) or "out of memory"
    return text if text.startswith(("error[", "warning[")) else f"error: {text}"


def refuse_to_replace(output: Path | None, *inputs: Path | None) -> None:
    """A slip in -o must not cost the user a spec, a model or their data."""
    if output and output.exists():
        is_input = any(path and path.exists() and output.samefile(path) for path in inputs)
        if is_input or output.suffix in (".nn", ".safetensors"):
            raise NnspecError(f"writing {output} would overwrite an input", "choose another name for -o")
