"""`nnspec compile`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from nnspec.cli.opening import open_model
from nnspec.cli.options import Json, Set, SpecPath, Threads
from nnspec.cli.output import print_json, refuse_to_replace, say


def compile_(
    spec: SpecPath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.py", help="Else it goes to standard output.")
    ] = None,
    threads: Threads = None,
    set_: Set = None,
    json: Json = False,
) -> None:
    """Write the generated module of a training step, and fill the cache with its kernels."""
    from nnspec.storage.model_file import write_atomically
    from nnspec.training.precompile import precompile

    refuse_to_replace(output, spec)
    start = time.monotonic()
    source = precompile(open_model(spec, set_, threads=threads).learner)
    if output:
        write_atomically(output, source.encode())
    if json:
        print_json({"module": output} if output else {"source": source})
    elif not output:
        print(source, end="")
    say(f"compiled in {time.monotonic() - start:.1f} s" + (f"; the module is {output}" if output else ""))
