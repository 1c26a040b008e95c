"""What lies behind a Model: a spec's network, weights and preprocessing, each made when it is first needed."""

from __future__ import annotations

import logging
from functools import cached_property
from typing import Any

import numpy as np

from nnspec.backends import open_backend
from nnspec.config.train import TrainSettings
from nnspec.data.dataset import Dataset
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.source import DataSource
from nnspec.errors import NnspecError
from nnspec.formulas.optimizers import slot_count
from nnspec.graph.network import Network
from nnspec.graph.objective import check_training
from nnspec.resources import require_memory
from nnspec.runtime import engine
from nnspec.runtime.checks import checked_weights
from nnspec.runtime.engine import Engine
from nnspec.runtime.minibatch import Arrays
from nnspec.storage import loading
from nnspec.storage.loading import ModelSource
from nnspec.storage.pretrained import Pretrained
from nnspec.training.objective import Objective
from nnspec.training.process_group import ProcessGroup
from nnspec.training.programs import Task
from nnspec.training.progress import Progress
from nnspec.training.trainer import Trainer, TrainJob

log = logging.getLogger(__name__)


class Learner:
    def __init__(self, source: ModelSource, seed: int | None, threads: int | None, shows_progress: bool) -> None:
        self.spec, self.folder, self.threads = source.spec, source.folder, threads
        self.keys: dict[str, Any] = {} if seed is None else {"seed": seed}  # train keys that override the spec's
        self._settings: dict[str, TrainSettings] = {}
        self.settings = self.settings_with({})
        self.data_shapes, self.fitted = source.data_shapes, source.preprocessing
        self.progress = Progress()
        self.shows_progress = shows_progress
        self.has_random_weights = source.weights is None and self.settings.init_from is None
        self._start = source.weights
        self._is_saved = source.weights is not None
        self._objectives: dict[str, Objective] = {}
        self._checked: set[tuple] = set()

    @property
    def awaits_data(self) -> bool:
        """The spec leaves sizes to its data, and has none: the first `fit` will settle them."""
        return self.spec.needs_data and self.data_shapes is None and not self.spec.has_data

    @cached_property
    def network(self) -> Network:
        if self.spec.needs_data and self.data_shapes is None and self.spec.has_data:
            self.data_shapes = self.dataset.data_shapes
        return self.spec.network(self.data_shapes)

    @cached_property
    def engine(self) -> Engine:
        network = self.network
        self._require(0, f"holding {network.params:,} weights", copies=2)
        given = self._start or (self.pretrained.weights_for(network) if self.pretrained else {})
        made, self._start = Engine(network, open_backend(self.threads)), None
        for name, held in network.parameters.items():
            made.write({name: given[name] if name in given else held.initial(self.settings.seed)})
        return made

    @cached_property
    def pretrained(self) -> Pretrained | None:
        return Pretrained.read(self.settings.init_from) if self.settings.init_from and not self._is_saved else None

    @property
    def inherited(self) -> Preprocessing | None:
        return self.fitted or (self.pretrained.preprocessing if self.pretrained else None)

    @cached_property
    def dataset(self) -> Dataset:
        """The spec's own data."""
        if not self.spec.has_data:
            help = 'add  data { path = "..." }  to the spec, or give some'
            raise NnspecError(f"{self.spec.name} names no data", help)
        return self.prepare(DataSource(self.spec.data, self.shows_progress), self.settings)

    @cached_property
    def _unfitted(self) -> Preprocessing:
        if self.spec.has_data:
            return self.dataset.preprocessing
        bare = Preprocessing.bare(self.objective(self.settings).request, self.spec.data.normalize)
        earlier = self.inherited
        return earlier if earlier and earlier.request == bare.request else bare

    @property
    def preprocessing(self) -> Preprocessing:
        """That of the data last trained on; before any training, that of the spec's data, if it has some."""
        return self.fitted or self._unfitted

    def prepare(self, source: DataSource, settings: TrainSettings) -> Dataset:
        """Data for the network. If the spec leaves sizes open and nothing has settled them yet, this data does."""
        spec, seed, inherited = self.spec, settings.seed, self.inherited
        if not spec.needs_data or self.data_shapes:
            return source.prepare(self.objective(settings).request, seed, inherited)
        network = spec.network(source.data_shapes(spec.request(settings), seed, inherited))
        dataset = source.prepare(spec.request(settings, network), seed, inherited)
        self.data_shapes = dataset.data_shapes
        return dataset

    def objective(self, settings: TrainSettings) -> Objective:
        key = repr(settings.loss)
        if key not in self._objectives:
            self._objectives[key] = Objective.of(self.spec, self.network, settings)
        return self._objectives[key]

    def task(self, settings: TrainSettings, preprocessing: Preprocessing | None) -> Task:
        """Without preprocessing, it is for the bare network."""
        pixels = engine.pixel_inputs(preprocessing) if preprocessing else ()
        return Task(self.network, self.objective(settings), self.network.steps_under(settings.freeze), pixels)

    def use(self, preprocessing: Preprocessing, objective: Objective) -> None:
        """Gives compiled code the scaling of pixels and the weights of classes."""
        self.engine.scale_pixels(preprocessing)
        shares = {}
        for name in objective.balanced:
            coding = preprocessing.targets[name]
            shares[name] = np.array(coding.baseline or [1 / len(coding.labels)] * len(coding.labels))
        self.engine.hold(objective.class_weights(shares))

    def check(self, task: Task, settings: TrainSettings, samples: int, next_symbol: bool = False) -> None:
        """Finds what would stop training, before any weight is drawn or any code compiled."""
        key = task.key, settings.freeze, settings.optimizer.name, samples, next_symbol
        if key in self._checked:
            return
        network = self.network
        if next_symbol and not (network.data_shapes and network.data_shapes.next_symbol):
            network = self.spec.network(self.dataset.data_shapes)
        for warning in dict.fromkeys(map(str, [*network.warnings, *check_training(network, settings)])):
            log.warning(warning)
        self._checked.add(key)

    def check_room_for_run(self) -> None:
        """Beside training's own: the best weights, validation's, and each checkpoint as arrays and as bytes."""
        kept = 1 + _slots(self.settings)
        self._require(0, f"training and saving {self.network.params:,} weights", copies=3 * kept + 2)

    def _require(self, extra: int, purpose: str, copies: int) -> None:
        """A weight is copied as it enters compiled code, so one copy is never enough."""
        help = "use a smaller network or batch: `nnspec inspect` shows where the size is"
        require_memory(extra + copies * 4 * self.network.params, purpose, help)

    def trainer(self, dataset: Dataset, settings: TrainSettings, group: ProcessGroup, first_step: int) -> Trainer:
        preprocessing = dataset.preprocessing
        task, count = self.task(settings, preprocessing), len(dataset.train)
        if not count:
            raise NnspecError("there are no samples to train on")
        batch = count if isinstance(settings.batch, str) else min(count, settings.batch)
        self.check(task, settings, -(-batch // group.size), dataset.data_shapes.next_symbol)
        if self.pretrained and not self.fitted:
            self.pretrained.compare(self.network, preprocessing)
        for warning in dataset.warnings:
            log.warning(warning)
        self.use(preprocessing, task.objective)
        written = self.spec.train  # its intervals keep their unit when only the run's length is overridden
        is_written = (settings.validate_every, settings.schedule) == (written.validate_every, written.schedule)
        counts_steps = (written if is_written else settings).steps is not None
        job = TrainJob(task, settings, preprocessing, dataset.train, dataset.validation, counts_steps)
        trainer = Trainer(self.engine, job, self.progress, group, first_step)
        self.fitted, self.has_random_weights = preprocessing, False
        return trainer

    def state(self) -> Arrays:
        return self.engine.read(self.network.parameters)

    def set_weights(self, weights: Any) -> None:
        self.engine.write(checked_weights(self.network, weights))
        self.has_random_weights = False

    def settings_with(self, keys: dict[str, Any]) -> TrainSettings:
        """Parsed once, since a loop may call `fit` for every epoch."""
        keys = self.keys | keys
        if repr(keys) not in self._settings:
            self._settings[repr(keys)] = self.spec.train_with(**keys)
        return self._settings[repr(keys)]

    def keep_keys(self, keys: dict[str, Any]) -> None:
        """From now on these train keys override the spec's, also in a saved model."""
        self.keys |= keys
        self.settings = self.settings_with({})

    def header(self) -> dict[str, Any]:
        stored = self.spec.stored()
        overrides = stored["overrides"] | {f"train.{key}": str(value) for key, value in self.keys.items()}
        return loading.header(stored | {"overrides": overrides}, self.data_shapes, self.fitted)


def _slots(settings: TrainSettings) -> int:
    return slot_count(settings.optimizer.name, settings.optimizer.arguments)
