"""What a model got right on a split, and how far chance could move that."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf.tasks.probabilities import softmax

Z = 1.96  # deviations that hold 95% of a normal distribution


@dataclass(frozen=True)
class Scores:
    """The outcome for each of S shapes."""

    labels: np.ndarray
    answers: np.ndarray  # [S, classes], the logits
    loss: float
    temperature: float = 1.0
    known: np.ndarray | None = None

    @functools.cached_property
    def predictions(self) -> np.ndarray:
        return self.answers.argmax(axis=1)

    @functools.cached_property
    def probabilities(self) -> np.ndarray:
        return softmax(np, self.answers / self.temperature)

    @property
    def calibration_error(self) -> float:
        """The mean gap between the top probability and the share of right answers, in ten equal ranges of the first."""
        top = self.probabilities.max(axis=1)
        gaps = np.bincount(np.minimum(10 * top, 9).astype(int), top - (self.labels == self.predictions))
        return float(np.abs(gaps).sum() / len(top))

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.labels == self.predictions))

    @property
    def confusion(self) -> np.ndarray:
        """Counts by [true class, predicted class]."""
        classes = self.answers.shape[1]
        return np.bincount(self.labels * classes + self.predictions, minlength=classes**2).reshape(classes, -1)

    @property
    def by_class(self) -> dict[int, dict[str, Any]]:
        """For those that have shapes. `accuracy` is the recall; a class that is never predicted has precision 0."""
        confusion = self.confusion
        rows = zip(
            np.diag(confusion).tolist(), confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist(), strict=True
        )
        return {
            label: {"accuracy": right / count, "count": count, "precision": right / max(taken, 1)}
            | {"recall": right / count, "f1": 2 * right / (count + taken)}
            for label, (right, count, taken) in enumerate(rows)
            if count
        }

    @property
    def class_accuracy(self) -> float:
        return float(np.mean([row["recall"] for row in self.by_class.values()]))

    @property
    def mistakes(self) -> np.ndarray:
        """The indices of the shapes that were misclassified."""
        return np.flatnonzero(self.labels != self.predictions)

    def as_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {
            "accuracy": self.accuracy,
            "class_accuracy": self.class_accuracy,
            "loss": self.loss,
            "accuracy_interval": list(self.accuracy_interval),
            "class_accuracy_interval": list(self.class_accuracy_interval),
            "calibration_error": self.calibration_error,
            "known": None if self.known is None else float(self.known.mean()),
            "count": len(self.labels),
            "per_class": {names[label]: row for label, row in self.by_class.items()},
            "class_names": list(names),
        }

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. It covers the choice of test shapes, and not that of the training seed."""
        count, share = len(self.labels), self.accuracy
        middle, reach = count * share + Z**2 / 2, Z * (count * share * (1 - share) + Z**2 / 4) ** 0.5
        return max((middle - reach) / (count + Z**2), 0), min((middle + reach) / (count + Z**2), 1)

    @property
    def class_accuracy_interval(self) -> tuple[float, float]:
        """Price and Bonett's 95% interval: a normal one, with two right and two wrong shapes shared by the classes."""
        shares, counts = np.array([(row["recall"], row["count"]) for row in self.by_class.values()]).T
        extra = 2 / len(counts)
        shares, counts = (shares * counts + extra) / (counts + 2 * extra), counts + 2 * extra
        middle, reach = float(shares.mean()), Z * float(np.sum(shares * (1 - shares) / counts)) ** 0.5 / len(counts)
        return max(middle - reach, 0), min(middle + reach, 1)
