"""Products of bfloat16 pairs. A host without the instructions runs the same plans, spelt out."""

import re
from dataclasses import replace

import numpy as np
import pytest
from random_graphs import RandomGraph

import nnspec
from nnspec.backends.cpu.backend import CpuBackend
from nnspec.backends.cpu.codegen.assembler import optimized, target_machine
from nnspec.backends.cpu.codegen.dsl import Kernel
from nnspec.backends.cpu.codegen.tile import kernel_module
from nnspec.backends.cpu.host import Target
from nnspec.backends.cpu.machine import Machine
from nnspec.backends.interpreter import Interpreter
from nnspec.ir import compositions as ops
from nnspec.ir.autodiff import gradient
from nnspec.ir.program import Program
from nnspec.ir.reductions import einsum, total
from nnspec.ir.sources import placeholder, variable
from nnspec.ir.types import BFLOAT16, Batch
from nnspec.ir.windows import Slide
from nnspec.storage.model_file import read

REGISTERS = [(16, 32), (4, 32), (8, 16)]
CACHES = [(32768, 524288), (2048, 8192)]


def machine(seed):
    """Pairing is free on it, so every product that can take bfloat16 does."""
    sizes = (*REGISTERS[seed % 3], 1 + seed // 3 % 2, *CACHES[seed // 6 % 2])
    return Machine(*sizes, bfloat16=True, pairing=0, pairing_far=0)


def product(seed):
    """A random dense, convolution or attention product, and the shapes of its operands."""
    rng = np.random.default_rng(seed)
    batch, (inputs, outputs) = Batch(rng.choice([4, 5, 8])), map(int, rng.choice([2, 6, 7, 16, 34, 72], 2))
    if seed % 4 == 0:
        return ops.linear, (batch, 3, inputs), (outputs, inputs)
    if seed % 4 == 1:
        return lambda q, k: einsum("nthd,nshd->nhts", q, k), (batch, 6, 2, inputs), (batch, outputs, 2, inputs)
    kernel, stride, side = (int(rng.choice(choices)) for choices in ([1, 2, 3, 3], [1, 1, 2], [5, 6, 9]))
    slides, padding = [Slide(kernel, stride)] * 2, ((kernel // 2, kernel // 2),) * 2
    return lambda x, w: ops.convolve(x, w, slides, padding), (batch, side, 7, inputs), (outputs, inputs, kernel, kernel)


@pytest.mark.parametrize("seed", range(36))
def test_a_product_and_its_gradients_are_exact_on_small_integers(seed):
    multiply, *shapes = product(seed)
    x, w = placeholder("x", shapes[0]), variable("w", shapes[1])
    y = multiply(x * 2, w)
    g = placeholder("g", y.shape)
    loss = total(y * (g * 2))
    program = Program({"y": y, "x": gradient(loss, x), "w": gradient(loss, w)}, precision=BFLOAT16)
    rng = np.random.default_rng(seed)
    arrays = {name: rng.choice([-1, 0, 0, 0, 0, 1], (1, *t.shape)) for name, t in {"x": x, "w": w, "g": g}.items()}
    backends = CpuBackend(machine=replace(machine(seed), sample_transform=10**6 * (seed % 8 > 2))), Interpreter()
    for backend in backends:
        backend.write("w", arrays["w"][0])
    executable, oracle = (backend.compile(program) for backend in backends)
    for name, expected in oracle(arrays).items():
        np.testing.assert_allclose(executable(arrays)[name], expected, atol=1e-3 * (seed % 8 == 2), err_msg=name)


def test_operands_are_rounded_to_the_nearest_and_summed_in_float32():
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    x, w = (rng.normal(size=shape).astype("f4") for shape in [(40, 300), (50, 300)])
    x[0, :3] = 1 + 2.0**-8, 1 + 3 * 2.0**-8, np.nan  # two ties
    program = Program(
        {"y": ops.linear(placeholder("x", (Batch(40), 300)), placeholder("w", w.shape))}, precision=BFLOAT16
    )
    left, right = (torch.tensor(values).bfloat16().double() for values in (x, w))
    for seed in range(3):
        y = CpuBackend(machine=machine(seed)).compile(program)({"x": x[None], "w": w[None]})["y"][0]
        np.testing.assert_allclose(y, left @ right.T, atol=1e-4)


@pytest.mark.parametrize("seed", range(24))
def test_random_graphs_stay_close_to_the_interpreter(seed):
    graph = RandomGraph(seed, widths=(2, 3, 6, 8, 16, 34))
    program, arrays = replace(graph.training(), precision=BFLOAT16), graph.arrays(2)
    oracle, backend = graph.loaded(Interpreter()), graph.loaded(CpuBackend(machine=machine(seed)))
    expected, actual = oracle.compile(program)(arrays, 2), backend.compile(program)(arrays, 2)
    np.testing.assert_allclose(actual["loss"], expected["loss"], rtol=0.03, atol=0.01)
    start = graph.loaded(Interpreter())
    moved, wanted = (
        np.concatenate([(b.read(w.op.name) - start.read(w.op.name)).ravel() for w in graph.weights])
        for b in (backend, oracle)
    )
    assert np.linalg.norm(moved - wanted) <= 0.15 * np.linalg.norm(wanted)


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        (Target("x86_64-unknown-linux-gnu", "znver4", "+avx,+avx512f,+avx512bf16"), r"vdpbf16ps\s.*%zmm"),
        (Target("aarch64-unknown-linux-gnu", "neoverse-v1", "+neon,+bf16"), r"bfdot\s+v\d+\.4s"),
    ],
)
def test_each_instruction_set_uses_its_dot_product(target, instruction):
    x, w = placeholder("x", (Batch(96), 64)), variable("w", (128, 64))
    loss, module, assembly = total(ops.linear(x * 2, w) ** 2), {}, ""
    program = Program({"x": gradient(loss, x)}, {w: w - gradient(loss, w)}, BFLOAT16)
    exec(compile(CpuBackend(machine=target.machine(1)).source(program), "", "exec"), module)
    for kernel in (value for value in module.values() if isinstance(value, Kernel)):
        nest, buffers = kernel.traced()
        text = str(kernel_module("kernel", nest, kernel.schedule, buffers, target))
        assembly += target_machine(target).emit_assembly(optimized(text, target))
    assert len(re.findall(instruction, assembly)) > 50
    assert "truncsfbf2" not in assembly  # a call that the generated code could not link


SPEC = """
net { input x: [16] -> dense(64) -> relu -> dense(64) -> relu -> dense(4) -> softmax }
train { batch = 64 }
"""
X = np.random.default_rng(0).normal(size=(256, 16)).astype("f4")
Y = X[:, :4].argmax(1)


def on_a_host(monkeypatch, with_bfloat16):
    plain = Target.machine
    monkeypatch.setattr(Target, "machine", lambda *args: replace(plain(*args), bfloat16=with_bfloat16))


def trained(**keys):
    model = nnspec.compile(SPEC, threads=1)
    model.fit(X, Y, epochs=2, **keys)
    return model


def test_without_the_instructions_it_runs_in_float32_and_says_so(monkeypatch, caplog):
    on_a_host(monkeypatch, False)
    np.testing.assert_array_equal(trained(precision="bfloat16").forward(X), trained().forward(X))
    assert caplog.text.count("runs in float32") == 1


def test_the_precision_holds_for_inference_and_the_file_stays_float32(monkeypatch, tmp_path):
    on_a_host(monkeypatch, True)
    model, path = trained(precision="bfloat16"), tmp_path / "model.safetensors"
    model.save(path)
    assert all(x.dtype == np.float32 and (x.view(np.uint32) & 0xFFFF).any() for x in read(path)[0].values())
    np.testing.assert_array_equal(nnspec.load(path, threads=1).forward(X), model.forward(X))
    wide = nnspec.load(path, overrides={"train.precision": "float32"}).forward(X)
    assert 1e-5 < abs(wide - model.forward(X)).max() < 0.02
    np.testing.assert_allclose(wide, trained().forward(X), atol=0.02)


def test_resuming_gives_the_same_bits(monkeypatch, tmp_path):
    on_a_host(monkeypatch, True)
    np.savez(tmp_path / "data.npz", x=X, y=Y)

    def run(name, epochs, resume=False):
        overrides = {"data.path": tmp_path / "data.npz", "train.precision": "bfloat16", "train.epochs": epochs}
        return read(nnspec.compile(SPEC, threads=1, overrides=overrides).train(tmp_path / name, resume=resume).model)[0]

    run("cut", 1)
    np.testing.assert_equal(run("cut", 3, resume=True), run("whole", 3))


@pytest.mark.parametrize("layers", ["conv(32, 3) -> relu -> conv(32, 3, pad=1) -> tanh", "conv(48, 1) -> gelu"])
def test_a_gradients_error_is_within_twice_that_of_autocast(layers, monkeypatch, tmp_path):
    torch = pytest.importorskip("torch")
    on_a_host(monkeypatch, True)
    text = f"net Twin {{ input x: [32, 14, 14] -> {layers} -> flatten -> dense(6) }}\ntrain {{ precision = bfloat16 }}"
    model, rng, module = nnspec.compile(text, threads=1), np.random.default_rng(0), {"__file__": tmp_path / "twin.py"}
    x, y = rng.normal(size=(16, 32, 14, 14)).astype("f4"), rng.normal(size=(16, 6)).astype("f4")
    exec(model.export(tmp_path / "twin.py")[0].read_text(), module)

    def theirs(dtype, autocast):
        twin = module["Twin"]().to(dtype)
        twin.load_state_dict({name: torch.tensor(values) for name, values in model.state.items()})
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            output = twin(torch.tensor(x, dtype=dtype))
        ((output.to(dtype) - torch.tensor(y)) ** 2).mean().backward()
        return {name: weight.grad.numpy() for name, weight in twin.named_parameters()}

    exact, autocast, ours = theirs(torch.float64, False), theirs(torch.float32, True), model.backward(x, y)[1]
    errors = [
        np.linalg.norm(np.concatenate([(g[name] - exact[name]).ravel() for name in exact])) for g in (ours, autocast)
    ]
    assert 0.05 * errors[1] < errors[0] < 2 * errors[1]
