"""`predict` and `evaluate`: data in the kind and units that the model was trained on."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.data.dataset import Dataset, Samples, differences
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.samples import encode
from nnspec.data.source import DataSource
from nnspec.errors import NnspecError
from nnspec.runtime import inference
from nnspec.runtime.engine import pixel_inputs
from nnspec.runtime.learner import Learner
from nnspec.runtime.minibatch import Arrays, tables
from nnspec.storage import run_folder
from nnspec.training.baselines import no_change
from nnspec.training.evaluation import Evaluator
from nnspec.training.fitting import named_inputs
from nnspec.training.process_group import ProcessGroup

log = logging.getLogger(__name__)
PARTS = {"test": "the test set", "validation": "the validation rows", "train": "the training rows"}


@dataclass(frozen=True)
class Answers:
    """By output, or for the one step asked for: the raw values, and what they predict."""

    outputs: Arrays
    predictions: Arrays
    samples: Samples


def answer(learner: Learner, data: Any, layer: str | None) -> Answers:
    preprocessing = learner.preprocessing
    run = inference.outputs(learner.engine, pixel_inputs(preprocessing), layer)
    samples, _ = _samples(learner, data, None, targets=False)
    learner.engine.scale_pixels(preprocessing)
    split = samples.split
    blocks = split.blocks() if len(split) > split.block_size else [split.block(range(len(split)))]
    pieces = (piece for block in blocks for piece in run.pieces(tables(block.inputs, {}), block.rows, len(split)))
    outputs = inference.joined(list(pieces))
    return Answers(outputs, outputs if layer else _decoded(learner, preprocessing, outputs), samples)


def _decoded(learner: Learner, preprocessing: Preprocessing, outputs: Arrays) -> Arrays:
    decoded: dict[str, np.ndarray] = {}
    for output in learner.network.outputs:
        coding, values = preprocessing.targets.get(output.name), outputs[output.name]
        threshold = 0.5 if output.activation else 0  # a hinge's scores have no activation
        decoded[output.name] = coding.decode(values, threshold) if coding else values
    return decoded


def evaluate(learner: Learner, data: Any, y: Any) -> dict[str, Any]:
    preprocessing = learner.preprocessing
    samples, source = _samples(learner, data, y, targets=True)
    task = learner.task(learner.settings, preprocessing)
    learner.use(preprocessing, task.objective)
    report = {"data": source} | Evaluator(learner.engine, task, preprocessing, ProcessGroup()).report(samples.split)
    unchanged = no_change(preprocessing, samples.split)
    return report | ({"no_change": unchanged} if unchanged else {})


def _samples(learner: Learner, data: Any, y: Any, targets: bool) -> tuple[Samples, str]:
    """The samples, and what to call them. Without data, they are the model's own that it has seen least of."""
    if data is None:
        is_recorded = learner.folder and not learner.spec.has_data
        dataset = _recorded_dataset(learner) if is_recorded else learner.dataset
        part = next(name for name in PARTS if dataset.splits.get(name))
        if not targets:
            log.info(f"no data was named, so these are the predictions for {PARTS[part]}")
        return dataset.labelled(part), PARTS[part]
    data = Path(data) if isinstance(data, PathLike) else named_inputs(learner, data)
    samples = encode(learner.preprocessing, data, y, targets=targets, progress=learner.shows_progress)
    for warning in samples.warnings:
        log.warning(warning)
    name = str(data) if isinstance(data, str | Path) else "the data given"
    return samples, f"{PARTS[samples.part]} of {name}" if samples.part else name


def _recorded_dataset(learner: Learner) -> Dataset:
    settings, seed, fingerprint = run_folder.recorded_data(learner.folder)
    request = learner.objective(learner.settings).request
    dataset = DataSource(settings, learner.shows_progress).prepare(request, seed, learner.fitted)
    ignored = {"augment": ""}  # it is not recorded, since it plays no part in evaluation
    if changes := differences(fingerprint | ignored, dataset.fingerprint | ignored):
        message = f"{settings.path} has changed since the run, so its rows cannot be split as they were: {changes[0]}"
        raise NnspecError(message, "name the data to use")
    return dataset
