"""Text, to predict its next character."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnspec.config.data import DataSettings
from nnspec.config.request import DataRequest
from nnspec.data.dataset import Dataset
from nnspec.data.field_split import digest
from nnspec.data.fields import floats
from nnspec.data.files import open_text
from nnspec.data.input_coding import InputCoding
from nnspec.data.parts import counted, listed, only
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.splits import BLOCK_BYTES, Epoch, Purpose, SampleBlock, Split
from nnspec.data.target_coding import TargetCoding
from nnspec.errors import NnspecError

DEFAULT_WINDOW = 64


@dataclass(frozen=True, eq=False)
class TextSplit(Split):
    """Windows side by side, which in training start at an offset drawn for each epoch.

    A network that answers once per window would learn little from those, so it gets a window at every position.
    """

    ids: np.ndarray
    preprocessing: Preprocessing
    drawn_offset: bool = False

    @property
    def _window(self) -> int:
        return window_of(self.preprocessing)

    @property
    def _stride(self) -> int:
        return 1 if any(not coding.row for coding in self.preprocessing.targets.values()) else self._window

    def __len__(self) -> int:
        starts = len(self.ids) - self._window
        return max(1, starts // self._stride) if self.drawn_offset else (starts - 1) // self._stride + 1

    @property
    def block_size(self) -> int:
        return max(1, BLOCK_BYTES // (8 * self._window))

    def fetch(self, samples: np.ndarray, epoch: Epoch | None) -> SampleBlock:
        offsets = min(self._stride, len(self.ids) - self._window - (len(self) - 1) * self._stride)
        offset = epoch.random(Purpose.OFFSET).integers(offsets) if epoch else 0
        windows = sliding_window_view(self.ids, self._window + 1)[samples * self._stride + offset]
        inputs = dict.fromkeys(self.preprocessing.inputs, windows[:, :-1].astype(np.float32))
        targets = {
            name: (windows[:, 1:] if coding.row else windows[:, -1]).astype(np.float32)
            for name, coding in self.preprocessing.targets.items()
        }
        return SampleBlock(inputs, targets, np.arange(len(samples), dtype=np.int32))


def window_of(preprocessing: Preprocessing) -> int:
    return next(iter(preprocessing.inputs.values())).shape[0]


def read_text(path: Path, encoding: str | None) -> str:
    with open_text(path, encoding) as stream:
        text = stream.read().removeprefix("\ufeff")
        if "\0" in text.rstrip("\0") and text.count("\0") > len(text) // 4:
            raise UnicodeError  # UTF-16 without a byte-order mark is valid UTF-8
    return unicodedata.normalize("NFC", text)


def text_split(preprocessing: Preprocessing, text: str, source: str) -> TextSplit:
    ids, window = preprocessing.encode_text(text, source), window_of(preprocessing)
    if len(ids) <= window:
        message = f"{source} has {counted(len(ids), 'character')}, but a window of {window} needs {window + 1}"
        raise NnspecError(message, "use a longer text, or a shorter input")
    return TextSplit(ids, preprocessing)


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
        name, want = only(request.inputs, "input", self._source), request.inputs[0]
        symbols = inherited.vocabulary if inherited and inherited.vocabulary else self._symbols
        shape = want.shape or (self._settings.window or min(DEFAULT_WINDOW, len(self._texts["train"]) - 1),)
        if len(shape) != 1 or shape[0] != (self._settings.window or shape[0]) or (want.ids or np.inf) < len(symbols):
            declared = f"{list(shape)} of {want.ids}" if want.ids else str(list(shape))
            message = f"{self._source} has {counted(len(symbols), 'symbol')}, but input {name!r} is {declared}"
            raise NnspecError(message, f"declare  input {name}: [{self._settings.window or shape[0]}] of classes")
        targets = {}
        for target in request.targets:
            output = target.shape or (*shape, len(symbols))
            if target.kind not in (None, "classes") or output not in ((*shape, len(symbols)), (len(symbols),)):
                message = f"{self._source} has {counted(len(symbols), 'symbol')}, so the output must be a softmax"
                message += f" of {[*shape, len(symbols)]} or {[len(symbols)]}, but it is {list(output)}"
                raise NnspecError(message, "end the network with  dense(classes) -> softmax")
            targets[target.name] = TargetCoding("classes", output, tuple(symbols))
        inputs = {name: InputCoding(shape, ids=want.ids or len(symbols))}
        return Preprocessing("text", inputs, targets, symbols, encoding=self._settings.encoding)

    def dataset(self, request: DataRequest, inherited: Preprocessing | None) -> Dataset:
        preprocessing, warnings = self.preprocessing(request, inherited), list[str]()
        texts = self._cut(window_of(preprocessing), warnings)
        splits = {
            part: text_split(preprocessing, text, self._source if part == "train" else f"the {part} text")
            for part, text in texts.items()
        }
        splits["train"] = replace(splits["train"], drawn_offset=True)
        counts = np.bincount(splits["train"].ids, minlength=len(preprocessing.vocabulary or ""))
        shares = floats(counts / counts.sum())
        targets = {name: replace(coding, baseline=shares) for name, coding in preprocessing.targets.items()}
        fingerprint = {"symbols": listed(preprocessing.vocabulary or "", 200)}
        for part in splits.keys() - {"test"}:
            fingerprint[f"{part} characters"] = f"{len(splits[part].ids):,}"
            fingerprint[f"{part} values"] = digest(splits[part].ids)
        return Dataset(splits, replace(preprocessing, targets=targets), fingerprint, warnings, [], {})

    def _cut(self, window: int, warnings: list[str]) -> Mapping[str, str]:
        text = self._texts["train"]
        held = round(len(text) * self._settings.validation_fraction)
        if held > window:
            return self._texts | {"train": text[:-held], "validation": text[-held:]}
        if held:
            warnings.append(f"no validation: its {counted(held, 'character')} would not fill a window of {window}")
        return self._texts
