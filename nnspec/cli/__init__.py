"""The `nnspec` command. Each command's module imports what is heavy only when it runs."""

import logging
import sys
from typing import Annotated

import typer

from nnspec.cli.output import say
from nnspec.errors import NnspecError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

COMMANDS: list = []
for command in COMMANDS:
    app.command(command.__name__.removesuffix("_"))(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"nnspec {version('nnspec')}")
        raise typer.Exit


@app.callback()
def _nnspec(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Describe a neural network in a small file; check it, inspect it and train it fast on a CPU."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    """Exits with 0; 1 for a fault in the spec, the data or the run; 2 for a wrong call; 130 after Ctrl-C."""
    logger, messages = logging.getLogger("nnspec"), _Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(messages)
    try:
        app(arguments, prog_name="nnspec")
    except (NnspecError, OSError, MemoryError) as error:
        say(describe(error))
        sys.exit(1)
    finally:
        logger.removeHandler(messages)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error.strerror}"
    text = str(error) or "out of memory"
    return text if text.startswith(("error[", "warning[")) else f"error: {text}"
