"""Receptive fields, and the check that a network cannot see its answer, against what really changes an output."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import codes, forward, net

from nnspec.bundled_files import SPECS
from nnspec.frontend.spec import Spec
from nnspec.graph.receptive_field import receptive_fields

LENGTH = 256
sizes = st.integers(1, 3)
keeping_length = st.builds("conv(1, {}, pad={}, dilation={})".format, sizes, st.sampled_from(["same", "causal"]), sizes)
pieces = st.one_of(
    keeping_length,
    st.builds("conv(1, {}, stride=2, pad={})".format, st.integers(2, 5), st.integers(0, 1)),
    st.builds("pool(avg, 3, stride={})".format, st.integers(1, 2)),
    st.builds("upsample({})".format, sizes),
    st.builds("deconv(1, {}, stride=2, pad=1)".format, st.integers(3, 5)),
    st.builds("residual {{ {} }} shortcut {{ {} }}".format, keeping_length, keeping_length),
    st.just("residual { pool(avg, 2, pad=same) -> upsample(2) -> pool(avg, 2, pad=same) } shortcut { conv(1, 1, 2) }"),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(pieces, min_size=1, max_size=4))
def test_the_receptive_field_is_the_widest_span_of_cells_that_matter(steps):
    network = net("\n".join([f"input x: [{LENGTH}, 1]", *steps]))
    ones = {name: np.full(weight.shape, name.endswith("weight")) for name, weight in network.parameters.items()}
    influence = forward(network, np.eye(LENGTH), ones)[:, :, 0].T
    widest = max(np.ptp(np.flatnonzero(row)) + 1 for row in influence if row.any())
    assert receptive_fields(network)[network.outputs[0].step] == (widest,)


@pytest.mark.parametrize(
    ("name", "step", "size"), [("lenet", "pool2", 16), ("alexnet", "pool3", 195), ("resnet18", "Basic8", 435)]
)
def test_known_receptive_fields(name, step, size):
    network = Spec.from_path(SPECS / f"{name}.nn").network()
    assert receptive_fields(network)[network.results[step]] == (size, size)


@pytest.mark.parametrize(
    "steps",
    [
        "lstm(3) -> gru(3) -> recurrent(3)",
        "gru(3, bidirectional=true)",
        "position -> residual { layernorm -> attention(2, causal=true) }",
        "residual { attention(2) }",
        "conv(3, 3, pad=1)",
        "conv(3, 2, pad=same)",
        "conv(3, 1, pad=same)",
        "conv(3, 3, pad=causal, dilation=2)",
        "conv(4, 2, stride=2, pad=causal) -> upsample(2) -> add(vectors)",
        "pool(avg, 2) -> upsample(2)",
        "pool(avg, global) -> map(it * vectors)",
        "flatten -> dense(32) -> reshape([8, 4])",
        "scan { state h: [4] -> add(h) -> tanh -> store(h) }",
        "scan(keep=last) { tanh } -> map(it * vectors)",
    ],
)
def test_an_error_comes_exactly_when_a_later_symbol_changes_an_earlier_output(steps):
    body = f"input text: [8] of 4 -> embedding(4) as vectors\n{steps}\ntanh -> dense(4) -> softmax"
    texts = np.eye(9, 8, -1)  # all zeros, then with each symbol changed in turn
    plain, *changed = forward(net(body), texts)
    sees_ahead = any(not np.array_equal(plain[:at], output[:at]) for at, output in enumerate(changed))
    assert codes(f'net {{ {body} }}\ndata {{ path = "book.txt" }}').count("sees-answer") == sees_ahead


def test_one_answer_for_a_whole_window_may_read_all_of_it():
    body = "input text: [8] of 4 -> embedding(4) -> attention(2) -> flatten -> dense(4) -> softmax"
    assert codes(f'net {{ {body} }}\ndata {{ path = "book.txt" }}') == []
