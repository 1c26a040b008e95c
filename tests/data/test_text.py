import numpy as np
import pytest
from data_helpers import fed, prepare, request, stored, warned, write

from nnspec.config.request import DataShapes
from nnspec.data.samples import encode
from nnspec.data.splits import Epoch
from nnspec.errors import NnspecError

COUNTING = "".join(map(chr, range(0x4E00, 0x4E00 + 200)))  # each symbol's id is its position


def test_hello():
    dataset = prepare(None, request(output=(4, 4), shape=(4,)), text="hello")
    x, y = fed(dataset.train, Epoch(0, 3))
    assert [stored(dataset).decode_text(ids[0]) for ids in (x, y)] == ["hell", "ello"]
    assert dataset.data_shapes == DataShapes({"x": (4,)}, {"x": 4}, 4, next_symbol=True)


def test_windows_do_not_overlap_or_cross_the_cut_and_move_each_epoch(tmp_path):
    dataset = prepare(write(tmp_path / "t.txt", COUNTING), request(shape=(8,)))
    offsets = set()
    for number in range(60):
        x, y = fed(dataset.train, Epoch(0, number, shuffle=False))
        offsets.add(x[0, 0])
        assert x.ravel().tolist() == (x[0, 0] + np.arange(21 * 8)).tolist()
        assert (y == x + 1).all() and y.max() < 180
    assert offsets == set(range(8))
    assert fed(dataset.validation)[0].ravel().tolist() == list(range(180, 196))


def test_a_network_with_one_answer_gets_the_symbol_after_each_window():
    x, y = fed(prepare(None, request(output=(200,), shape=(8,)), text=COUNTING).train)
    assert x[:, 0].tolist() == list(range(192))
    assert y.tolist() == list(range(8, 200))


@pytest.mark.parametrize("text", ["\ufeffé a\nb", "é a\r\nb", "é a\rb", "e\u0301 a\nb"])
def test_spellings_of_one_text(tmp_path, text):
    dataset = prepare(write(tmp_path / "t.txt", text), validation=0.0)
    assert stored(dataset).vocabulary == "\n abé"
    assert fed(dataset.train)[0].tolist() == [[4, 1, 2, 0]]


@pytest.mark.parametrize(("text", "encoding"), [("Grüße", "latin-1"), ("Grüße", "utf-16"), ("Hallo", "utf-16-le")])
def test_another_encoding_names_the_key(tmp_path, text, encoding):
    path = write(tmp_path / "t.txt", text, encoding)
    with pytest.raises(NnspecError, match="encoding ="):
        prepare(path)
    assert set(prepare(path, encoding=encoding).preprocessing.vocabulary) == set(text)


def test_what_does_not_fit(tmp_path):
    with pytest.raises(NnspecError, match=r"has 4 symbols, so the output .* but it is \[4, 9\]"):
        prepare(None, request(output=(4, 9), shape=(4,)), text="hello")
    with pytest.raises(NnspecError, match=r"has 4 symbols, but input 'x' is \[4\] of 3"):
        prepare(None, request(shape=(4,), ids=3), text="hello")
    with pytest.raises(NnspecError, match="a window of 5 needs 6"):
        prepare(None, request(shape=(5,)), text="hello")
    with pytest.raises(NnspecError, match="line 1: 'p' is not among"):
        encode(stored(prepare(text="hello")), write(tmp_path / "t.txt", "hellp"), targets=True)
    assert warned(prepare(None, request(shape=(30,)), text=COUNTING, validation=0.1), "no validation")


def test_a_no_break_space_is_a_space_to_a_model_that_never_saw_one():
    assert stored(prepare(text="a b")).encode_text("b\xa0a").tolist() == [2, 0, 1]
    assert stored(prepare(text="a b\xa0")).encode_text("b\xa0a").tolist() == [2, 3, 1]
