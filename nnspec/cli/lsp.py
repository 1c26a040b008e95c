"""`nnspec lsp`."""

from typing import Annotated

import typer


def lsp(
    stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True,  # some editors always pass it
) -> None:
    """Run the language server on standard input and output, for an editor."""
    from nnspec import extras

    extras.require("pygls", extra="lsp", purpose="the language server")

    from nnspec.lsp.server import server

    server.start_io()
