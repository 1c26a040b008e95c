"""`fit` and `backward`: training on arrays from Python, with no run folder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.config.train import TrainSettings
from nnspec.data.dataset import Dataset
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.samples import encode
from nnspec.data.source import DataSource
from nnspec.errors import NnspecError
from nnspec.runtime.checks import by_name, checked_inputs
from nnspec.runtime.engine import chunk_size
from nnspec.runtime.learner import Learner
from nnspec.runtime.minibatch import Arrays, Batches
from nnspec.storage.pretrained import Pretrained
from nnspec.training import diagnosis
from nnspec.training.process_group import ProcessGroup
from nnspec.training.progress import History
from nnspec.training.steppers import LARGEST_CHUNK, Gradients
from nnspec.training.tensorboard import TensorBoard
from nnspec.training.trainer import Watcher


def fit(
    learner: Learner, x: Any, y: Any, validation: Any, keys: dict[str, Any], watchers: Sequence[Watcher]
) -> History:
    settings, progress = learner.settings_with(keys), learner.progress
    if "init_from" in keys and settings.init_from:
        learner.set_weights(Pretrained.read(settings.init_from).weights_for(learner.network))
    dataset = _dataset(learner, x, y, validation, settings)
    trainer = learner.trainer(dataset, settings, ProcessGroup(), progress.step)
    if "loss" in keys:
        learner.keep_keys({"loss": keys["loss"]})

    if settings.epochs or progress.epoch_samples != len(dataset.train):
        progress.begin_epoch()
    progress.epoch_samples, progress.totals, progress.samples = len(dataset.train), {}, 0
    progress.best_score, progress.best_step = None, progress.step
    if "schedule" in keys:
        progress.schedule_start, progress.horizon = progress.step, trainer.last_step - progress.step
    else:
        planned = trainer.length(learner.settings) if {"epochs", "steps"} & learner.settings.spans.keys() else 0
        progress.schedule_start, progress.horizon = 0, max(planned, trainer.last_step)

    earlier = len(progress.history)
    if settings.tensorboard:
        watchers = [*watchers, TensorBoard(Path("runs", "tensorboard", learner.spec.name))]
    trainer.run(watchers)
    if trainer.best:
        learner.engine.write(trainer.best)
    return History(map(dict, progress.history[earlier:]))


def _dataset(learner: Learner, x: Any, y: Any, validation: Any, settings: TrainSettings) -> Dataset:
    if x is None:
        if y is not None or validation is not None:
            raise NnspecError("fit takes `y` and `validation` only with `x`; without it, the spec's data block decides")
        if settings.loss == learner.settings.loss:
            return learner.dataset
        return learner.prepare(DataSource(learner.spec.data), settings)

    is_pair = isinstance(validation, tuple | list) and len(validation) == 2
    if not is_pair and not (validation is None or (isinstance(validation, float | int) and 0 <= validation < 1)):
        raise NnspecError(f"`validation` is a fraction below 1, or a pair (x, y), but not {validation!r:.40}")
    source = DataSource.from_arrays(named_inputs(learner, x), y, 0.0 if is_pair else validation or 0.0)
    if y is None and learner.spec.data.target_is_input:
        source.settings = replace(source.settings, target_is_input=True)
    dataset = learner.prepare(source, settings)
    if is_pair:
        held_out = encode(dataset.preprocessing, named_inputs(learner, validation[0]), validation[1], targets=True)
        return replace(dataset, splits={**dataset.splits, "validation": held_out.split})
    return dataset


def named_inputs(learner: Learner, x: Any) -> Any:
    """A tuple of arrays for several inputs becomes a dict."""
    if isinstance(x, tuple) and not learner.awaits_data and len(learner.network.inputs) > 1:
        return by_name([one.name for one in learner.network.inputs], x)
    return x


def backward(learner: Learner, x: Any, y: Any) -> tuple[float, Arrays]:
    network, settings = learner.network, learner.settings
    inputs, task = checked_inputs(network, x), learner.task(settings, None)
    count = len(next(iter(inputs.values())))
    if not count:
        raise NnspecError("backward needs at least one sample")
    if y is None and learner.spec.data.target_is_input:
        y = next(iter(inputs.values())).reshape(count, *network.outputs[0].shape)
    bare = Preprocessing.bare(task.objective.request)
    block = encode(bare, inputs, y, targets=True).split.block(range(count))

    samples = count if task.normalizes_batches else min(count, chunk_size(network, LARGEST_CHUNK))
    learner.check(task, settings, samples)
    diagnosis.check_batch(task, count)
    engine, names = learner.engine, [name for name, held in network.parameters.items() if held.trained]
    shares = {}
    for name in task.objective.balanced:
        classes = block.targets[name].astype(np.intp).ravel()
        shares[name] = np.bincount(classes, minlength=len(bare.targets[name].labels)) / len(classes)
    engine.hold(task.objective.class_weights(shares))
    gradients = engine.once(("gradients", task.key, samples), lambda: Gradients(engine, task, samples, names))
    gradients.compute(Batches.of(block, 1, count, 0, learner.progress.step, settings.seed))
    return float(gradients.results["loss"]) / count, {name: gradients.results[name].copy() for name in names}
