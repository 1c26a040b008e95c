"""`nnspec fetch`."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.output import say, show
from nnspec.data.downloads import DOWNLOADS, download


def fetch(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {', '.join(DOWNLOADS)}.", show_default=False)],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Where to put it.", show_default="data/NAME")
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Another address that has the same files.", show_default=False)
    ] = None,
) -> None:
    """Download a public data set, verify its checksums, and print its path."""
    if name not in DOWNLOADS:
        raise typer.BadParameter(f"{name!r} is not one of {', '.join(DOWNLOADS)}", param_hint="NAME")
    say(f"Fetching {name}: {DOWNLOADS[name].credit}")
    show(download(DOWNLOADS[name], output or Path("data", name), mirror))
