"""`nnspec draw`."""

from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.options import ModelOrSpecPath, Set, overrides
from nnspec.cli.output import refuse_to_replace


def _check_suffix(output: Path | None) -> Path | None:
    if output and output.suffix.lower() != ".svg":
        raise typer.BadParameter("the picture is an SVG, so its name must end in .svg")
    return output


def draw(
    path: ModelOrSpecPath,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.svg", callback=_check_suffix, help="Else to standard output."),
    ] = None,
    depth: Annotated[
        int | None, typer.Option(min=0, help="Open blocks only this deep; 0 makes each one box.", show_default="all")
    ] = None,
    columns: Annotated[
        int | None, typer.Option(min=1, help="Cut the network into this many columns.", show_default="to fit a slide")
    ] = None,
    set_: Set = None,
) -> None:
    """Draw the network as an SVG, with the shapes on its arrows and its blocks as groups."""
    from nnspec.cli.networks import open_network
    from nnspec.storage.model_file import write_atomically
    from nnspec.viz import drawing

    refuse_to_replace(output, path)
    _, network, _ = open_network(path, overrides(set_))
    picture = drawing.draw(network, depth, columns)
    if output:
        write_atomically(output, f"{picture}\n".encode())
    else:
        print(picture.encode("ascii", "xmlcharrefreplace").decode())  # right whatever the terminal's encoding is
