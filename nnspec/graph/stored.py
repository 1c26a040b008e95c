"""A spec as a model file keeps it: its texts and overrides, with no path of the machine that it came from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nnspec.graph.files import Files
from nnspec.syntax import tree
from nnspec.syntax.source import Edit, Span, edited
from nnspec.syntax.tree_builder import quoted


def stored_form(files: Files, overrides: Mapping[str, str], path_keys: set[str]) -> dict[str, Any]:
    """`path_keys` are the keys, such as "data.path", whose values are paths. Line numbers stay as they were."""
    names: dict[tree.File, str] = {}
    for file in files.all:
        name = Path(file.span.source.name).name
        names[file] = f"{len(names)}-{name}" if name in names.values() else name
    removed = [found for file in files.all for found in _path_settings(file, path_keys, files.main)]
    constants = {part.text for entry, _ in removed for part in tree.walk(entry.value) if isinstance(part, tree.Name)}
    edits = [Edit(span, "".join(re.findall(r"\n[ \t]*", span.text))) for _, span in removed]
    edits += [Edit(item.path.span, quoted(names[file])) for item, file in files.imports.items()]
    lets = [let for let in files.definitions if isinstance(let, tree.Let) and let.name.text in constants]
    paths = [let for let in lets if isinstance(let.value, tree.Constant) and isinstance(let.value.value, str)]
    edits += [Edit(let.value.span, '""') for let in paths]
    dropped = {*path_keys, *(let.name.text for let in paths)}
    return {
        "files": {
            name: edited(file.span.text, [edit for edit in edits if edit.span.source is file.span.source])
            for file, name in names.items()
        },
        "overrides": {name: text for name, text in overrides.items() if name not in dropped},
    }


def _path_settings(file: tree.File, path_keys: set[str], main: tree.File) -> Iterator[tuple[tree.Setting, Span]]:
    """Each setting that may hold a path, and its text up to the next one."""
    for block in file.items:
        if isinstance(block, tree.Settings):
            ends = [*(entry.span.start for entry in block.entries[1:]), block.span.end - 1]
            for entry, end in zip(block.entries, ends):
                if isinstance(entry, tree.Setting) and _holds_path(block, entry, path_keys if file is main else None):
                    yield entry, Span(entry.span.source, entry.span.start, end)


def _holds_path(block: tree.Settings, entry: tree.Setting, path_keys: set[str] | None) -> bool:
    """An imported file's settings are never read, so all of them go."""
    is_text = isinstance(entry.value, tree.Constant) and isinstance(entry.value.value, str)
    key = f"{block.section.text}.{entry.key.text}"
    return path_keys is None or key in path_keys or (key == "data.validation" and is_text)
