"""The memory that training will take, for `inspect`: exactly where that is quick to plan, or else an estimate."""

from __future__ import annotations

import contextlib

from nnspec.errors import NnspecError
from nnspec.formulas.optimizers import slot_count
from nnspec.frontend.spec import Spec
from nnspec.graph.network import Network
from nnspec.ir.sources import feed
from nnspec.ir.tensor import Batch
from nnspec.layers.scope import Training
from nnspec.passes.footprint import training_bytes

MOST_STEPS_PLANNED, LARGEST_BATCH_PLANNED = 50, 10_000  # planning then takes a second or so at most


def training_memory(spec: Spec, network: Network, batch: int) -> int:
    """Bytes, for weights, optimizer state and a batch's buffers."""
    if len(network.steps) <= MOST_STEPS_PLANNED and batch <= LARGEST_BATCH_PLANNED:
        with contextlib.suppress(NnspecError):  # a network that cannot be trained as it stands still has a size
            return planned_memory(spec, network, batch)
    return estimated_memory(spec, network, batch)


def planned_memory(spec: Spec, network: Network, batch: int) -> int:
    from nnspec.backends import open_backend
    from nnspec.training.objective import Objective
    from nnspec.training.programs import Task, whole_step

    task = Task(network, Objective.of(spec, network, spec.train), network.steps_under(spec.train.freeze), pixels=())
    backend = open_backend()
    stage, _ = whole_step(task, backend.capacity(batch), spec.train)
    return int(backend.memory_bytes(stage))


def estimated_memory(spec: Spec, network: Network, batch: int) -> int:
    per_sample, optimizer = (Batch(batch),), spec.train.optimizer
    training = Training(feed("live samples", per_sample), feed("sample keys", per_sample))
    trace = network.trace(network.feeds(batch), training)
    return training_bytes(trace.outputs.values(), slot_count(optimizer.name, optimizer.arguments))
