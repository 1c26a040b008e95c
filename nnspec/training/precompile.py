"""Compiles what training will need, without training."""

from __future__ import annotations

import logging

from nnspec.runtime import inference
from nnspec.runtime.engine import chunk_size
from nnspec.runtime.learner import Learner
from nnspec.training import steppers
from nnspec.training.process_group import ProcessGroup

log = logging.getLogger(__name__)


def precompile(learner: Learner) -> str:
    """The module of a training step; or of inference, if the network has nothing to train."""
    settings, data = learner.settings, learner.spec.data
    task = learner.task(settings, None)
    if not task.learned or _has_inner_step(learner):
        program, _ = inference.outputs(learner.engine).program(1)
        return program.source
    if learner.spec.has_data and (data.path is None or data.path.exists()):
        trainer = learner.trainer(learner.dataset, settings, ProcessGroup(), first_step=0)
        if learner.dataset.validation:
            trainer.evaluator.compile(learner.dataset.validation)
        return trainer.stepper.program.source

    if data.path:
        log.info(f"{data.path} does not exist, so this is compiled for arrays of floats")
    samples = chunk_size(task.network, steppers.LARGEST_CHUNK) if isinstance(settings.batch, str) else settings.batch
    learner.check(task, settings, samples)
    return steppers.stepper(learner.engine, task, settings, samples, ProcessGroup()).program.source


def _has_inner_step(learner: Learner) -> bool:
    """No gradient passes a `step` before the end, so such a network can only be run."""
    ends = {output.step for output in learner.network.outputs}
    return any(step.kind == "step" and name not in ends for name, step in learner.network.steps.items())
