"""Every layer gives PyTorch's outputs, gradients and running statistics, in the interpreter and compiled."""

import numpy as np
import pytest

from nnspec.backends.cpu.backend import CpuBackend
from nnspec.backends.interpreter import Interpreter
from nnspec.frontend.spec import Spec
from nnspec.ir.autodiff import gradient
from nnspec.ir.compositions import along_batch
from nnspec.ir.program import Program
from nnspec.ir.reductions import total
from nnspec.ir.scalar import where
from nnspec.ir.sources import placeholder
from nnspec.ir.types import Batch
from nnspec.layers import LAYERS
from nnspec.layers.scope import Training

torch = pytest.importorskip("torch")
from layer_cases import CASES, Weights  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")
SAMPLES = 3  # of a batch with room for more
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join(f"{case.inputs} {case.steps}".split()))


def drawn(network, batch):
    """Weights, inputs, and a direction for each output to be pulled in; all of them exact in float32."""
    rng = np.random.default_rng(0)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    weights = {name: normal(*weight.shape) / 2 for name, weight in network.parameters.items()}
    weights |= {name: abs(value) + 1 for name, value in weights.items() if name.endswith("running_var")}
    inputs = {
        given.name: rng.integers(given.ids, size=(batch, *given.shape)) if given.ids else normal(batch, *given.shape)
        for given in network.inputs
    }
    return weights, inputs, {output.name: normal(batch, *output.shape) for output in network.outputs}


def ours(network, backend, batch, weights, inputs, pulls, training):
    live, feeds = placeholder("live", (Batch(batch),)), network.placeholders(batch)
    trace = network.trace(feeds, Training(live, live) if training else None)
    wanted = {f"output {name}": value for name, value in trace.outputs.items()}
    if training:
        pulled = (value * placeholder(f"pull {name}", value.shape) for name, value in trace.outputs.items())
        loss = sum(total(where(along_batch(live, value), value, 0)) for value in pulled)
        sources = {f"weight {name}": trace.variables[name] for name in weights if network.parameters[name].trained}
        sources |= {f"input {given.name}": feeds[given.name] for given in network.inputs if not given.ids}
        wanted |= {name: gradient(loss, source) for name, source in sources.items()}
    for name, value in weights.items():
        backend.write(name, value)
    arrays = {"live": np.arange(batch) < SAMPLES, **inputs, **{f"pull {name}": pull for name, pull in pulls.items()}}
    program = backend.compile(Program(wanted, trace.updates))
    found = program({name: array[None].astype(np.float32) for name, array in arrays.items()})
    results = {name: found[name][0][:SAMPLES] if node.batched else found[name][0] for name, node in wanted.items()}
    return results | {name: backend.read(name) for name, weight in network.parameters.items() if not weight.trained}


def pytorchs(case, network, weights, inputs, pulls, training):
    w = Weights({name: torch.tensor(value, dtype=torch.float64) for name, value in weights.items()})
    w.training = training
    x = {name: torch.tensor(value[:SAMPLES], dtype=torch.float64) for name, value in inputs.items()}
    sources = {f"weight {name}": value for name, value in w.items() if network.parameters[name].trained}
    sources |= {f"input {given.name}": x[given.name] for given in network.inputs if not given.ids}
    for source in sources.values():
        source.requires_grad_()
    outputs = case.twin(w, *x.values())
    outputs = dict(zip(pulls, outputs if isinstance(outputs, tuple) else (outputs,), strict=True))
    results = {f"output {name}": value for name, value in outputs.items()}
    if training and sources:
        loss = sum((value * torch.tensor(pulls[name][:SAMPLES])).sum() for name, value in outputs.items())
        results |= dict(zip(sources, torch.autograd.grad(loss, list(sources.values()))))
    results |= {name: w[name] for name, weight in network.parameters.items() if not weight.trained}
    return {name: value.detach().numpy() for name, value in results.items()}


def compare(case, backend, batch, training, tolerance):
    network = Spec.from_text(case.spec).network()
    values = drawn(network, batch)
    found, expected = ours(network, backend, batch, *values, training), pytorchs(case, network, *values, training)
    assert found.keys() == expected.keys()
    for output in network.outputs:
        assert output.shape == expected[f"output {output.name}"].shape[1:]
    for name, value in expected.items():
        assert found[name].shape == value.shape, name
        np.testing.assert_allclose(found[name], value, rtol=0, atol=tolerance * max(1, abs(value).max()), err_msg=name)


@each_case
@pytest.mark.parametrize("training", [True, False], ids=["training", "inference"])
def test_interpreted(case, training):
    compare(case, Interpreter(), SAMPLES + 1, training, tolerance=1e-11)


@each_case
def test_compiled(case):
    backend = CpuBackend(threads=2)
    compare(case, backend, backend.capacity(SAMPLES + 1), training=True, tolerance=2e-5)


def test_the_table_has_every_layer():
    kinds = {step.kind for case in CASES for step in Spec.from_text(case.spec).network().steps.values()}
    assert kinds >= {name for name, layer in LAYERS.items() if layer.function.__module__.startswith("nnspec.")}
