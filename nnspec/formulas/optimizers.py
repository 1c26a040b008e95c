"""Optimizers, with PyTorch's formulas. Each gives one weight's next value.

In training, `lr` arrives as a tensor, so that a schedule can change it without recompiling.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from nnspec.argument_types import Needs, NonNegative, Rate
from nnspec.ir.scalar import relu, sqrt
from nnspec.ir.sources import placeholder, variable
from nnspec.ir.tensor import Tensor

ByStep = Callable[[np.ndarray], np.ndarray]


@dataclass
class Update:
    """One weight as an optimizer sees it, and what the optimizer asks to have kept and supplied."""

    name: str
    weight: Tensor
    gradient: Tensor
    slots: dict[Tensor, Tensor] = field(default_factory=dict)
    scalars: dict[str, ByStep] = field(default_factory=dict)  # these two are shared by all the weights of a step
    feeds: dict[str, Tensor] = field(default_factory=dict)

    def decayed(self, base: Tensor, rate: Tensor | float, decay_all: bool) -> Tensor:
        """`base + rate * weight`. Biases and norms are the weights with one axis."""
        return base + self.weight * rate if rate and (decay_all or self.weight.rank > 1) else base

    def running(self, slot: str, keep: float, addition: Tensor) -> Tensor:
        """A sum kept from step to step: `keep` times what it was, from zero, plus `addition`."""
        kept = variable(f"{self.name}:{slot}", self.weight.shape)
        self.slots[kept] = kept * keep + addition
        return self.slots[kept]

    def average(self, slot: str, keep: float, value: Tensor) -> Tensor:
        return self.running(slot, keep, value * (1 - keep))

    def by_step(self, name: str, formula: ByStep) -> Tensor:
        """A number that depends only on the step's count, from 1."""
        self.scalars[name] = formula
        return self.feeds.setdefault(name, placeholder(name, ()))


def sgd(
    update: Update,
    *,
    lr: NonNegative = 0.01,
    momentum: Rate = 0.0,
    nesterov: Annotated[bool, Needs("momentum")] = False,
    weight_decay: NonNegative = 0.0,
    decay_all: bool = True,
) -> Tensor:
    """Stochastic gradient descent."""
    direction = update.decayed(update.gradient, weight_decay, decay_all)
    if momentum:
        velocity = update.running("velocity", momentum, direction)
        direction = direction + velocity * momentum if nesterov else velocity
    return update.weight - direction * lr


def _adam_change(update: Update, gradient: Tensor, lr: float, betas: Sequence[float], eps: float) -> Tensor:
    first, second = betas
    mean = update.average("mean", first, gradient)
    square = update.average("square", second, gradient**2)
    mean_correction = update.by_step("mean correction", lambda step: 1 / (1 - first**step))
    root_correction = update.by_step("root correction", lambda step: (1 - second**step) ** -0.5)
    return mean * (mean_correction * lr) / (sqrt(square) * root_correction + eps)


def adam(
    update: Update,
    *,
    lr: NonNegative = 0.001,
    betas: tuple[Rate, Rate] = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    decay_all: bool = True,
) -> Tensor:
    """Steps along the gradient's running mean, divided by its running root mean square."""
    gradient = update.decayed(update.gradient, weight_decay, decay_all)
    return update.weight - _adam_change(update, gradient, lr, betas, eps)


def adamw(
    update: Update,
    *,
    lr: NonNegative = 0.001,
    betas: tuple[Rate, Rate] = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.01,
    decay_all: bool = True,
) -> Tensor:
    """Adam, with decay applied to the weight and not to its gradient."""
    change = _adam_change(update, update.gradient, lr, betas, eps)
    return update.weight - update.decayed(change, weight_decay and lr * weight_decay, decay_all)


def rmsprop(
    update: Update,
    *,
    lr: NonNegative = 0.01,
    alpha: Rate = 0.99,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum: Rate = 0.0,
    centered: bool = False,
    decay_all: bool = True,
) -> Tensor:
    """Steps along the gradient, divided by its running root mean square."""
    gradient = update.decayed(update.gradient, weight_decay, decay_all)
    square = update.average("square", alpha, gradient**2)
    if centered:
        square = relu(square - update.average("mean", alpha, gradient) ** 2)  # rounding can take it below zero
    direction = gradient / (sqrt(square) + eps)
    if momentum:
        direction = update.running("velocity", momentum, direction)
    return update.weight - direction * lr


OPTIMIZERS: dict[str, Callable[..., Tensor]] = {"sgd": sgd, "adam": adam, "adamw": adamw, "rmsprop": rmsprop}


def slot_count(optimizer: str, arguments: Mapping[str, Any]) -> int:
    """How many arrays the optimizer keeps beside each weight."""
    update = Update("weight", variable("weight", (1,)), placeholder("gradient", (1,)))
    OPTIMIZERS[optimizer](update, **arguments)
    return len(update.slots)
