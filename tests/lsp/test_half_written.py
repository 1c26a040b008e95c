"""Whatever has been typed so far, the editor's questions get an answer."""

import random

import pytest

from nnspec.bundled_files import SPECS
from nnspec.lsp.analysis import analyze
from nnspec.lsp.context import Context
from nnspec.lsp.hover import explain, word_at
from nnspec.syntax.source import Source, Span


@pytest.mark.parametrize("name", ["lenet", "gpt", "resnet20", "scan_lstm", "siamese", "resnet_blocks", "svm"])
def test_any_cut_of_a_spec_is_answered_at_any_place(name):
    path, rng = SPECS / f"{name}.nn", random.Random(name)
    text, answers = path.read_text(encoding="utf-8").replace("data/", "absent/"), 0
    for _ in range(25):
        start = rng.randrange(len(text))
        source = Source(str(path), text[:start] + text[start + rng.choice([0, 1, 2, 5, 30, 9999]) :])
        analysis = analyze(source, path)
        assert all(place.source == source and shapes.startswith("[") for place, shapes in analysis.shapes())
        for offset in (start, *rng.choices(range(len(source.text) + 1), k=3)):
            place = Span(source, offset, offset)
            answers += bool(Context(place).words()) + bool(explain(analysis, word_at(place)))
    assert answers > 25
