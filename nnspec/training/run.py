"""A whole run: the spec's data, the spec's settings, and a folder that survives a kill."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from nnspec.data.dataset import Dataset
from nnspec.errors import NnspecError
from nnspec.runtime.learner import Learner
from nnspec.storage import checkpoints, model_file, run_folder
from nnspec.storage.checkpoints import Checkpoints
from nnspec.storage.loading import MODEL_FILE
from nnspec.training.process_group import ProcessGroup
from nnspec.training.progress import History, Progress
from nnspec.training.tensorboard import TensorBoard
from nnspec.training.trainer import Trainer, Watcher

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    folder: Path
    history: History
    trainer: Trainer
    metrics: dict[str, float]  # what the spec's `expect` lines are checked against

    @property
    def model(self) -> Path:
        return self.folder / MODEL_FILE

    def check_expectations(self) -> None:
        for expectation in self.trainer.settings.expectations:
            expectation.check(self.metrics)
            log.info(f"passed: expect {expectation.text}")


def train(learner: Learner, out: Path | None, resume: bool, watchers: Sequence[Watcher], group: ProcessGroup) -> Run:
    """Leaves the learner with the weights of the model file. Only the leading rank touches the folder."""
    settings, learner.progress = learner.settings, Progress()
    if group.leads:
        learner.check_room_for_run()
    with ExitStack() as stack:
        folder, saved = Path(), None
        with group.leader_first():
            if group.leads:
                folder = stack.enter_context(run_folder.claimed(learner.spec.name, out, resume))
                saved = checkpoints.read(folder, learner) if resume else None
                if settings.tensorboard:
                    watchers = [*watchers, TensorBoard(folder / "tensorboard")]
            dataset = learner.dataset
            trainer = learner.trainer(dataset, settings, group, first_step=0)
            if dataset.validation:
                trainer.evaluator.compile(dataset.validation)
        if any(other != dataset.fingerprint for other in group.gather(dataset.fingerprint)):
            raise NnspecError("the ranks have read different data", "give every host the same files")

        folder, saved = group.from_leader((folder, saved))
        trainer.keeps_best, trainer.progress.horizon = True, trainer.last_step
        if saved:
            checkpoints.restore(trainer, *saved)
            saved = None
        _warn_of_idle_settings(trainer)
        if group.leads:
            _run_and_save(trainer, Checkpoints(folder, learner, dataset), watchers, folder)
        else:
            trainer.run()
        if trainer.best:
            learner.engine.write(trainer.best)
        metrics = _metrics(trainer, dataset) if settings.expectations else {}
        return Run(folder, History(trainer.progress.history), trainer, metrics)


def _run_and_save(trainer: Trainer, saver: Checkpoints, watchers: Sequence[Watcher], folder: Path) -> None:
    try:
        trainer.run([saver, *watchers])
    except KeyboardInterrupt:
        saver.save(trainer)
        log.info(f"stopped after step {trainer.progress.step:,}; go on with --resume --out {folder}")
        raise
    except NnspecError as error:
        if not isinstance(error, model_file.WriteError):
            saver.keep_best(trainer)
        if (folder / MODEL_FILE).exists():
            log.info(f"the last good model is kept in {folder / MODEL_FILE}")
        raise
    saver.save(trainer)


def _warn_of_idle_settings(trainer: Trainer) -> None:
    settings, horizon = trainer.settings, trainer.progress.horizon
    if settings.schedule.name == "cosine" and trainer.last_step > horizon:
        log.warning(f"the cosine schedule keeps its horizon of {horizon:,} steps, and then stays at its floor")
    if not trainer.job.counts_steps and (settings.validate_every or 1) > (settings.epochs or math.inf):
        log.warning(f"validate_every counts epochs unless `steps` is given, and there are only {settings.epochs}")


def _metrics(trainer: Trainer, dataset: Dataset) -> dict[str, float]:
    """Plain names are for the test set, else the validation rows, else the training rows."""
    named = " ".join(expectation.text for expectation in trainer.settings.expectations)
    plain = dataset.test or dataset.validation or dataset.train
    splits = {"": plain, "val_": dataset.validation, "train_": dataset.train}
    metrics = {}
    for prefix, split in splits.items():
        if split and prefix in named:
            for name, value in trainer.evaluator.metrics(split).items():
                metrics[prefix + name] = value
                metrics.setdefault(prefix + name.rpartition(".")[2], value)
    return metrics
