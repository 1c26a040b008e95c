"""The timed networks, and how one becomes a `Job`."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import nnspec
from benchmarks.job import LEARNING_RATE, MOMENTUM, Job, Layer, Optimizer
from nnspec.export import Contents, export
from nnspec.graph.nodes import LayerNode
from nnspec.model import Model
from nnspec.resources import usable_cores

NETWORKS = Path(__file__).parent / "networks"
SPECS = Path(__file__).parents[1] / "specs"

_OPTIMIZERS = {"sgd": f"sgd(lr={LEARNING_RATE}, momentum={MOMENTUM})", "adam": f"adam(lr={LEARNING_RATE})"}
# An epoch is sized by work: about a tenth of a second of it, but no more steps than a slow peer can get through.
_EPOCH_MACS = 2e9
_MOST_STEPS = 2000
_CHEAPEST_BATCH = 8  # a step on fewer samples takes about as long


@dataclass(frozen=True)
class Workload:
    spec: Path
    batch: int
    optimizer: Optimizer = "sgd"
    overrides: dict[str, Any] = field(default_factory=dict)

    def job(self, scratch: Path) -> Job:
        """Writes the PyTorch module in a new folder under `scratch`."""
        training = {"optimizer": _OPTIMIZERS[self.optimizer], "batch": self.batch, "schedule": "constant"}
        overrides = {f"train.{key}": value for key, value in training.items()} | self.overrides
        model = nnspec.load(self.spec, overrides=overrides)
        network = model.network
        job = Job(
            spec=self.spec,
            overrides=overrides,
            layers=tuple(map(_layer, network.steps.values())),
            inputs={given.name: (given.shape, given.ids) for given in network.inputs},
            output=network.outputs[0].shape,
            reconstructs=model.spec.data.target_is_input,
            optimizer=self.optimizer,
            batch=self.batch,
            steps=min(_MOST_STEPS, 1 + int(_EPOCH_MACS / (network.macs * max(self.batch, _CHEAPEST_BATCH)))),
            threads=usable_cores(),
            folder=Path(tempfile.mkdtemp(dir=scratch)),
        )
        _export_logits(model, job.module_file)
        return job


def _layer(step: LayerNode) -> Layer:
    plain = {name: value for name, value in step.arguments.items() if isinstance(value, int | float | str)}
    return Layer(step.name, step.kind, step.inputs, plain, step.parameters)


def _export_logits(model: Model, path: Path) -> None:
    """Leaves out the last activation, which PyTorch's losses include."""
    network, (output,) = model.network, model.network.outputs
    logits = replace(output, step=network.steps[output.step].inputs[0], activation=None)
    export(Contents.bare(replace(network, outputs=(logits,)), model.state), path)


STANDARD = {
    "tabular": Workload(NETWORKS / "tabular.nn", 32),
    "mlp": Workload(NETWORKS / "mlp.nn", 64),
    "lenet": Workload(SPECS / "lenet.nn", 64, overrides={"train.loss": "cross_entropy"}),
    "convnet": Workload(NETWORKS / "convnet.nn", 64),
    "resnet20": Workload(SPECS / "resnet20.nn", 64),
    "alexnet": Workload(SPECS / "alexnet.nn", 32),
    "resnet18": Workload(SPECS / "resnet18.nn", 16),
    "rnn": Workload(NETWORKS / "rnn.nn", 32),
    "lstm": Workload(NETWORKS / "lstm.nn", 32),
    "gru": Workload(NETWORKS / "gru.nn", 32),
    "gpt": Workload(NETWORKS / "gpt.nn", 12),
}
