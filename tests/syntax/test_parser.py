import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lark import GrammarError, Lark
from lark.lexer import Lexer
from networks import codes, diagnostics

from nnspec.bundled_files import SPECS
from nnspec.frontend.spec import Spec
from nnspec.syntax import tree
from nnspec.syntax.diagnostics import SpecError
from nnspec.syntax.parser import build_parser, parse, parse_expression
from nnspec.syntax.source import Source, edited
from nnspec.syntax.tree_builder import quoted

LENET = (SPECS / "lenet.nn").read_text("utf-8")


def outline(spec):
    steps = spec.network().steps.values()
    return [(step.name, step.inputs, step.shape, step.arguments) for step in steps], spec.train


class NoLexer(Lexer):
    """With a lexer of its own, Lark's strict mode would need another package."""

    def __init__(self, configuration):
        pass

    def lex(self, text):
        yield from ()


def test_the_grammar_has_no_conflict():
    build_parser(NoLexer, strict=True)
    with pytest.raises(GrammarError, match="Shift/Reduce"):
        Lark('start: start "+" start | "1"', parser="lalr", lexer=NoLexer, strict=True)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + LENET,
        LENET.replace("\n", "\r\n"),
        LENET.replace("\n", "\r"),
        LENET.replace("  ", "\t"),
        LENET.replace("  ", "\xa0\xa0"),
        LENET.rstrip(),
        LENET.rstrip() + " # the end",
        LENET.replace("\n", "  \n\n"),
        LENET.replace(" {", "\n{"),
        LENET.replace(" -> ", "\n-> "),
        LENET.replace(" -> ", " -> # then\n\n"),
        LENET.replace(" -> ", "\n"),
        LENET.replace(", ", ",\n").replace(")", ",\n)"),
    ],
    ids=range(13),
)
def test_a_spec_reads_alike_however_it_was_saved(saved, tmp_path):
    (tmp_path / "saved.nn").write_bytes(saved.encode())
    assert outline(Spec.from_path(tmp_path / "saved.nn")) == outline(Spec.from_text(LENET))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause(encoding, tmp_path):
    (tmp_path / "saved.nn").write_text("# caf\xe9\n" + LENET, encoding)
    with pytest.raises(SpecError, match="not UTF-8"):
        Spec.from_path(tmp_path / "saved.nn")


def test_else_and_shortcut_may_start_a_line():
    text = (
        "net { input x: [2]\nresidual { relu }\n\nshortcut { tanh }\nif false { relu }\n# no\nelse if true { gelu } }"
    )
    assert [step.kind for step in Spec.from_text(text).network().steps.values()][1:] == ["relu", "tanh", "add", "gelu"]


def test_the_tree_keeps_exact_spans():
    file = parse(Source.of("a.nn", "# top\nnet N {\n  conv(1 + 2, pad=same) as c  # why\n}\nlet s = '#'"))
    spans = {type(node): node.span for node in tree.walk(file)}
    assert (spans[tree.StepStmt].text, spans[tree.CallExpr].text) == (
        "conv(1 + 2, pad=same) as c",
        "conv(1 + 2, pad=same)",
    )
    assert (spans[tree.OperatorExpr].text, spans[tree.OperatorExpr].line, spans[tree.OperatorExpr].column) == (
        "1 + 2",
        3,
        8,
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.text())
def test_any_text_survives_quoting(text):
    assert parse_expression(Source("", quoted(text))).value == text


@pytest.mark.parametrize(
    "text",
    [
        "net { input x: [2]\ndense(2) => relu }",
        "net { input x: [2]\ndense(2); relu }",
        "net { input x: [2]\nrepaet 2 { relu } }",
        "net { input x: [1x28x28] }",
        "net { imput x: [2] }",
        "net { input x: [2]\ndense(4 \u2212 1) }",
        "net { input x: [2]\ndense\uff084) }",
        "net { input x: [2]\u200b }",
        "// A comment\nnet { input x: [2] }",
        "net { input x: [2] }\ntrain {\nepochs: 3\n}",
        "net { input x: [2] -> dense(1) }\ndata {\npath = data/a.csv\n}",
        "net { input x: [2] -> dense(1) }\ndata {\npath = C:\\a.csv\n}",
    ],
)
def test_a_common_slip_comes_with_its_fix(text):
    (diagnostic,) = diagnostics(text)
    assert not {"syntax", "stray-character"} & set(codes(edited(text, [diagnostic.fix])))
