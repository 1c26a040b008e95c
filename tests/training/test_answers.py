import networkx as nx
import numpy as np
import pytest
from training_helpers import CLASSIFIER, blobs, spec

import nnspec
from nnspec.runtime import inference


def test_answers_come_in_pieces_of_a_bounded_size(monkeypatch):
    monkeypatch.setattr(inference, "PIECE_BYTES", 2**13)
    model, (x, _) = nnspec.compile(spec(CLASSIFIER), threads=1), blobs(1000)
    pieces = list(model.answers(x))
    assert len(pieces) > 1 and max(piece.outputs["output"].nbytes for piece in pieces) <= 2**13
    w1, b1, w2, b2 = model.weights.values()
    expected = (np.tanh(x @ w1.T + b1) @ w2.T + b2).argmax(axis=1)
    np.testing.assert_array_equal(np.concatenate([piece.predictions["output"] for piece in pieces]), expected)
    np.testing.assert_array_equal(model.predict(x), expected)


def test_several_layers_at_once():
    model, (x, _) = nnspec.compile(spec(CLASSIFIER), threads=1), blobs()
    values = model.answer(x, ["tanh1", "dense1"]).outputs
    assert list(values) == ["tanh1", "dense1"]
    np.testing.assert_allclose(values["tanh1"], np.tanh(values["dense1"]), atol=1e-6)


def test_the_graph_is_a_networkx_graph():
    graph = nnspec.compile(spec(CLASSIFIER)).graph
    assert list(nx.topological_sort(graph)) == ["x", "dense1", "tanh1", "dense2", "softmax1"]


@pytest.mark.parametrize("use", ["predict", "answer", "evaluate"])
def test_random_weights_get_one_warning_and_trained_or_given_ones_none(use, caplog):
    def warnings(model):
        caplog.clear()
        for _ in range(2):
            getattr(model, use)(*blobs()[: 2 if use == "evaluate" else 1])
        return caplog.text.count("weights are random")

    fresh, trained, given = (nnspec.compile(spec(CLASSIFIER), threads=1) for _ in range(3))
    trained.fit(*blobs(), epochs=1)
    given.set_weights(trained.weights)
    assert [warnings(model) for model in (fresh, trained, given)] == [1, 0, 0]
