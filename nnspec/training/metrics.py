"""Metrics, from `sums` that add up over blocks and ranks.

`baseline` gives the metrics of always answering with the training rows' commonest class, or their mean.
"""

import math
from typing import Any

import numpy as np

from nnspec.data.fields import per_feature
from nnspec.data.target_coding import TargetCoding

LARGEST_CONFUSION = 1000  # classes


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan


class ClassificationMetric:
    """Several yes-or-no units are pooled, as the classes 0 and 1."""

    def __init__(self, coding: TargetCoding) -> None:
        self._coding = coding
        self._labels = coding.labels.tolist() if coding.classes else [0, 1]
        count = len(self._labels)
        self.sums = np.zeros((4 + (count if count <= LARGEST_CONFUSION else 0), count), np.int64)
        self._actual, self._guessed, self._right, self._naive = self.sums[:4]
        self._confusion = self.sums[4:]

    def add(self, guesses: np.ndarray, targets: np.ndarray) -> None:
        coding, count = self._coding, len(self._labels)
        actual = (targets if coding.kind == "classes" else targets > 0.5).astype(np.intp)
        guessed = guesses.astype(np.intp)
        self._actual += np.bincount(actual.ravel(), minlength=count)
        self._guessed += np.bincount(guessed.ravel(), minlength=count)
        self._right += np.bincount(actual[actual == guessed], minlength=count)
        if coding.baseline:
            naive = np.argmax(coding.baseline) if coding.classes else per_feature(coding.baseline, coding.shape) > 0.5
            self._naive[0] += np.count_nonzero(actual == naive)
        if len(self._confusion):
            self._confusion += np.bincount((actual * count + guessed).ravel(), minlength=count**2).reshape(count, count)

    def metrics(self) -> dict[str, float]:
        return {"accuracy": _ratio(self._right.sum(), self._actual.sum())}

    def baseline(self) -> dict[str, float]:
        return {"accuracy": _ratio(self._naive[0], self._actual.sum())}

    def details(self) -> dict[str, Any]:
        """`confusion` has a row for each true class and a column for each predicted one."""
        per_class = [
            {
                "class": label,
                "count": int(actual),
                "precision": _ratio(right, guessed),
                "recall": _ratio(right, actual),
                "f1": _ratio(2 * right, actual + guessed),
            }
            for label, actual, guessed, right in zip(self._labels, self._actual, self._guessed, self._right)
        ]
        return {"classes": self._labels, "confusion": self._confusion.tolist() or None, "per_class": per_class}


class RegressionMetric:
    """In the target's own units. Deviations are taken from the training mean, which keeps their squares small."""

    def __init__(self, coding: TargetCoding) -> None:
        self._coding = coding
        coded = per_feature(coding.baseline, coding.shape) if coding.baseline else np.zeros(1)
        self._centre = coding.to_units(coded.astype(float))
        self.sums = np.zeros((6, *coding.shape))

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
