import json
import subprocess
import sys

import numpy as np
import pytest

from nnspec.bundled_files import SPECS
from nnspec.cli import main


@pytest.fixture
def nnspec(capsys):
    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_:
            main(list(map(str, arguments)))
        shown = capsys.readouterr()
        assert exit_.value.code == status, shown
        return json.loads(shown.out) if "--json" in arguments else shown.out + shown.err

    return run


@pytest.fixture
def saved(tmp_path):
    def save(text, name="a.nn"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return save


def test_no_shipped_spec_has_an_error(nnspec):
    found = nnspec("check", *sorted(SPECS.glob("*.nn")), "--json")["diagnostics"]
    assert [diagnostic for diagnostic in found if diagnostic["code"] != "needs-data"] == []


def test_check_reports_on_every_file(nnspec, saved, tmp_path):
    wrong = saved("net {\n  input x: [2]\n  rleu\n}")
    first, second = nnspec("check", wrong, SPECS / "xor.nn", tmp_path / "absent.nn", "--json", status=1)["diagnostics"]
    expected = {"severity": "error", "code": "unknown-layer", "file": str(wrong), "line": 3, "column": 3}
    assert first.items() >= {**expected, "help": "did you mean `relu`?"}.items()
    assert second["code"] == "unreadable"
    assert nnspec("check", wrong, status=1).endswith("a.nn: 1 error\n")


def test_a_warning_does_not_fail_the_check(nnspec, saved):
    assert "ok, 9 parameters, 1 warning" in nnspec("check", saved("net { input x: [2] -> dense(2) -> dense(1) }"))


def test_data_is_opened_only_where_a_shape_needs_it(nnspec, saved):
    saved("", "empty.csv")
    saved("abcabcabd" * 20, "book.txt")
    assert "ok" in nnspec("check", saved('net { input x: [2] -> dense(1) }\ndata { path = "empty.csv" }'))
    spec = saved('net { input x: [4] -> onehot -> dense(classes) -> softmax }\ndata { path = "book.txt" }')
    assert nnspec("inspect", spec, "--json")["layers"][-1]["shape"] == [4, 4]
    assert "empty.csv" in nnspec("check", spec, "--set", f"data.path={spec.with_name('empty.csv')}", status=1)
    assert "not checked" in nnspec("check", spec, "--set", "data.path=absent.txt")


@pytest.mark.parametrize(
    ("name", "params", "macs"),
    [
        ("lenet", 61_706, 416_520),
        ("alexnet", 61_100_840, 714_188_480),
        ("resnet18", 11_689_512, 1_814_073_344),
        ("resnet34", 21_797_672, 3_663_761_408),
        ("resnet50", 25_557_032, 4_089_184_256),
    ],
)
def test_the_classic_networks_have_their_published_sizes(nnspec, name, params, macs):
    found = nnspec("inspect", SPECS / f"{name}.nn", "--json")
    assert (found["params"], found["macs"]) == (params, macs)
    assert sum(layer["params"] for layer in found["layers"]) == params


def test_a_network_too_big_to_train_is_inspected_without_making_its_weights(nnspec, saved):
    found = nnspec("inspect", saved("net { input x: [36_000_000] -> dense(100) }"), "--json", "--weights")
    assert found["params"] == 3_600_000_100
    assert found["memory_bytes"] >= 4 * found["params"]


def test_shared_weights_count_once(nnspec):
    layers = {layer["name"]: layer for layer in nnspec("inspect", SPECS / "siamese.nn", "--json")["layers"]}
    assert (layers["encoded.conv1"]["params"], layers["reuse1.conv1"]["params"]) == (160, 0)
    assert layers["encoded.conv1"]["macs"] == layers["reuse1.conv1"]["macs"] == 8 * 8 * 16 * 9


def test_memory_grows_with_the_batch(nnspec):
    small, large = (nnspec("inspect", SPECS / "lenet.nn", "--json", "--batch", n)["memory_bytes"] for n in (16, 1024))
    assert small < large


@pytest.mark.parametrize(("depth", "options"), [(2, []), (30, ["--memory"])])
def test_memory_is_that_of_the_compiled_step(nnspec, saved, depth, options):
    from nnspec import compile
    from nnspec.training.trainer import Watcher

    class Buffers(Watcher):
        def started(self, trainer):
            self.size = trainer.stepper.program.memory_bytes

    text = "net { input x: [40] -> " + "dense(200) -> relu -> " * depth + "dense(3) -> softmax }\ntrain { batch = 64 }"
    compile(text).fit(np.zeros((64, 40)), np.arange(64) % 3, epochs=1, watchers=[buffers := Buffers()])
    assert nnspec("inspect", saved(text), "--json", *options)["memory_bytes"] == buffers.size


@pytest.mark.parametrize(("spec", "options"), [("resnet18.nn", []), ("xor.nn", ["--batch", 10_001])])
def test_memory_that_is_slow_to_plan_is_left_to_a_flag(nnspec, spec, options):
    assert nnspec("inspect", SPECS / spec, *options, "--json")["memory_bytes"] is None
    assert "--memory" in nnspec("inspect", SPECS / spec, *options)


def test_explain_shows_the_arithmetic(nnspec):
    shown = nnspec("inspect", SPECS / "lenet.nn", "--explain")
    for line in ("floor((28 + 2*2 - 5) / 1) + 1 = 28", "2 each side, 4 in all", "6*1*5*5 + 6 = 156", "16*5*5 = 400"):
        assert line in shown


def test_inspect_shows_a_saved_models_own_weights(nnspec, tmp_path):
    from nnspec import compile

    model = compile("net { input x: [2] -> dense(1) }")
    model.set_weights({"dense1.weight": [[3, 4]]})
    model.save(tmp_path / "model.safetensors")
    assert nnspec("inspect", tmp_path, "--weights", "--json")["weights"][0]["values"] == [[3, 4]]
    assert "[[3., 4.]]" in nnspec("inspect", tmp_path, "--weights")


@pytest.mark.parametrize("command", ["check", "inspect"])
def test_nothing_heavy_is_imported(command):
    call = ["-X", "importtime", "-c", "from nnspec.cli import main; main()", command, SPECS / "resnet50.nn"]
    imports = subprocess.run([sys.executable, *call], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in imports.splitlines()}
    assert "lark" in imported
    assert not imported & {"numba", "llvmlite", "pyarrow", "PIL", "torch", "scipy"}
