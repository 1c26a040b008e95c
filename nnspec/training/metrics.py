"""Metrics, from `sums` that add up over blocks and ranks.

`baseline` gives the metrics of always answering with the training rows' commonest class, or their mean.
"""

import math
from typing import Any

import numpy as np

from nnspec.data.fields import feature_axis, per_feature
from nnspec.data.target_coding import TargetCoding

LARGEST_CONFUSION = 1000  # classes


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


class ClassificationMetric:
    """Counts for one set of classes; or, for several yes-or-no units, for the classes 0 and 1 of each label.

    A target of -1 marks a void pixel, which is not counted.
    """

    def __init__(self, coding: TargetCoding) -> None:
        self._coding = coding
        self._classes = coding.labels.tolist() if coding.classes else [0, 1]
        count, labels = len(self._classes), 1 if coding.classes else coding.shape[feature_axis(coding.shape)]
        self.sums = np.zeros((3 + (count if count <= LARGEST_CONFUSION else 0), labels, count), np.int64)
        self._actual, self._guessed, self._right = self.sums[:3]
        self._confusion = self.sums[3:]  # [true class, label, predicted class]

    def _actual_classes(self, targets: np.ndarray) -> np.ndarray:
        return (targets if self._coding.classes else targets > 0.5).astype(np.intp)

    def wrong(self, guesses: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """For each sample, whether any of its answers is wrong."""
        return ((guesses != self._actual_classes(targets)) & (targets >= 0)).reshape(len(targets), -1).any(axis=1)

    def add(self, guesses: np.ndarray, targets: np.ndarray) -> None:
        coding, (labels, count) = self._coding, self._actual.shape
        counted = targets >= 0
        actual, guessed = self._actual_classes(targets)[counted], guesses[counted].astype(np.intp)
        label_of_cell = np.broadcast_to(per_feature(tuple(range(labels)), coding.shape), targets.shape)
        label = label_of_cell[counted] if labels > 1 else 0
        start = label * count

        def histogram(cells: np.ndarray, like: np.ndarray) -> np.ndarray:
            return np.bincount(cells, minlength=like.size).reshape(like.shape)

        self._actual += histogram(start + actual, self._actual)
        self._guessed += histogram(start + guessed, self._guessed)
        self._right += histogram((start + actual)[actual == guessed], self._right)
        if len(self._confusion):
            self._confusion += histogram(actual * labels * count + start + guessed, self._confusion)

    def metrics(self) -> dict[str, float]:
        return {"accuracy": _ratio(self._right.sum(), self._actual.sum())}

    def baseline(self) -> dict[str, float]:
        shares = np.array(self._coding.baseline or 0)
        naive = shares.argmax() if self._coding.classes else (shares > 0.5).astype(int)
        return {"accuracy": _ratio(self._actual[np.arange(len(self._actual)), naive].sum(), self._actual.sum())}

    def details(self) -> dict[str, Any]:
        """`confusion` has a row for each true class and a column for each predicted one."""
        pooled = zip(self._classes, *self.sums[:3].sum(axis=1))
        details: dict[str, Any] = {"classes": self._classes, "confusion": self._confusion.sum(axis=1).tolist() or None}
        details["per_class"] = [{"class": name, **_retrieval(*counts)} for name, *counts in pooled]
        if len(self._actual) > 1:
            columns = self._coding.columns
            names = columns if len(columns) == len(self._actual) else range(len(self._actual))
            details["per_label"] = per_label = []
            for name, actual, guessed, right in zip(names, *self.sums[:3]):
                accuracy = _ratio(right.sum(), actual.sum())
                per_label.append({"label": name, **_retrieval(actual[1], guessed[1], right[1]), "accuracy": accuracy})
        return details


def _retrieval(actual: int, guessed: int, right: int) -> dict[str, float]:
    precision, recall, f1 = _ratio(right, guessed), _ratio(right, actual), _ratio(2 * right, actual + guessed)
    return {"count": int(actual), "precision": precision, "recall": recall, "f1": f1}


class RegressionMetric:
    """In the target's own units. Deviations are taken from the training mean, which keeps their squares small."""

    def __init__(self, coding: TargetCoding) -> None:
        self._coding = coding
        coded = per_feature(coding.baseline, coding.shape) if coding.baseline else np.zeros(1)
        self._centre = coding.to_units(coded.astype(float))
        self.sums = np.zeros((6, *coding.shape))

    def wrong(self, guesses: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return (guesses != targets).reshape(len(targets), -1).any(axis=1)

    def add(self, guesses: np.ndarray, targets: np.ndarray) -> None:
        actual = self._coding.to_units(targets.astype(float))
        error, deviation = self._coding.to_units(guesses.astype(float)) - actual, actual - self._centre
        self.sums[0] += len(actual)
        for sums, values in zip(self.sums[1:], (deviation, deviation**2, abs(deviation), error**2, abs(error))):
            sums += values.sum(axis=0)

    def _figures(self, squares: np.ndarray, sizes: np.ndarray, cells: Any = ...) -> dict[str, float]:
        count, deviations, deviation_squares = (sums[cells] for sums in self.sums[:3])
        spread = np.sum(deviation_squares - deviations**2 / np.maximum(count, 1))
        return {
            "rmse": math.sqrt(_ratio(squares[cells].sum(), count.sum())),
            "mae": _ratio(sizes[cells].sum(), count.sum()),
            "r2": 1 - _ratio(squares[cells].sum(), spread if spread > 1e-12 * deviation_squares.sum() else 0),
        }

    def metrics(self) -> dict[str, float]:
        return self._figures(self.sums[4], self.sums[5])

    def baseline(self) -> dict[str, float]:
        return self._figures(self.sums[2], self.sums[3])

    def details(self) -> dict[str, Any]:
        columns = self._coding.columns
        if len(columns) < 2 or self._coding.shape != (len(columns),):
            return {}
        figures = (self._figures(self.sums[4], self.sums[5], index) for index in range(len(columns)))
        return {"per_column": [{"column": name, **found} for name, found in zip(columns, figures)]}


Metric = ClassificationMetric | RegressionMetric
