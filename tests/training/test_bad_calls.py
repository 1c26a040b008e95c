"""Nothing that is wrong reaches compiled code, and each refusal names its cause."""

import numpy as np
import pytest
from training_helpers import CLASSIFIER, assert_same, blobs, spec

import nnspec

X, Y = blobs(6)
IDS = np.zeros((2, 3), int)
TEXT = "input x: [3] of 5\nembedding(2) -> flatten -> dense(3) -> softmax"

CASES = {
    "too few features": (CLASSIFIER, lambda model: model.forward(X[:, :3]), r"\[n, 4\], but is given \[6, 3\]"),
    "no batch axis": (CLASSIFIER, lambda model: model.forward(X[0]), r"x\[None\]"),
    "words": (CLASSIFIER, lambda model: model.forward(X.astype(str)), "real numbers"),
    "complex numbers": (CLASSIFIER, lambda model: model.forward(X * 1j), "real numbers"),
    "ragged rows": (CLASSIFIER, lambda model: model.forward([[1, 2, 3, 4], [1]]), "differ in length"),
    "nothing": (CLASSIFIER, lambda model: model.forward(None), "real numbers"),
    "another input": (CLASSIFIER, lambda model: model.forward({"z": X}), "takes x"),
    "an id too large": (TEXT, lambda model: model.forward(IDS + 5), "ids from 0 to 4, but sample 0 holds 5"),
    "a negative id": (TEXT, lambda model: model.backward(IDS - 1, Y[:2]), "ids from 0 to 4"),
    "half an id": (TEXT, lambda model: model.forward(IDS + 0.5), "holds 0.5"),
    "an id of NaN": (TEXT, lambda model: model.forward(IDS * np.nan), "holds nan"),
    "an id too large to fit": (TEXT, lambda model: model.fit(IDS + 5, Y[:2]), "from 0 to 4"),
    "an id of NaN to fit": (TEXT, lambda model: model.fit(IDS * np.float32("nan"), Y[:2]), "from 0 to 4"),
    "an id too large to predict": (TEXT, lambda model: model.predict(IDS + 5), "from 0 to 4"),
    "a class too large": (CLASSIFIER, lambda model: model.fit(X, Y + 1), "3"),
    "a class too large for backward": (CLASSIFIER, lambda model: model.backward(X, Y + 1), "3"),
    "too few targets": (CLASSIFIER, lambda model: model.fit(X, Y[:5]), "5"),
    "too few targets for backward": (CLASSIFIER, lambda model: model.backward(X, Y[:5]), "5"),
    "no targets": (CLASSIFIER, lambda model: model.fit(X), "'y'"),
    "no samples": (CLASSIFIER, lambda model: model.fit(X[:0], Y[:0]), "no samples"),
    "no data": (CLASSIFIER, lambda model: model.fit(), "no data"),
    "a misspelt key": (CLASSIFIER, lambda model: model.fit(X, Y, epoch=1), "epochs"),
    "a batch of none": (CLASSIFIER, lambda model: model.fit(X, Y, batch=0), "batch"),
    "all for validation": (CLASSIFIER, lambda model: model.fit(X, Y, validation=1.0), "fraction"),
    "a misspelt weight": (CLASSIFIER, lambda model: model.set_weights({"dense1.wieght": 0}), "dense1.weight"),
    "one good weight and one bad": (
        CLASSIFIER,
        lambda model: model.set_weights({"dense1.bias": np.ones(5), "dense2.bias": np.ones(5)}),
        r"\[3\], but is given \[5\]",
    ),
    "a misspelt step": (CLASSIFIER, lambda model: model.answer(X, "dense_1"), "did you mean dense1"),
    "text from a classifier": (CLASSIFIER, lambda model: model.generate("a"), "not trained on text"),
}


@pytest.mark.parametrize("case", CASES)
def test_refused(case):
    body, call, message = CASES[case]
    model = nnspec.compile(spec(body), threads=1)
    before = model.state
    with pytest.raises(nnspec.NnspecError, match=message):
        call(model)
    assert_same(model.state, before)
