"""Integers, comparisons, powers and long sums, compiled, against NumPy."""

import operator

import numpy as np
import pytest

from nnspec.backends.cpu.backend import CpuBackend
from nnspec.backends.cpu.machine import Machine
from nnspec.backends.interpreter import Interpreter
from nnspec.errors import ShapeError
from nnspec.ir.autodiff import gradient
from nnspec.ir.program import Program
from nnspec.ir.reductions import argmax, einsum, total
from nnspec.ir.scalar import where
from nnspec.ir.sources import placeholder, row_source, variable
from nnspec.ir.types import BOOL, FLOAT32, INT32, UINT8, Batch, DType, Time
from nnspec.ir.views import gather, narrow, pad, reshape

on_both = pytest.mark.parametrize("backend", [CpuBackend, Interpreter])


def run(backend, build, batched=False, **arrays):
    shapes = {name: (Batch(len(x)), *x.shape[1:]) if batched else x.shape for name, x in arrays.items()}
    results = build(**{name: placeholder(name, shapes[name], DType(x.dtype.name)) for name, x in arrays.items()})
    program = Program({str(k): result for k, result in enumerate(results)})
    outputs = backend.compile(program)({name: x[None] for name, x in arrays.items()})
    return [outputs[name][0] for name in program.outputs]


def pairs(values, dtype):
    return dict(zip("ab", np.array(np.meshgrid(values, values), dtype).reshape(2, -1)))


@on_both
@pytest.mark.parametrize(
    "arrays", [pairs([-np.inf, -1, 0, 2, np.inf, np.nan], "float32"), pairs([-5, 0, 2**24, 2**24 + 1], "int32")]
)
def test_all_six_comparisons(backend, arrays):
    comparisons = [getattr(operator, name) for name in ("lt", "le", "gt", "ge", "eq", "ne")]
    results = run(backend(), lambda a, b: [compare(a, b) for compare in comparisons], **arrays)
    for compare, result in zip(comparisons, results):
        assert result.dtype == bool
        np.testing.assert_array_equal(result, compare(*arrays.values()))


def test_python_cannot_branch_on_a_comparison():
    with pytest.raises(ShapeError, match="where"):
        bool(placeholder("x", (3,)) == 0)


def test_types_are_promoted_as_in_pytorch():
    ids, x = placeholder("ids", (3,), INT32), placeholder("x", (3,))
    expected = {INT32: [ids + 1, where(x > 0, ids, -1), argmax(x)], BOOL: [ids < 2.5, x == 0]}
    expected[FLOAT32] = [ids / 2, ids * 0.5, ids + x, ids**2, 1 - (x > 0), total(ids), where(x, 1, 0)]
    for dtype, tensors in expected.items():
        assert {tensor.dtype for tensor in tensors} == {dtype}


def test_axes_keep_their_names_through_arithmetic_on_their_lengths():
    x = placeholder("x", (Batch(4), Time(6), 6))
    for y in reshape(x, (x.size // 36, 6, 2, 3)), pad(x, ((0, 0), (2, 0), (0, 0))), narrow(x, 1, 1, 3):
        assert (y.batched, y.time_axis) == (True, 1)
    assert einsum("ntf,fg->ngt", x, variable("w", (6, 6))).time_axis == 2
    assert total(x, 1).time_axis is None


def test_rows_past_what_float32_can_count():
    data, rows = np.zeros((2**24 + 4, 1), np.uint8), np.arange(2**24, 2**24 + 4, dtype=np.int32)
    data[rows, 0] = 1, 2, 3, 4
    program = Program({"x": gather(row_source("data", (1,), UINT8), placeholder("rows", (Batch(4),), INT32)) * 1.0})
    assert CpuBackend().compile(program)({"data": data, "rows": rows[None]})["x"].ravel().tolist() == [1, 2, 3, 4]


@on_both
def test_powers_and_their_gradients(backend):
    torch = pytest.importorskip("torch")
    arrays = pairs([-3, -1, 0, 0.5, 1, 1.5, 2], "float32")
    a, b = (torch.tensor(x, requires_grad=True) for x in arrays.values())
    (a**b).sum().backward()
    results = run(backend(), lambda a, b: [a**b, gradient(total(a**b), a), gradient(total(a**b), b)], **arrays)
    for actual, expected in zip(results, [(a**b).detach(), a.grad, b.grad]):
        np.testing.assert_allclose(actual, expected, rtol=2e-6)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [(1, 3_000_000, 1), (4, 500_000, 3), (2_000_000, 1, 2), (100_003, 1, 24)])
def test_sums_of_millions_do_not_drift(shape, threads):
    def build(x):
        return [total(x), total(x, (0, 1)), einsum("nti,ntj->ij", x, x * 2)]

    x, cells, tenth = np.full(shape, 0.1, np.float32), shape[0] * shape[1], float(np.float32(0.1))
    whole, columns, products = run(CpuBackend(machine=Machine(8, 16, threads)), build, batched=True, x=x)
    np.testing.assert_allclose(whole, x.size * tenth, rtol=5e-6)
    np.testing.assert_allclose(columns, cells * tenth, rtol=5e-6)
    np.testing.assert_allclose(products, cells * 2 * tenth**2, rtol=5e-5)
