import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from training_helpers import command

from nnspec.bundled_files import SPECS
from nnspec.config.request import DataShapes
from nnspec.frontend.spec import Spec
from nnspec.lsp.formatter import formatted
from nnspec.syntax import tree
from nnspec.syntax.parser import parse
from nnspec.syntax.source import Source, Span

MESSY = "net N{input x:[4]->dense( 2,bias = false )}"
TIDY = "net N { input x: [4] -> dense(2, bias=false) }\n"

EVERY_FORM = """
let sizes = [[3, 1], [2 ** 2, -(-1)]]
let label = "a # b,  c"
block Pair(n, scale=0.5 - -1) { dense(n) -> map(-it * scale ** -2 + +1) }
net Every {
  input x: [5, sizes[0][0]]
  for n, times in sizes { repeat (times) { Pair(n, scale=1e-1) } }
  if not features < 4 and true { relu } else if false { } else { tanh }
  residual { dense(2) } shortcut { dense(2) } as joined
  scan(keep=last) { state h: [2] -> add(h) -> store(h) }
  expect [2]
  output y
}
train { batch = 4, optimizer = sgd(lr=.1,), expect loss <= 1_000 }
"""
TEXTS = {"every.nn": EVERY_FORM} | {str(path): path.read_text(encoding="utf-8") for path in sorted(SPECS.glob("*.nn"))}
TOKEN = re.compile(r'#.*|"[^"\n]*"|[\d.][\d._]*(?:e-?\d+)?|[\w.]+|->|\*\*|//|[<>=!]=|\S|\n')
SPACES = ["", "", " ", "   ", "\t"]
BREAKS = ["\n", "\n", "\n\n\n", " # note, (a=b) {\n", "\n#'\n\n", "\r\n"]


def tidy(text):
    return formatted(Source.of("test.nn", text))


@st.composite
def respaced(draw):
    """A spec with the same tokens, and spaces, line breaks and comments wherever the language allows them."""
    name, rng = draw(st.sampled_from(list(TEXTS))), draw(st.randoms(use_true_random=True))
    tokens = TOKEN.findall(TEXTS[name])
    text, depth = "", 0
    for token, following in zip(tokens, [*tokens[1:], ""]):
        depth += (token in "([") - (token in ")]")
        may_break = depth or token in ("->", "{", "\n") or following in ("->", "{", "}", "else", "shortcut")
        would_fuse = re.fullmatch(r"[\w.]{2}", token[-1] + following[:1])
        text += token + rng.choice(SPACES) + " " * bool(would_fuse)
        text += rng.choice(BREAKS) if may_break and rng.random() < 0.3 else ""
    return name, text


def structure(item):
    if isinstance(item, tree.SyntaxNode):
        return type(item), [structure(value) for value in vars(item).values() if not isinstance(value, Span)]
    if isinstance(item, tuple):
        return [structure(value) for value in item]
    return item.text.rstrip() if isinstance(item, Span) else item  # such a span is a comment


def graph(text, name):
    spec = Spec.from_text(text, name=name)
    if not spec.has_net:
        return None
    shapes = {given.name: (6, 2) for given in spec.request().inputs}
    network = spec.network(DataShapes(shapes, {}, 5) if spec.needs_data else None)
    steps = [(step.name, step.kind, step.inputs, step.shape, step.arguments) for step in network.steps.values()]
    return steps, {name: held.shape for name, held in network.parameters.items()}, spec.data, spec.train


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(respaced())
def test_formatting_is_idempotent_and_changes_neither_comments_nor_graph(case):
    name, text = case
    once = tidy(text)
    assert tidy(once) == once
    assert structure(parse(Source.of(name, once))) == structure(parse(Source.of(name, text)))
    assert graph(once, name) == graph(text, name)
    assert not re.search(r"\t|\r| \n|\n\n\n", once)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (MESSY, TIDY),
        ("", ""),
        ("\n\n  #  only this  \n\n", "#  only this\n"),
        ("let a=-b [0]**-2- 1# c", "let a = -b[0] ** -2 - 1  # c\n"),
        ("net{relu\n\n\n\ttanh}# end\ntrain{}", "net {\n  relu\n\n  tanh\n}  # end\n\ntrain {}\n"),
        ("net\n{\n\nif a{b}\nelse\n{c\n}\n\n}", "net {\n  if a { b } else {\n    c\n  }\n}\n"),
        ("net { # why\nrelu\n-> a ->\nb\n# last\n}", "net {  # why\n  relu\n    -> a ->\n    b\n  # last\n}\n"),
        ("let a = [\n[1,\n2],\n  ]", "let a = [\n  [1,\n    2],\n]\n"),
        ("net {for a in [1,\n2] {\nb}}", "net {\n  for a in [1,\n    2] {\n    b\n  }\n}\n"),
    ],
)
def test_the_style(text, wanted):
    assert tidy(text) == wanted


def test_the_shipped_specs_are_in_the_standard_style():
    outcome = command("fmt", "--diff", SPECS)
    assert (outcome.status, outcome.out) == (0, "")


def test_check_and_diff_change_nothing(tmp_path):
    path = tmp_path / "a.nn"
    path.write_text(MESSY)
    checked, compared = command("fmt", "--check", path), command("fmt", "--diff", path)
    assert (checked.status, checked.out) == (1, f"would reformat {path}\n")
    assert compared.status == 1 and f"-{MESSY}\n+{TIDY}" in compared.out
    assert path.read_text() == MESSY


def test_a_faulty_file_stays_as_it_is_and_the_others_are_formatted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = {
        "broken.nn": b"net {\n dense(\n",
        "latin.nn": b"#caf\xe9\nnet{}",
        ".hidden/a.nn": b"net{}",
        "a.txt": b"net{}",
    }
    for name, content in {**kept, "deep/good.nn": MESSY.encode()}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content)
    outcome = command("fmt")
    assert outcome.status == 1 and "error[syntax]" in outcome.err and "not UTF-8" in outcome.err
    assert {name: Path(name).read_bytes() for name in kept} == kept
    assert Path("deep/good.nn").read_text() == TIDY


@pytest.mark.skipif(os.name == "nt", reason="needs links and permissions")
def test_a_file_keeps_its_line_ends_its_permissions_and_its_link(tmp_path):
    real, link = tmp_path / "real.nn", tmp_path / "link.nn"
    real.write_bytes(f"\ufeff{MESSY}\r\n".encode())
    real.chmod(0o640)
    link.symlink_to(real)
    assert command("fmt", link).status == 0
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert real.read_bytes() == TIDY.replace("\n", "\r\n").encode()
    assert command("fmt", "--check", link).status == 0


def test_a_full_disk_loses_nothing(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.nn"
    path.write_text(MESSY)
    monkeypatch.setattr(os, "fsync", fail)
    outcome = command("fmt", path)
    assert outcome.status == 1 and "No space left" in outcome.err
    assert path.read_text() == MESSY and list(tmp_path.iterdir()) == [path]
