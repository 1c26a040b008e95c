"""What the statements of a net mean."""

import networkx as nx
import numpy as np
import pytest
from networks import codes, forward, net

from nnspec.config.request import DataShapes, InputRequest, TargetRequest
from nnspec.frontend.spec import Spec
from nnspec.syntax.diagnostics import SpecError


def test_cross_correlation_by_hand():
    network = net("input x: [1, 3, 3]\nconv(1, 2, weight=[[0, 1], [2, 3]])")
    assert forward(network, np.arange(9)).tolist() == [[[[19, 25], [37, 43]]]]


def test_a_strided_kernel_by_hand():
    network = net("input x: [7, 1]\nconv(1, 3, stride=2, weight=[1, -1, 1])")
    assert forward(network, [5, 6, 6, 2, 5, 6, 5]).ravel().tolist() == [5, 9, 4]


@pytest.mark.parametrize(("bias", "table"), [(-1.5, [0, 0, 0, 1]), (-0.5, [0, 1, 1, 1])])
def test_logic_gates_by_hand(bias, table):
    network = net(f"input x: [2]\ndense(1, weight=[1, 1], bias=[{bias}]) -> step")
    assert forward(network, [[0, 0], [0, 1], [1, 0], [1, 1]]).ravel().tolist() == table


@pytest.mark.parametrize(
    ("steps", "shape"),
    [
        ("input x: [1, 100, 100] -> conv(1, 5)", (1, 96, 96)),
        ("input x: [1, 7, 8] -> conv(2, 4, stride=3, pad=same)", (2, 3, 3)),
        ("input x: [10, 3] -> dense(features * 2)", (10, 6)),
        ("input x: [3, 4, 5] -> let d = features -> flatten -> dense(d)", (3,)),
        ("input x: [6] -> dense(features / 2)", (3,)),
        ("input x: [1] -> for a, b in [[1, 2], [3, 4]] { dense(features + a * b) -> relu }", (15,)),
        ("input x: [1] -> if 1 > 2 { dense(2) } else if not false { dense(3) } else { dense(4) }", (3,)),
        ("input x: [1] -> if true { let n = 5 } else { let n = 6 } -> dense(n)", (5,)),
        ("input x: [1] -> repeat 0 { dense(2) }", (1,)),
        ("input x: [5, 3] -> scan { expect [3] -> residual { dense(features) } }", (5, 3)),
        ("input x: [2] -> let dense1 = 3 -> dense(4) -> relu -> dense(dense1)", (3,)),
        ("input x: [2] -> if true { dense(4) as inner -> relu } as part -> concat(inner)", (8,)),
        ("input x: [2] -> dense(3) -> relu -> repeat 1 { dense(4) } as part -> concat(dense1)", (7,)),
        ("input x: [2] -> if true { dense(3) } as part -> relu -> dense(4) -> concat(dense1)", (8,)),
        ("input x: [4, 4] of 3 -> embedding(2)", (2, 4, 4)),
    ],
)
def test_shapes(steps, shape):
    assert net(steps).outputs[0].shape == shape


@pytest.mark.parametrize(
    "claim",
    [
        "1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 10 - 3 - 2 == 5",
        "7 // 2 == 3 and -7 // 2 == -4 and 7 % 4 == 3 and 7 / 2 == 3.5",
        "-2 ** 2 == -4 and 2 ** 3 ** 2 == 512 and 2 ** -1 == .5 and 1_000 == 1e3",
        "[[1, 2], [3]][0][1] == 2 and [1, 2][-1] == 2 and len([1, 2]) == 2",
        "not 1 > 2 and (true or 1 // 0 == 1) and not (false and 1 // 0 == 1)",
        "min(2, 3) == 2 and max(2, 3) == 3 and sqrt(16) == 4 and 'a' == \"a\" and 'a' != 'b'",
    ],
)
def test_expressions(claim):
    assert codes(f"net {{ input x: [1]\nexpect {claim} }}") == []
    assert codes(f"net {{ input x: [1]\nexpect not ({claim}) }}") == ["expect-failed"]


def test_steps_are_numbered_by_kind_within_their_scope():
    network = net(
        """
        input x: [2]
        dense(2) -> relu -> dense(2) as dense2 -> tanh -> dense(2) -> relu
        repeat 2 { Unit -> dense(2) as h -> relu }
        Unit as last_unit
        repeat 2 { Unit } as stage
        """,
        "block Unit { residual { dense(2) } -> relu }",
    )
    assert [name.removesuffix(".weight") for name in network.parameters if name.endswith("weight")] == [
        *("dense1", "dense2", "dense3", "Unit1.dense1", "h1", "Unit2.dense1", "h2", "last_unit.dense1"),
        *("stage.Unit1.dense1", "stage.Unit2.dense1"),
    ]
    assert network.results["Unit2"] == "Unit2.relu1"
    assert network.steps_under(["Unit1"]) == {"Unit1.dense1", "Unit1.residual1", "Unit1.relu1"}
    assert [use.block for use in network.steps["stage.Unit2.dense1"].blocks] == ["Unit"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("block B { add(x) }\nnet { input x: [2] -> B }", "unknown-name"),
        ("block B { relu as a }\nnet { input x: [2] -> B -> add(a) }", "unknown-name"),
        ("net { input x: [2] -> repeat 2 { relu as a } -> add(a) }", "unknown-name"),
        ("block B(mode) { if mdoe == max { relu } }\nnet { input x: [2] -> B(max) }", "unknown-name"),
        ("net { input x: [2] -> relu as net }", "reserved-name"),
        ("net { input x: [3, 2] -> scan { scan { relu } } }", "wrong-kind"),
        ("net { input x: [3, 2] -> scan { state h: [2] -> store(h) -> store(h) } }", "scan-state"),
        ("net { input x: [3, 2] -> scan { state h: [4] -> store(h) } }", "shape-mismatch"),
        ("net { input y: [4, 2] -> input x: [3, 2] -> scan { add(y) } }", "shape-mismatch"),
        ("net { input y: [3] -> input x: [3, 2] -> map(it * y) }", "shape-mismatch"),
        ("net { input x: [1, 4, 4] -> pool(max, 2, pad=2) }", "bad-argument"),
        ("net { input x: [2] -> dense(2, weight=[[1, 2], [3]]) }", "bad-argument"),
    ],
)
def test_what_is_refused(text, code):
    assert codes(text) == [code]


