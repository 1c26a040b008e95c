"""Whatever a spec holds, checking it ends in a network or in diagnostics."""

import random
import re

import pytest
from networks import codes

from nnspec.bundled_files import SPECS
from nnspec.config.request import DataShapes
from nnspec.frontend.spec import Spec
from nnspec.graph.summary import summarize
from nnspec.layers import LAYERS
from nnspec.syntax.diagnostics import SpecError
from nnspec.syntax.syntax_errors import KEYWORDS
from nnspec.training.memory_use import training_memory

TOKEN = re.compile(r'"[^"\n]*"|[\w.]+|->|\*\*|//|[<>=]=|\S|\n')
VALUES = ["0", "-1", "1", "2", "3", "0.5", "1e30", "99999999999", "[]", "[1]", "[[1], 2]", '""', '"a"', "true", "2**-1"]
VALUES += ["features", "classes", "it", "same", "causal", "global", "last", "all", "normal(1)", "params", "f(x)"]
STEPS = [*LAYERS, "reuse(dense1)", "reuse(conv1)", "add(conv1)", "store(h)", "map(it * h)", "scan { }", "residual { }"]
STEPS += ["state s: [2]", "output o", "input z: [2]", "input w", "expect [1]", "repeat 2 { relu as r }", "lstm(2)"]
MARKS = [*KEYWORDS, *"{}()[],=:+-*/%<\n\"'#\u201c\u2192\0\\", "->", "**"]


def mutated(text, rng):
    tokens = TOKEN.findall(re.sub(r"#.*", "", text))
    words = [token for token in tokens if token.isidentifier() and token not in KEYWORDS]
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(tokens))
        if rng.random() < 0.1:
            tokens[at] = rng.choice(["", tokens[at] * 2, *sorted(MARKS)])
        elif tokens[at] in words:
            tokens[at] = rng.choice(rng.choice([words, VALUES, list(LAYERS)]))
        elif tokens[at][:1].isdigit():
            tokens[at] = rng.choice(rng.choice([words, VALUES, VALUES]))
        elif tokens[at] in ("->", "\n"):
            tokens[at] = f"\n{rng.choice(rng.choice([STEPS, words]))}\n"
    return " ".join(tokens)


def use(text, name):
    spec = Spec.from_text(text, name=name)
    names = [given.name for given in spec.request().inputs]
    network = spec.network(DataShapes(dict.fromkeys(names, (8,)), {}, 5) if spec.needs_data else None)
    summarize(network)
    if len(network.steps) <= 30:  # deeper ones take a second each to plan
        training_memory(spec, network, 1)
    Spec.from_stored(spec.stored()).network(network.data_shapes)


@pytest.mark.parametrize("name", ["lenet", "xor", "svm", "hello", "resnet20", "gpt", "unet", "siamese", "scan_lstm"])
def test_a_mutated_spec_gives_only_diagnostics(name):
    path, rng, refused = SPECS / f"{name}.nn", random.Random(name), 0
    for _ in range(100):
        try:
            use(mutated(path.read_text("utf-8"), rng), str(path))
        except SpecError as fault:
            assert fault.diagnostics
            refused += 1
    assert 0 < refused < 100


DOUBLING = "".join(f"block B{n + 1} {{ B{n} -> B{n} }}\n" for n in range(40))


@pytest.mark.parametrize(
    "text",
    [
        "#" * 600_000,
        "let a = " + "(" * 1000 + "1" + ")" * 1000,
        "let a = " + "1 + " * 5000 + "1",
        "let a = " + "-" * 5000 + "1",
        "let a = " + "9" * 5000,
        "let a = 9 ** 64 ** 64",
        "let a0 = 99999\n" + "".join(f"let a{n + 1} = a{n} * a{n}\n" for n in range(60)),
        "let a0 = [1]\n" + "".join(f"let a{n + 1} = [a{n}, a{n}]\n" for n in range(60)),
        "let a0 = [1]\n" + "".join(f"let a{n + 1} = [a{n}]\n" for n in range(2000)),
        "net { input x: [1]\n" + "if false { } else " * 2000 + "{ } }",
        "net { input x: [1]\n" + "residual {" * 1000 + "}" * 1000 + "}",
        "net { input x: [1] -> repeat 1_000_000_000 { relu } }",
        "net { input x: [1] -> repeat 4000 { repeat 4000 { repeat 4000 { } } } }",
        "net { input x: [1] -> repeat 4000 { repeat 4000 { rleu } } }",
        f"block B0 {{ relu }}\n{DOUBLING}net {{ input x: [1] -> B40 }}",
        f"block B0 {{ }}\n{DOUBLING}net {{ input x: [1] -> B40 }}",
        "net { input x: [4, 4] -> repeat 4000 { repeat 4000 { lstm(4, bidirectional=true) } } }",
        "net { input x: [1] -> reuse(b) as a -> reuse(a) as b -> reuse(b) }",
    ],
    ids=range(18),
)
def test_what_has_no_end_meets_a_limit(text):
    assert "limit" in codes(text)


def test_the_limits_leave_room_for_deep_networks_and_long_inline_data():
    assert Spec.from_path(SPECS / "resnet20.nn", {"depth": 100}).network().params > 9_000_000
    assert len(Spec.from_text(f"data {{ x = {[[1, -2, 3, 4]] * 2000} }}").data.x) == 2000
