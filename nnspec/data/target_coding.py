"""How a target's values become what the loss reads, and how outputs become predictions."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnspec.config.request import Shape, TargetKind, TargetRequest
from nnspec.data.fields import (
    Field,
    chunks,
    computed,
    distinct_values,
    feature_axis,
    floats,
    per_feature,
    reshaped,
    statistics,
)
from nnspec.data.input_coding import BRIGHTEST, InputCoding, as_float32, oriented, require
from nnspec.data.parts import Part, Provenance, RawTarget, counted, listed
from nnspec.data.spelling import Spellings
from nnspec.errors import NnspecError

FEW_CLASSES = 20  # whole numbers with no more distinct values than this are guessed to be classes
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,19}")


@dataclass(frozen=True)
class TargetCoding:
    """`shape` is the output's. Numbers are coded as (value - mean) / std, and classes by position in `classes`.

    `baseline` holds the training rows' share of each class, or their mean coded value of each feature.
    `copies` names the input that an autoencoder takes as this target.
    """

    kind: TargetKind
    shape: Shape
    classes: tuple[str, ...] | None = None
    columns: tuple[str, ...] = ()
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    baseline: tuple[float, ...] | None = None
    copies: str | None = None

    @classmethod
    def bare(cls, kind: TargetKind, shape: Shape) -> TargetCoding:
        """Classes are known by their positions."""
        units = shape[feature_axis(shape)]
        count = units if kind == "classes" else 2 if kind == "binary" and units == 1 else 0
        return cls(kind, shape, _indices_up_to(count) or None)

    @property
    def row(self) -> Shape:
        """The shape of one sample's coded target."""
        axis = feature_axis(self.shape)
        return self.shape[:axis] + self.shape[axis + 1 :] if self.kind == "classes" else self.shape

    @property
    def labels(self) -> np.ndarray:
        """The classes as the user knows them: whole numbers if all are, else words."""
        classes = self.classes or ()
        if all(map(_WHOLE_NUMBER.fullmatch, classes)):
            for dtype in np.int64, np.uint64:
                with suppress(OverflowError):
                    return np.array(list(map(int, classes)), dtype)
        return np.array(classes, str)

    def to_units(self, values: np.ndarray) -> np.ndarray:
        if self.mean and self.std:
            return values * per_feature(self.std, self.shape) + per_feature(self.mean, self.shape)
        return values

    def from_units(self, values: np.ndarray) -> np.ndarray:
        if self.mean and self.std:
            return (values - per_feature(self.mean, self.shape)) / per_feature(self.std, self.shape)
        return values

    def decode(self, outputs: np.ndarray, threshold: float = 0.5) -> np.ndarray:
        """A class for each vector, step or pixel; or numbers in the target's units, shaped as the outputs."""
        axis = 1 + feature_axis(self.shape)
        if self.kind == "classes":
            return self.labels[outputs.argmax(axis)]
        if self.kind == "binary" and self.classes:
            return self.labels[(outputs.squeeze(axis) > threshold).astype(int)]
        return self.to_units(outputs)

    def encode(self, name: str, raw: RawTarget, origin: Provenance) -> Field:
        what = describe(name, raw)
        field = _shaped(raw, self, what, origin)
        positions = _class_positions(raw.words, self.classes) if raw.words and self.classes else None

        def take(rows: np.ndarray) -> np.ndarray:
            values = field[rows]
            if self.classes:
                indices = self._indices(values) if positions is None else positions[values.astype(np.intp)]
                if (indices < 0).any():
                    first = np.unravel_index(indices.argmin(), indices.shape)
                    label = raw.words[int(values[first])] if raw.words else number_name(values[first])
                    where = origin.locate(int(rows[first[0]]))
                    raise NnspecError(f"{where}: {what} is {label!r}, but the classes are {listed(self.classes)}")
                return indices.astype(np.float32)
            if self.kind == "binary" and not self.std:
                rule = f"{what} must be between 0 and 1 to match a sigmoid or a step"
                require((values >= 0) & (values <= 1), values, rows, origin, rule)
            return as_float32(self.from_units(values), rows, origin, what)

        return computed(len(field), self.row, np.float32, take)

    def _indices(self, values: np.ndarray) -> np.ndarray:
        classes = self.classes or ()
        if classes == _indices_up_to(len(classes)):
            return np.where((values >= 0) & (values < len(classes)) & _is_whole(values), values, np.int8(-1))
        distinct, inverse = np.unique(values, return_inverse=True)
        return _class_positions(map(number_name, distinct), classes)[inverse].reshape(values.shape)


