"""`nnspec predict`."""

from __future__ import annotations

import io
import sys
from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from nnspec.cli.opening import open_model, warn_if_untrained
from nnspec.cli.options import Json, ModelOrSpecPath, Set, Threads
from nnspec.cli.output import print_json, refuse_to_replace
from nnspec.errors import NnspecError

if TYPE_CHECKING:
    from nnspec.model import Model
    from nnspec.runtime.predictions import Answers


def predict(
    model: ModelOrSpecPath,
    data: Annotated[Path | None, typer.Argument(help="A table, an image, a folder of images, or arrays.")] = None,
    values: Annotated[str | None, typer.Option(metavar="JSON", help="A batch or one sample, in place of DATA.")] = None,
    layer: Annotated[str | None, typer.Option(metavar="NAME", help="Give this step's values instead.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="CSV; or raw outputs, as .npy or .npz.")
    ] = None,
    threads: Threads = None,
    set_: Set = None,
    json: Json = False,
) -> None:
    """Predict for each sample, as CSV in the data's order."""
    from nnspec.cli.prediction_table import write_table
    from nnspec.storage.model_file import write_atomically

    if data and values is not None:
        raise typer.BadParameter("give DATA or --values, not both")
    given = data if values is None else _parsed(values)
    refuse_to_replace(output, model, data)
    opened = open_model(model, set_, threads=threads)
    warn_if_untrained(opened, model)
    answers = opened.answer(given, layer)
    if output:
        write_atomically(output, _file(opened, answers, layer, output.suffix.lower()))
    if json:
        print_json(_as_json(opened, answers))
    elif not output:
        write_table(sys.stdout, opened, answers, layer)


def _parsed(values: str) -> Any:
    try:
        parsed = loads(values)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"not JSON, such as '[[0, 1], [1, 1]]': {error}", param_hint="--values") from None
    if parsed is None:
        raise typer.BadParameter("null is not a sample", param_hint="--values")
    return parsed


def _as_json(model: Model, answers: Answers) -> dict[str, Any]:
    from nnspec.model import single

    result = {"outputs": single(answers.outputs), "predictions": single(answers.predictions)}
    if model.classes is not None:
        result["classes"] = model.classes
    return result | ({"labels": answers.samples.labels} if answers.samples.labels else {})


def _file(model: Model, answers: Answers, layer: str | None, suffix: str) -> bytes:
    import numpy as np

    from nnspec.cli.prediction_table import write_table

    if suffix not in (".npy", ".npz"):
        text = io.StringIO()
        write_table(text, model, answers, layer)
        return text.getvalue().encode()
    codings = {} if layer else model.preprocessing.targets
    arrays: dict[str, Any] = {
        name: codings[name].to_units(values) if name in codings else values for name, values in answers.outputs.items()
    }
    content = io.BytesIO()
    if suffix == ".npz":
        np.savez(content, **arrays)
    elif len(arrays) == 1:
        np.save(content, *arrays.values())
    else:
        raise NnspecError(f"a .npy file holds one array, but there are {len(arrays)} outputs", "write a .npz file")
    return content.getvalue()
