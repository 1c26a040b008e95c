"""The Python API. Every command is a thin layer on this class."""

from __future__ import annotations

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.data.preprocessing import Preprocessing
from nnspec.errors import NnspecError
from nnspec.frontend.spec import Spec
from nnspec.graph.network import Network
from nnspec.runtime import generation, inference, predictions
from nnspec.runtime.learner import Learner
from nnspec.runtime.minibatch import Arrays
from nnspec.runtime.predictions import Answers
from nnspec.storage import loading, model_file
from nnspec.storage.loading import ModelSource
from nnspec.training import fitting, run
from nnspec.training.process_group import ProcessGroup
from nnspec.training.progress import History
from nnspec.training.run import Run
from nnspec.training.trainer import Watcher


class Model:
    """A network with its weights. Make one with `nnspec.load` or `nnspec.compile`.

    Code is compiled when it is first needed. Threads may share a model; its calls then take turns.
    """

    def __init__(
        self, source: ModelSource, seed: int | None = None, threads: int | None = None, progress: bool = False
    ) -> None:
        """`progress` draws a bar on standard error while data loads."""
        if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
            raise NnspecError(f"threads must be a whole number of 1 or more, not {threads!r}")
        self.learner = Learner(source, seed, threads and int(threads), progress)
        self._lock = threading.RLock()
        self._forward: inference.Forward | None = None
        if not self.learner.awaits_data:
            self.learner.network  # noqa: B018  (a spec's mistakes show now, not at the first call)

    def __repr__(self) -> str:
        size = "sizes still open" if self.learner.awaits_data else f"{self.network.params:,} weights"
        return f"<nnspec.Model {self.spec.name}: {size}>"

    def _repr_html_(self) -> str | None:
        from nnspec.viz.notebook import network_html

        return None if self.learner.awaits_data else network_html(self.network)

    def __reduce__(self) -> tuple:
        """A pickle holds what a model file does."""
        with self._lock:
            return _unpickled, (self.state, self.learner.header(), self.learner.threads)

    @property
    def spec(self) -> Spec:
        return self.learner.spec

    @property
    def network(self) -> Network:
        return self.learner.network

    @property
    def preprocessing(self) -> Preprocessing:
        """How `predict` and `evaluate` read data."""
        with self._lock:
            return self.learner.preprocessing

    @property
    def classes(self) -> np.ndarray | None:
        """The labels of the first classifying output, in the order of its units."""
        return next((coding.labels for coding in self.preprocessing.targets.values() if coding.classes), None)

    @property
    def weights(self) -> Arrays:
        """A copy of each trained weight, in the order written and in PyTorch's layouts."""
        with self._lock:
            return self.learner.engine.read(name for name, held in self.network.parameters.items() if held.trained)

    @property
    def state(self) -> Arrays:
        """The weights, with batchnorm's running statistics."""
        with self._lock:
            return self.learner.state()

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Takes any keys of `state`. If one is wrong, none is set."""
        with self._lock:
            self.learner.set_weights(weights)

    def forward(self, x: Any) -> Any:
        """The bare network in inference mode, on a batch of any size. Several outputs come as a dict."""
        with self._lock:
            self._forward = self._forward or inference.Forward(self.learner.engine)
            return single(self._forward(x))

    def backward(self, x: Any, y: Any = None) -> tuple[float, Arrays]:
        """The mean loss of the bare network in training mode, and its gradient for each weight. Changes nothing."""
        with self._lock:
            return fitting.backward(self.learner, x, y)

    def fit(
        self, x: Any = None, y: Any = None, *, validation: Any = None, watchers: Sequence[Watcher] = (), **keys: Any
    ) -> History:
        """Trains on from where it is, on arrays or else on the spec's data, and gives this call's records.

        `keys` are those of the train block. `validation` is a fraction of the arrays, or a pair (x, y).
        """
        with self._lock:
            return fitting.fit(self.learner, x, y, validation, keys, watchers)

    def train(
        self,
        out: str | PathLike[str] | None = None,
        *,
        resume: bool = False,
        watchers: Sequence[Watcher] = (),
        group: ProcessGroup | None = None,
    ) -> Run:
        """A whole run on the spec's data, saved in a run folder as it goes. It ends with the best weights."""
        from nnspec.viz.report import write_report

        with self._lock:
            done = run.train(
                self.learner, None if out is None else Path(out), resume, watchers, group or ProcessGroup()
            )
            if done.trainer.group.leads:
                write_report(done, self.spec, self.learner.dataset)
            return done

    def predict(self, data: Any = None) -> Any:
        """Classes by name, or numbers in the target's units. `data` is a path, or values as in training."""
        return single(self.answer(data).predictions)

    def answer(self, data: Any = None, layer: str | None = None) -> Answers:
        """As `predict`, with the raw outputs and the samples' labels; or the values of any one step."""
        with self._lock:
            return predictions.answer(self.learner, data, layer)

    def evaluate(self, data: Any = None, y: Any = None) -> dict[str, Any]:
        """The loss and metrics, beside a naive baseline's. Without data, on the model's own that it saw least."""
        with self._lock:
            return predictions.evaluate(self.learner, data, y)

    def generate(self, prompt: str, length: int = 200, temperature: float = 1.0, seed: int = 0) -> str:
        """The prompt and `length` more symbols. Temperature 0 takes the likeliest each time."""
        return prompt + "".join(self.stream(prompt, length, temperature, seed))

    def stream(self, prompt: str, length: int = 200, temperature: float = 1.0, seed: int = 0) -> Iterator[str]:
        """What `generate` adds to the prompt, in pieces as they are made."""
        if length < 0 or seed < 0 or not 0 <= temperature < math.inf:
            raise NnspecError("the length, the temperature and the seed must each be 0 or more")
        with self._lock:
            preprocessing = self.learner.preprocessing
            ids = preprocessing.encode_text(prompt, "the prompt")
            if not len(ids):
                raise NnspecError("the prompt is empty", "give at least one symbol to go on from")
            for some in generation.continuation(self.learner.engine, ids, length, temperature, seed):
                yield preprocessing.decode_text(some)

    def save(self, path: str | PathLike[str]) -> None:
        """One file that stands alone: the weights, the spec and the preprocessing."""
        with self._lock:
            model_file.write(Path(path), self.state, self.learner.header())

    def export(self, path: str | PathLike[str]) -> list[Path]:
        """Writes FILE.onnx, or FILE.py for a PyTorch module with its weights beside it. Gives the files written."""
        from nnspec.export import Contents, export

        with self._lock:
            return export(Contents.of(self.learner), Path(path))


def single(by_output: Arrays) -> Any:
    """The only output's array, or all by name."""
    return next(iter(by_output.values())) if len(by_output) == 1 else by_output


def _unpickled(state: Arrays, header: dict[str, Any], threads: int | None) -> Model:
    return Model(loading.restored(state, header, {}), threads=threads)
