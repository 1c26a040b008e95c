"""`nnspec compile`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nnspec.cli.opening import open_model
from nnspec.cli.options import Json, Set, SpecPath, Threads
from nnspec.cli.output import print_json, refuse_to_replace, say

if TYPE_CHECKING:
    from nnspec.backends.protocol import Executable
    from nnspec.model import Model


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

    refuse_to_replace(output, spec)
    start = time.monotonic()
    source = _main_program(open_model(spec, set_, threads=threads)).source
    if output:
        write_atomically(output, source.encode())
    if json:
        print_json({"module": output} if output else {"source": source})
    elif not output:
        print(source, end="")
    say(f"compiled in {time.monotonic() - start:.1f} s" + (f"; the module is {output}" if output else ""))


def _main_program(model: "Model") -> "Executable":
    """A training step; or inference, if there is nothing to train or a layer blocks the gradient."""
    from nnspec.graph.objective import blocked_gradients
    from nnspec.runtime import inference
    from nnspec.training.process_group import ProcessGroup
    from nnspec.training.progress import Progress
    from nnspec.training.steppers import stepper
    from nnspec.training.trainer import Trainer

    resolved, path, task = model.resolved, model.spec.data.path, model.resolved.task()
    if not task.learned or any(
        found.severity == "error" for found in blocked_gradients(task.network, resolved.settings)
    ):
        return inference.outputs(model.engine).program(1)[0]
    if model.spec.has_data and (path is None or path.exists()):
        trainer = Trainer(resolved, model.dataset, model.engine, Progress(), ProcessGroup())
        trainer.compile_validation()
        return trainer.stepper.program
    if path:
        say(f"{path} does not exist, so this is compiled for arrays of floats")
    resolved.check_trainable()
    batch = resolved.settings.batch
    return stepper(
        model.engine, task, resolved.settings, task.chunk if batch == "all" else batch, ProcessGroup()
    ).program
