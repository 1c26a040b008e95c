"""Describe a neural network in a small file; check it, inspect it and train it fast on a CPU."""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

from nnspec.errors import NnspecError

if TYPE_CHECKING:
    from nnspec.model import History, Model

__all__ = ["History", "Model", "NnspecError", "compile", "load"]


def load(
    path: str | PathLike[str],
    seed: int | None = None,
    threads: int | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Model:
    """The model of a spec, a model file or a run folder. `overrides` is as --set: {"width": 128, "train.batch": 8}."""
    from nnspec.model import Model
    from nnspec.storage.loading import open_source

    return Model(open_source(path, overrides), threads, seed=seed)


def compile(
    text: str, seed: int | None = None, threads: int | None = None, overrides: Mapping[str, Any] | None = None
) -> Model:
    """The model of a spec's text. Paths in it are relative to the working folder."""
    from nnspec.model import Model
    from nnspec.storage.loading import source_from_text

    return Model(source_from_text(text, overrides), threads, seed=seed)


def __getattr__(name: str) -> Any:
    if name in ("History", "Model"):
        return getattr(import_module("nnspec.model"), name)
    raise AttributeError(f"module 'nnspec' has no attribute {name!r}")
