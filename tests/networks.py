"""Builds and runs small networks for the front end's tests."""

import numpy as np

from nnspec.backends.interpreter import Interpreter
from nnspec.frontend.spec import Spec
from nnspec.ir.program import Program
from nnspec.syntax.diagnostics import SpecError


def net(steps, top=""):
    return Spec.from_text(f"{top}\nnet Test {{\n{steps}\n}}").network()


def diagnostics(text, overrides=None):
    """The errors and warnings of a spec that needs no data."""
    try:
        return Spec.from_text(text, overrides, name="test.nn").network().warnings
    except SpecError as fault:
        return list(fault.diagnostics)


def codes(text):
    return [diagnostic.code for diagnostic in diagnostics(text)]


def forward(network, x, weights=None):
    """The only output for a batch of the only input, from the starting weights or those given."""
    backend = Interpreter()
    for name, parameter in network.parameters.items():
        backend.write(name, (weights or {}).get(name, parameter.initial(0)))
    (given,) = network.inputs
    x = np.reshape(x, (-1, *given.shape))
    program = backend.compile(Program(network.trace(network.placeholders(len(x))).outputs))
    return program({given.name: x[None]})["output"][0]
