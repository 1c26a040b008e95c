"""Text, to predict its next character."""

import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnspec.config.data import DataSettings
from nnspec.config.request import DataRequest
from nnspec.data.dataset import Dataset
from nnspec.data.fields import Field, computed, floats
from nnspec.data.files import open_text
from nnspec.data.fingerprint import digest
from nnspec.data.input_coding import InputCoding
from nnspec.data.parts import counted, listed, only
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.splits import Split
from nnspec.data.target_coding import TargetCoding
from nnspec.errors import NnspecError

DEFAULT_WINDOW = 64


def window_of(preprocessing: Preprocessing) -> int:
    return next(iter(preprocessing.inputs.values())).shape[0]


def read_text(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as stream:
        text = stream.read().removeprefix("\ufeff")
        if "\0" in text.rstrip("\0") and text.count("\0") > len(text) // 4:
            raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8
    return unicodedata.normalize("NFC", text)


def text_split(preprocessing: Preprocessing, ids: np.ndarray, source: str, training: bool = False) -> Split:
    """Windows side by side, which in training start at an offset drawn for each epoch.

    A network that answers once per window would learn little from those, so it gets a window at every position.
    """
    window = window_of(preprocessing)
    starts = len(ids) - window
    if starts <= 0:
        message = f"{source} has {counted(len(ids), 'character')}, but a window of {window} needs {window + 1}"
        raise NnspecError(message, "use a longer text, or a shorter input")
    windows = sliding_window_view(ids, window + 1)

    def field(view: np.ndarray) -> Field:
        return computed(starts, view.shape[1:], ids.dtype, view.__getitem__)

    codings = preprocessing.targets
    inputs = dict.fromkeys(preprocessing.inputs, field(windows[:, :-1]))
    targets = {name: field(windows[:, 1:] if coding.row else windows[:, -1]) for name, coding in codings.items()}
    stride = window if all(coding.row for coding in codings.values()) else 1
    offsets = min(stride, starts) if training else 1
    return Split(inputs, targets, np.arange(0, starts - offsets + 1, stride), offsets=offsets)


class Corpus:
    """The texts that a `data` block names, cut in order."""

    def __init__(self, settings: DataSettings) -> None:
        self._settings = settings
        self._source = str(settings.path or "the text")
        text = read_text(settings.path, settings.encoding) if settings.path else settings.text or ""
        if len(text) < 2:
            raise NnspecError(f"{self._source} has {counted(len(text), 'character')}, which is too few to learn from")
        self._texts = {"train": unicodedata.normalize("NFC", text)}
        for part, path in ("validation", settings.validation), ("test", settings.test):
            if isinstance(path, Path):
                self._texts[part] = read_text(path, settings.encoding)
        self._symbols = "".join(sorted(set().union(*self._texts.values())))

    def preprocessing(self, request: DataRequest, inherited: Preprocessing | None) -> Preprocessing:
        name, requested = only(request.inputs, "input", self._source), request.inputs[0]
        symbols = inherited.vocabulary if inherited and inherited.vocabulary else self._symbols
        shape = requested.shape or (self._settings.window or min(DEFAULT_WINDOW, len(self._texts["train"]) - 1),)
        window = self._settings.window or shape[0]
        if shape != (window,) or (requested.ids or np.inf) < len(symbols):
            declared = f"{list(shape)} of {requested.ids}" if requested.ids else str(list(shape))
            message = f"{self._source} has {counted(len(symbols), 'symbol')}, but input {name!r} is {declared}"
            raise NnspecError(message, f"declare  input {name}: [{window}] of classes")
        targets = {}
        for target in request.targets:
            output = target.shape or (*shape, len(symbols))
            if target.kind not in (None, "classes") or output not in ((*shape, len(symbols)), (len(symbols),)):
                message = f"{self._source} has {counted(len(symbols), 'symbol')}, so the output must be a softmax"
                message += f" of {[*shape, len(symbols)]} or {[len(symbols)]}, but it is {list(output)}"
                raise NnspecError(message, "end the network with  dense(classes) -> softmax")
            targets[target.name] = TargetCoding("classes", output, tuple(symbols))
        inputs = {name: InputCoding(shape, ids=requested.ids or len(symbols))}
        return Preprocessing("text", inputs, targets, symbols, encoding=self._settings.encoding)

    def dataset(self, request: DataRequest, inherited: Preprocessing | None) -> Dataset:
        preprocessing, warnings = self.preprocessing(request, inherited), list[str]()
        symbols, splits, fingerprint = preprocessing.vocabulary or "", {}, dict[str, str]()
        for part, text in self._cut(window_of(preprocessing), warnings).items():
            source = self._source if part == "train" else f"the {part} text"
            ids = preprocessing.encode_text(text, source)
            splits[part] = text_split(preprocessing, ids, source, training=part == "train")
            if part == "train":
                shares = floats(np.bincount(ids, minlength=len(symbols)) / len(ids))
            if part != "test":
                fingerprint |= {f"{part} characters": f"{len(ids):,}", f"{part} values": digest(ids)}
        targets = {name: replace(coding, baseline=shares) for name, coding in preprocessing.targets.items()}
        fingerprint = {"symbols": listed(symbols, 200)} | fingerprint
        return Dataset(splits, replace(preprocessing, targets=targets), fingerprint, warnings, [], {})

    def _cut(self, window: int, warnings: list[str]) -> dict[str, str]:
        text = self._texts["train"]
        held = round(len(text) * self._settings.validation_fraction)
        if held > window:
            return self._texts | {"train": text[:-held], "validation": text[-held:]}
        if held:
            warnings.append(f"no validation: its {counted(held, 'character')} would not fill a window of {window}")
        return self._texts
