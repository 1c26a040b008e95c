"""Losses whose plain formulas would give NaN, or the wrong pull, where the answer is defined."""

import numpy as np
import pytest

import nnspec

IDENTITY = "dense(3, weight=[[1, 0, 0], [0, 1, 0], [0, 0, 1]])"


def test_a_masked_class_does_not_spoil_cross_entropy():
    model = nnspec.compile(f"net {{ input x: [3] -> {IDENTITY} -> map(it + log(x > 0)) -> softmax }}")
    loss, gradients = model.backward([[1, -1, 2]], [0])
    assert loss == pytest.approx(np.log(1 + np.e))
    np.testing.assert_allclose(gradients["dense1.bias"], np.array([-1, 0, 1]) * np.e / (1 + np.e), rtol=1e-6)


def test_a_masked_unit_does_not_spoil_binary_cross_entropy():
    model = nnspec.compile(f"net {{ input x: [3] -> {IDENTITY} -> map(it + log(x > -1)) -> sigmoid }}")
    loss, gradients = model.backward([[0, -1, 0]], [[1, 0, 0]])
    assert loss == pytest.approx(2 * np.log(2) / 3)
    np.testing.assert_allclose(gradients["dense1.bias"], [-1 / 6, 0, 1 / 6], rtol=1e-6)


def test_a_fractional_power_has_a_gradient_at_zero():
    model = nnspec.compile("net { input x: [1] -> dense(1, weight=[1], bias=false) -> map(abs(it) ** 1.5) }")
    assert model.backward([[0], [4]], [[1], [0]])[1]["dense1.weight"] == pytest.approx(8 * 1.5 * 2 * 4)


def test_smoothing_with_balanced_weights_favours_neither_class():
    loss = "cross_entropy(smoothing=0.1, weights=balanced)"
    model = nnspec.compile(f"net {{ input x: [1] -> dense(2, init=zeros) -> softmax }}\ntrain {{ loss = {loss} }}")
    _, gradients = model.backward(np.zeros((100, 1)), np.arange(100) == 0)
    np.testing.assert_allclose(gradients["dense1.bias"], 0, atol=1e-6)
