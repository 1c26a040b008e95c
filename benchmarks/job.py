"""What every contender is told. It is plain data, so that no peer's process has to load nnspec."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

LEARNING_RATE = 0.001
MOMENTUM = 0.9

Optimizer = Literal["sgd", "adam"]


@dataclass(frozen=True)
class Layer:
    name: str
    kind: str
    inputs: tuple[str, ...]
    arguments: dict[str, Any]
    weights: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    spec: Path
    overrides: dict[str, Any]
    layers: tuple[Layer, ...]  # each after its inputs; the last is a softmax or a sigmoid
    inputs: dict[str, tuple[tuple[int, ...], int | None]]  # each one's shape, and how many different ids it holds
    output: tuple[int, ...]
    reconstructs: bool  # the target is the input
    optimizer: Optimizer
    batch: int
    steps: int  # in an epoch
    threads: int
    folder: Path

    @property
    def module_file(self) -> Path:
        """The network for PyTorch, up to its logits."""
        return self.folder / "logits.py"

    @property
    def onnx_file(self) -> Path:
        return self.folder / "network.onnx"

    @property
    def kinds(self) -> set[str]:
        return {layer.kind for layer in self.layers}

    @property
    def is_binary(self) -> bool:
        return self.layers[-1].kind == "sigmoid"

    @property
    def takes_images(self) -> bool:
        return all(len(shape) == 3 for shape, _ in self.inputs.values())

    def samples(self, count: int | None = None) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Random inputs by name, and targets: an epoch's by default, and the same in every process."""
        rng, count = np.random.default_rng(0), count or self.batch * self.steps
        numbers = rng.random if self.reconstructs else rng.standard_normal
        inputs = {
            name: rng.integers(ids, size=(count, *shape)) if ids else numbers((count, *shape), np.float32)
            for name, (shape, ids) in self.inputs.items()
        }
        if self.reconstructs:
            return inputs, next(iter(inputs.values()))
        if self.is_binary:
            return inputs, rng.integers(2, size=(count, *self.output)).astype(np.float32)
        classes, *places = self.output if len(self.output) == 3 else reversed(self.output)
        return inputs, rng.integers(classes, size=(count, *places))
