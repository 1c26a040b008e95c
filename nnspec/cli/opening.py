"""Opens the model that a command works on."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnspec.cli.options import overrides

if TYPE_CHECKING:
    from nnspec.model import Model


def open_model(
    path: Path,
    settings: list[str] | None,
    seed: int | None = None,
    threads: int | None = None,
    data: Path | None = None,
    **options: Any,
) -> Model:
    from nnspec.model import Model
    from nnspec.storage.loading import open_source

    changes = {**overrides(settings), **({"data.path": data} if data else {})}
    return Model(open_source(path, changes), threads, progress=True, seed=seed, **options)
