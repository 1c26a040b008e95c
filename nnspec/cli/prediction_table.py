"""`predict`'s CSV, which a spreadsheet can open safely."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from nnspec.data.target_coding import TargetCoding
from nnspec.model import Model
from nnspec.runtime.predictions import Answers

Column = tuple[str, Iterable[object]]
_FORMULA = re.compile(r"(?![+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\Z)(\s*[=+\-@]|[\t\r])")  # but not a number


def write_table(stream: IO[str], model: Model, answers: Answers, layer: str | None) -> None:
    titles, cells = zip(*_columns(model, answers, layer))
    csv.writer(stream, lineterminator="\n").writerows(map(_as_text, row) for row in (titles, *zip(*cells)))


def _as_text(cell: object) -> object:
    """An apostrophe in front keeps a spreadsheet from running the cell as a formula."""
    return "'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _columns(model: Model, answers: Answers, layer: str | None) -> list[Column]:
    samples = answers.samples
    found: list[Column] = [(samples.label_name or "id", samples.labels)] if samples.labels else []
    if layer:
        return [*found, *_spread(layer, answers.outputs[layer])]
    for output in model.network.outputs:
        prefix = f"{output.name}_" if len(model.network.outputs) > 1 else ""
        coding, predictions = model.preprocessing.targets.get(output.name), answers.predictions[output.name]
        if model.preprocessing.vocabulary:
            found.append((f"{prefix}prediction", ["".join(map(str, np.atleast_1d(row))) for row in predictions]))
            continue
        found += _spread(f"{prefix}prediction", predictions, coding.columns if coding else ())
        if coding and coding.classes and len(output.shape) == 1 and (output.probabilities or not output.activation):
            found += _per_class(prefix, coding, answers.outputs[output.name], output.probabilities)
    return found


def _spread(title: str, values: np.ndarray, names: Sequence[str] = ()) -> Iterator[Column]:
    """A column for each of a sample's values, named by the data's column or by its position."""
    flat = values.reshape(len(values), -1)
    if len(names) != flat.shape[1]:
        names = ["_".join(map(str, position)) for position in np.ndindex(values.shape[1:])]
    for name, cells in zip(names, flat.T):
        yield title if flat.shape[1] == 1 else f"{title}_{name}", _cells(cells)


def _per_class(prefix: str, coding: TargetCoding, outputs: np.ndarray, are_probabilities: bool) -> Iterator[Column]:
    """A hinge loss gives scores, which are not probabilities and are not called so."""
    if outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs if are_probabilities else -outputs, outputs])
    for label, cells in zip(coding.classes or (), outputs.T):
        yield f"{prefix}{'p' if are_probabilities else 'score'}_{label}", _cells(cells)


def _cells(values: np.ndarray) -> Iterable[object]:
    """The network computes in float32, so more digits than that would be noise."""
    return values.astype(np.float32) if values.dtype.kind == "f" else values.tolist()