def describe(name: str, raw: RawTarget) -> str:
    return f"the target {listed(raw.columns or [name])}"


def number_name(value: Any) -> str:
    return str(int(value)) if float(value).is_integer() else repr(float(value))


def _class_positions(names: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    known = Spellings(classes)
    return np.array([known.find(name) for name in names], int)


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    names = set(names)
    return tuple(sorted(names, key=int) if all(map(_WHOLE_NUMBER.fullmatch, names)) else sorted(names))


def _is_one_hot(values: Field, output: Shape) -> bool:
    if values.shape[1:] != output or len(output) != 1 or output == (1,):
        return False
    return all(np.isin(chunk, (0, 1)).all() and (chunk.sum(axis=1) == 1).all() for chunk in chunks(values))


def _shaped(raw: RawTarget, coding: TargetCoding, what: str, origin: Provenance) -> Field:
    """Axes of size 1 may be left out, channels may come last, and classes may be one-hot; nothing is broadcast."""
    if raw.words and not coding.classes:
        message = f"{origin.name}: {what} holds words ({listed(raw.words, 3)}), but the loss takes numbers"
        raise NnspecError(message, "to classify, end the network with  dense(classes) -> softmax")
    values, row = raw.values, raw.values.shape[1:]
    if [size for size in row if size != 1] == [size for size in coding.row if size != 1]:
        return reshaped(values, coding.row)
    if coding.kind == "classes" and _is_one_hot(values, coding.shape):
        labels = coding.labels if coding.labels.dtype.kind in "iu" else np.arange(coding.shape[0])
        return computed(len(values), (), labels.dtype, lambda rows: labels[values[rows].argmax(axis=1)])
    if len(coding.row) == 3 and row == (*coding.row[1:], coding.row[0]):
        return oriented(values, coding.row, what, origin)

    units = coding.shape[feature_axis(coding.shape)]
    message = f"{origin.name}: {what} has shape {list(row or (1,))}, but the output is {list(coding.shape)}"
    help = None
    if coding.kind != "classes" and row in ((), (1,)) and _whole_numbers(raw, most=units):
        message += f"; its values look like classes, for which {units} units need a softmax"
        help = f"end the network with  dense({units}) -> softmax"
    elif len(coding.shape) == 2 and len(row) < 2:
        help = "for one answer per sequence, use keep=last, pool(avg, global) or flatten"
    raise NnspecError(message, help)


def _is_whole(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (values == np.floor(values))


def _whole_numbers(raw: RawTarget, most: int) -> bool:
    """The first chunk spares most targets the pass over all."""
    if not _is_whole(next(chunks(raw.values))).all():
        return False
    values = distinct_values(raw.values)
    return len(values) <= most and bool(_is_whole(values).all())


def resolve_kind(requested: TargetRequest, raw: RawTarget) -> TargetKind:
    if requested.kind:
        return requested.kind
    row = raw.values.shape[1:]
    if raw.words or _is_one_hot(raw.values, row) or (row in ((), (1,)) and _whole_numbers(raw, FEW_CLASSES)):
        return "classes"
    return "classes" if raw.values.dtype.kind in "iu" and len(row) != 1 else "numbers"


def strata(requested: TargetRequest, raw: RawTarget) -> Field | None:
    """What to stratify a split by, where each sample has one class."""
    kind, values = resolve_kind(requested, raw), raw.values
    if kind == "classes" and _is_one_hot(values, values.shape[1:]):
        return computed(len(values), (), int, lambda rows: values[rows].argmax(axis=1))
    has_class = kind == "classes" or (kind == "binary" and _whole_numbers(raw, 2))
    return values if has_class and math.prod(values.shape[1:]) == 1 else None


def _labels_in(parts: Sequence[Part], name: str) -> tuple[str, ...]:
    names: set[str] = set()
    for part in parts:
        raw = part.targets[name]
        values = distinct_values(raw.values, part.rows)
        for odd in values[~_is_whole(values)]:
            message = f"{part.origin.name}: {describe(name, raw)} holds {odd:g}, but the loss takes classes"
            raise NnspecError(message, "to predict a number, end the network with  dense(1)")
        names.update(raw.words[int(value)] if raw.words else number_name(value) for value in values)
    return in_order(names)


def _indices_up_to(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _find_classes(
    requested: TargetRequest, kind: TargetKind, parts: Sequence[Part], as_given: bool
) -> tuple[str, ...] | None:
    raw = parts[0].targets[requested.name]
    row = raw.values.shape[1:]
    units = requested.shape[feature_axis(requested.shape)] if requested.shape else None
    if kind == "numbers" or (kind == "binary" and units not in (1, None)):
        return None
    if kind == "classes" and not raw.words and _is_one_hot(raw.values, requested.shape or row):
        return _indices_up_to(row[0])
    if kind == "binary" and not raw.words and not _whole_numbers(raw, 2):
        return None
    if kind == "classes" and as_given and units and not raw.words:
        return _indices_up_to(units)

    labels = _labels_in(parts, requested.name)
    expected = 2 if kind == "binary" else units
    if expected is None:
        return labels
    may_skip_some = kind == "binary" or math.prod(row) > 1  # a mask need not show every class
    indices = _indices_up_to(expected)
    if not raw.words and may_skip_some and set(labels) <= set(indices):
        return indices
    if len(labels) != expected:
        has = "one unit tells 2 apart" if kind == "binary" else f"the output has {counted(expected, 'unit')}"
        message = f"{describe(requested.name, raw)} has {counted(len(labels), 'class')} ({listed(labels)}), but {has}"
        raise NnspecError(f"{parts[0].origin.name}: {message}", "end the network with  dense(classes) -> softmax")
    return labels


def _natural_output(values: Field, classes: int | None) -> Shape:
    row = values.shape[1:]
    if classes is None or _is_one_hot(values, row):
        return row or (1,)
    axes = tuple(size for size in row if size != 1)
    return (classes, *axes) if len(axes) == 2 else (*axes, classes)


def fit_target(
    requested: TargetRequest, parts: Sequence[Part], as_given: bool, known: tuple[str, ...] | None
) -> TargetCoding:
    """`parts` are the training and validation samples. Both name the classes; only the first gives the scale.

    `known` are an earlier model's classes, which are kept if they cover the data's.
    """
    train = parts[0]
    raw = train.targets[requested.name]
    kind = resolve_kind(requested, raw)
    named = known and kind != "numbers" and (raw.words or (not as_given and _whole_numbers(raw, len(known))))
    covered = named and set(_labels_in(parts, requested.name)) <= set(known or ())
    classes = known if covered else _find_classes(requested, kind, parts, as_given)
    shape = requested.shape or _natural_output(raw.values, len(classes) if classes and kind == "classes" else None)
    coding = TargetCoding(kind, shape, classes, raw.columns)
    if requested.shape and kind == "numbers" and requested.standardize and not as_given:
        found = statistics(_shaped(raw, coding, describe(requested.name, raw), train.origin), train.rows)
        coding = replace(coding, mean=floats(found.mean), std=floats(found.std))
    return coding


def with_baseline(coding: TargetCoding, coded: Field, rows: np.ndarray) -> TargetCoding:
    if coding.classes:
        labels = (chunk.astype(np.intp).ravel() for chunk in chunks(coded, rows))
        counts = np.sum([np.bincount(some, minlength=len(coding.classes)) for some in labels], axis=0)
        return replace(coding, baseline=floats(counts / counts.sum()))
    return replace(coding, baseline=floats(statistics(coded, rows).mean))


def copy_of_input(part: Part, name: str, coding: InputCoding, output: Shape) -> RawTarget:
    """An autoencoder's target. Its output may be the input flattened."""
    field = oriented(part.inputs[name], coding.shape, name, part.origin)
    return RawTarget(reshaped(field, output) if output == (math.prod(coding.shape),) else field)


def fit_copy(requested: TargetRequest, name: str, coding: InputCoding) -> TargetCoding:
    """The target is what the network sees of its input; but pixels are from 0 to 1 unless the last step is linear."""
    shape = requested.shape or coding.shape
    if coding.ids:
        return replace(TargetCoding.bare("classes", requested.shape or (*shape, coding.ids)), copies=name)
    if requested.kind == "classes":
        raise NnspecError("with target = input, the loss must take numbers", "end with sigmoid, or a linear step")
    copy = TargetCoding(requested.kind or "numbers", shape, copies=name)
    if coding.pixels and not requested.standardize:
        return replace(copy, mean=(0.0,), std=(float(BRIGHTEST),))
    if not (coding.scale and coding.shift):
        return copy
    std = 1 / per_feature(coding.scale, coding.shape)
    mean = -per_feature(coding.shift, coding.shape) * std
    if shape != coding.shape:
        mean, std = np.broadcast_to(mean, coding.shape), np.broadcast_to(std, coding.shape)
    return replace(copy, mean=floats(mean), std=floats(std))