@pytest.mark.parametrize(
    "steps",
    [
        "input x: [8, 8, 8] -> conv(8, 3, groups=8) -> conv(4, 1)",
        "input x: [8, 8, 8] -> residual { conv(8, 3, 2, 1) } shortcut { conv(8, 1, 2) }",
        "input x: [4] -> dense(4) -> residual { dense(4) -> relu }",
    ],
)
def test_sound_networks_get_no_warning(steps):
    assert net(steps).warnings == []


def test_a_hidden_step_is_fine_until_the_network_is_to_be_trained():
    text = "net { input x: [2] -> dense(2) -> step -> dense(1) -> step }\ndata { x = [[0, 1]], y = [1] }\n"
    assert codes(text) == codes(text + "train { freeze = [dense1] }") == []
    assert codes(text + "train { }") == ["untrainable"]


def test_a_named_scan_or_residual_can_be_reused():
    cell = "scan { state h: [2] -> add(h) -> dense(2, weight=[[1, 0], [0, 1]]) as mix -> store(h) }"
    network = net(f"input x: [3, 2] -> residual {{ {cell} }} as part -> relu -> reuse(part)")
    assert list(network.parameters) == ["part.mix.weight", "part.mix.bias"]
    assert forward(network, np.ones(6))[0, :, 0].tolist() == [4, 8, 13]


def test_blocks_take_layers_results_and_defaults_and_may_use_themselves():
    top = """
        block Tower(depth, act=relu, width=2 * depth) {
          if depth > 0 { dense(width) -> act -> Tower(depth - 1, act) }
        }
        block Join(other) { concat(other) }
    """
    network = net("input x: [3] -> Tower(2, leaky_relu(0.5)) -> Join(x)", top)
    assert [(step.kind, step.shape) for step in network.steps.values()] == [
        *(("input", (3,)), ("dense", (4,)), ("leaky_relu", (4,)), ("dense", (2,)), ("leaky_relu", (2,))),
        ("concat", (5,)),
    ]


def test_the_graph_is_a_dag_even_with_a_scan():
    network = net("input x: [3, 2] -> scan { state h: [2] -> add(h) -> store(h) }")
    assert nx.is_directed_acyclic_graph(network.graph)
    assert network.graph.edges["h", "add1"]["shape"] == (2,)
    assert forward(network, np.ones(6)).tolist() == [[[1, 1], [2, 2], [3, 3]]]
    assert network.recurrent_only
    assert not net("input x: [3, 2] -> lstm(2, bidirectional=true)").recurrent_only


def test_a_block_can_store_a_state_that_it_is_given():
    top = "block Sum(total) { add(total) -> store(total) }"
    network = net("input x: [3, 1] -> scan { state h: [1] -> Sum(h) -> map(h * 10) }", top)
    assert forward(network, [1, 2, 3]).ravel().tolist() == [10, 30, 60]


def test_the_data_gives_what_the_spec_leaves_open():
    spec = Spec.from_text(
        "let n = classes\nnet { input x -> embedding(features) -> lstm(3, last) -> dense(n) -> softmax }"
    )
    assert spec.needs_data
    assert spec.request().inputs == (InputRequest("x", None, None),)
    assert spec.request().targets == (TargetRequest("output", "classes", None),)
    network = spec.network(DataShapes({"x": (6,)}, {"x": 11}, 4))
    assert (network.parameters["embedding1.weight"].shape, network.outputs[0].shape) == ((11, 6), (4,))
    with pytest.raises(SpecError, match="no classes"):
        spec.network(DataShapes({"x": (6,)}, {"x": 11}, None))


def test_imports_are_relative_to_their_file_and_read_once(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/sizes.nn").write_text("let width = 5")
    (tmp_path / "parts/blocks.nn").write_text('import "sizes.nn"\nblock Wide { dense(width) }\nnet { input y: [1] }')
    (tmp_path / "main.nn").write_text('import "parts/blocks.nn"\nimport "parts/sizes.nn"\nnet { input x: [2] -> Wide }')
    assert Spec.from_path(tmp_path / "main.nn").network().outputs[0].shape == (5,)
    assert Spec.from_path(tmp_path / "main.nn", {"width": "2 * 4"}).network().outputs[0].shape == (8,)
    with pytest.raises(SpecError, match=r"(?s)--set width:1:1.*main\.nn:3:23"):
        Spec.from_path(tmp_path / "main.nn", {"width": "wide"})


def test_a_spec_at_the_first_releases_limit_of_work_still_checks():
    pool = "pool(avg, 3, stride=1, pad=1, count_pad=false)"  # 27 operations then, and 31 with typed tensors
    assert codes(f"net {{ input x: [4, 4]\n repeat 2200 {{ {pool} }} }}") == []
