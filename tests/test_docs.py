"""The examples in the docs run as written: each page's in order, in a scratch folder with a copy of specs/.

```nn blocks must check without errors (```nn error blocks with some), and are saved if they start with `# NAME.nn`.
```python blocks are executed. In ```console blocks, each `$ nnspec ...` line must succeed.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from nnspec.bundled_files import SPECS
from nnspec.cli import main
from nnspec.frontend.binding import usage
from nnspec.ir.sources import MAX_ROWS
from nnspec.layers import LAYERS
from nnspec.layers.registry import ACTIVATIONS
from nnspec.syntax import limits

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def status_of(arguments):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    return exit_.value.code


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    shutil.copytree(SPECS, tmp_path / "specs")
    monkeypatch.chdir(tmp_path)
    built_in = [(table, dict(table)) for table in (LAYERS, ACTIVATIONS)]
    yield
    for table, entries in built_in:
        table.clear()
        table.update(entries)


@each_page
def test_examples(page, scratch):
    variables = {"__name__": "example"}
    for fence, text in re.findall(r"^```([^\n]*)\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M):
        if fence in ("nn", "nn error"):
            named = re.match(r"# (\S+\.nn)\n", text)
            path = Path(named[1] if named else "example.nn")
            path.write_text(text, "utf-8")
            assert status_of(["check", str(path)]) == (fence == "nn error"), text
        elif fence == "python":
            exec(compile(text, page.name, "exec"), variables)
        elif fence == "console":
            for command in re.findall(r"^\$ nnspec (.*)", text, re.M):
                assert status_of(shlex.split(command, comments=True)) == 0, command


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_gives_each_layers_signature_and_each_limit():
    reference = (ROOT / "docs/language.md").read_text("utf-8")
    for name in LAYERS.keys() - {"map", "scan", "state", "store"}:  # these have sections of their own
        assert f"`{usage(name, LAYERS[name].slots)}`" in reference
    for limit in (limits.FILE_BYTES, limits.FILES, limits.NESTING, limits.STEPS, limits.WORK, MAX_ROWS):
        assert f"| {limit:,} " in reference
