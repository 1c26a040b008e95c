"""Data that is ready to train on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from nnspec.config.request import DataShapes
from nnspec.data.fields import Field, fits_in_memory, whole
from nnspec.data.parts import Part, Provenance
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.splits import Split
from nnspec.data.target_coding import copy_of_input


@dataclass(frozen=True)
class Samples:
    """A split, with a label for each sample where the data has ids, file names or dates."""

    split: Split
    label_name: str | None = None
    labels: list[str] | None = None
    warnings: tuple[str, ...] = ()
    part: str | None = None  # "test", where the data had several parts and that one was taken

    @classmethod
    def of(cls, split: Split, origin: Provenance, rows: np.ndarray) -> "Samples":
        return cls(split, origin.label_name, origin.label(rows)) if origin.label else cls(split)


@dataclass(frozen=True)
class Dataset:
    """`columns` says how each column was read. `fingerprint` changes whenever training would."""

    splits: Mapping[str, Split]
    preprocessing: Preprocessing
    fingerprint: dict[str, str]
    warnings: list[str]
    columns: list[tuple[str, str]]
    parts: Mapping[str, Part]

    @property
    def train(self) -> Split:
        return self.splits["train"]

    @property
    def validation(self) -> Split | None:
        return self.splits.get("validation")

    @property
    def test(self) -> Split | None:
        return self.splits.get("test")

    @property
    def data_shapes(self) -> DataShapes:
        return self.preprocessing.data_shapes

    def class_counts(self, target: str) -> np.ndarray:
        """How often each class occurs in the training rows."""
        classes = len(self.preprocessing.targets[target].classes or ())
        labels = (block.targets[target][block.rows].astype(np.intp).ravel() for block in self.train.blocks())
        return np.sum([np.bincount(some, minlength=classes) for some in labels], axis=0)

    def labelled(self, split: str) -> Samples:
        """`split` is "train", "validation" or "test"."""
        part = self.parts.get(split)
        return Samples.of(self.splits[split], part.origin, part.rows) if part else Samples(self.splits[split])


def coded_fields(preprocessing: Preprocessing, part: Part, targets: bool) -> tuple[dict[str, Field], dict[str, Field]]:
    """The inputs and targets as compiled code reads them: whole arrays where they fit, else made on demand."""
    inputs, wanted = preprocessing.inputs, preprocessing.targets if targets else {}
    coded = [coding.encode(name, part.inputs[name], part.origin) for name, coding in inputs.items()]
    for name, coding in wanted.items():
        source = coding.copies
        raw = copy_of_input(part, source, inputs[source], coding.shape) if source else part.targets[name]
        coded.append(coding.encode(name, raw, part.origin))
    if fits_in_memory(*coded):
        coded = [whole(field) for field in coded]
    return dict(zip(inputs, coded)), dict(zip(wanted, coded[len(inputs) :]))


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """What differs between two fingerprints, in words."""
    changed = [key for key in {**old, **new} if old.get(key) != new.get(key)]
    told = [key for key in changed if not key.endswith("values")]
    sentences = [f"{key}: {old.get(key, 'none')} before, {new.get(key, 'none')} now" for key in told]
    return sentences or [f"the {key} differ" for key in changed]
