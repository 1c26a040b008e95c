"""Recurrent cells, and the pieces of a user's own `scan`. All are written over whole sequences; see `State`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from nnspec.argument_types import Choice, Size
from nnspec.ir import sources
from nnspec.ir.compositions import linear
from nnspec.ir.scalar import sigmoid, tanh
from nnspec.ir.tensor import Tensor
from nnspec.ir.views import concat, narrow, reshape, split
from nnspec.layers import activations
from nnspec.layers.parameters import Init, uniform, zeros
from nnspec.layers.registry import Activation, layer
from nnspec.layers.scope import Scope, StepError
from nnspec.layers.shapes import SEQUENCE

Keep = Literal["all", "last"]
_TANH = Choice.of(activations.tanh)


@dataclass(frozen=True)
class _Direction:
    """One direction's share of a cell: its input already multiplied by its weight, and its other weights."""

    projected: Tensor
    weight_hh: Tensor
    bias_ih: Tensor
    bias_hh: Tensor
    state: Callable[[str], Tensor]

    def gates(self, h: Tensor) -> Tensor:
        return self.projected + (self.bias_ih + self.bias_hh) + linear(h, self.weight_hh)


_Cell = Callable[[_Direction], Tensor]


@layer(width="units", collapses="last")
def recurrent(
    x: Tensor,
    scope: Scope,
    units: Size,
    activation: Activation = _TANH,
    keep: Keep = "all",
    bidirectional: bool = False,
    init: Init = None,
) -> Tensor:
    """Elman's cell: h = activation(x @ weight_ih.T + h @ weight_hh.T + biases)."""

    def cell(direction: _Direction) -> Tensor:
        h = direction.state("h")
        return sources.store(h, activation(direction.gates(h), scope))

    return _run(cell, 1, x, scope, units, keep, bidirectional, init)


@layer(width="units", collapses="last")
def lstm(
    x: Tensor, scope: Scope, units: Size, keep: Keep = "all", bidirectional: bool = False, init: Init = None
) -> Tensor:
    """Long short-term memory, with its gates in the order input, forget, candidate, output."""

    def cell(direction: _Direction) -> Tensor:
        h, c = direction.state("h"), direction.state("c")
        write, forget, candidate, read = split(direction.gates(h), 4)
        memory = sources.store(c, sigmoid(forget) * c + sigmoid(write) * tanh(candidate))
        return sources.store(h, sigmoid(read) * tanh(memory))

    return _run(cell, 4, x, scope, units, keep, bidirectional, init)


@layer(width="units", collapses="last")
def gru(
    x: Tensor, scope: Scope, units: Size, keep: Keep = "all", bidirectional: bool = False, init: Init = None
) -> Tensor:
    """Gated recurrent unit, with its gates in the order reset, update, candidate."""

    def cell(direction: _Direction) -> Tensor:
        h = direction.state("h")
        reset_x, update_x, candidate_x = split(direction.projected + direction.bias_ih, 3)
        reset_h, update_h, candidate_h = split(linear(h, direction.weight_hh) + direction.bias_hh, 3)
        candidate = tanh(candidate_x + sigmoid(reset_x + reset_h) * candidate_h)
        return sources.store(h, candidate + sigmoid(update_x + update_h) * (h - candidate))

    return _run(cell, 3, x, scope, units, keep, bidirectional, init)


def _run(
    cell: _Cell, gates: int, x: Tensor, scope: Scope, units: int, keep: Keep, bidirectional: bool, init: Init
) -> Tensor:
    scope.require(x, SEQUENCE, help="a sequence is [steps, features]; `reshape` can make one")
    scope.reads = "earlier" if keep == "all" and not bidirectional else "all"
    if bidirectional:
        scope.fixes["sees-answer"] = ("bidirectional", "false")
    rows, as_pytorch = gates * units, Choice.of(uniform, bound=units**-0.5)

    def run_direction(reverse: bool) -> Tensor:
        suffix = "_reverse" if reverse else ""
        weight_ih = scope.param(f"weight_ih_l0{suffix}", (rows, x.features), init or as_pytorch)
        weight_hh = scope.param(f"weight_hh_l0{suffix}", (rows, units), init or as_pytorch)
        biases = [scope.param(f"bias_{of}_l0{suffix}", (rows,), zeros if init else as_pytorch) for of in ("ih", "hh")]

        def state(letter: str) -> Tensor:
            return scope.state(letter + suffix, (*x.shape[:2], units), reverse)

        return _kept(cell(_Direction(linear(x, weight_ih), weight_hh, biases[0], biases[1], state)), keep, reverse)

    return concat([run_direction(False), run_direction(True)]) if bidirectional else run_direction(False)


def _kept(h: Tensor, keep: Keep, reverse: bool = False) -> Tensor:
    if keep == "all":
        return h
    return reshape(narrow(h, 1, 0 if reverse else h.shape[1] - 1, 1), (h.shape[0], h.features))


@layer(positionwise=True, ignores_input=True, width="size")
def state(x: Tensor, scope: Scope, size: Size) -> Tensor:
    """What was stored one time step earlier; zero at the first."""
    return scope.state("value", (*x.shape[:2], size))


@layer(positionwise=True, transparent=True, rearranges=True, stores="state")
def store(x: Tensor, scope: Scope, state: Tensor) -> Tensor:
    """In a scan: makes the current value the state's next one, and passes it on."""
    if x.shape != state.shape:
        message = f"this state is {scope.shown(state)}, but the value to store is {scope.shown(x)}"
        raise StepError("shape-mismatch", message)
    if x is state:
        raise StepError("scan-state", "this stores the state in itself, so it would stay zero")
    return sources.store(state, x)


@layer(transparent=True, rearranges=False, stepwise=True, collapses="last")
def scan(x: Tensor, scope: Scope, keep: Keep = "all") -> Tensor:
    """A recurrence of your own: yields its body's value at every time step, or at the last."""
    scope.reads = "earlier" if keep == "all" else "all"
    return _kept(x, keep)
