"""Segmentation: one class for each point."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf.geometry import Array
from pointnet_tf.tasks.classify import Classify, Objective
from pointnet_tf.tasks.point_scores import PointScores, iou_counts


@dataclass(frozen=True)
class Labelling:
    """The answer for one cloud, for each stored point in the order of its file.

    Attributes:
        class_ids: [N], places in the model's `class_names` and `codes`.
        probabilities: [N, classes].
    """

    class_ids: np.ndarray
    probabilities: np.ndarray | None = dataclasses.field(repr=False)
    class_names: Sequence[str]
    codes: Sequence[int]

    @property
    def labels(self) -> np.ndarray:
        """[N], in the codes of the training files."""
        return np.array(self.codes, np.int32)[self.class_ids]

    @property
    def names(self) -> np.ndarray:
        """[N]."""
        return np.array(self.class_names)[self.class_ids]

    def as_json(self) -> dict[str, Any]:
        counts = np.bincount(self.class_ids).tolist()
        return {"points": len(self.class_ids), "counts": {self.class_names[at]: n for at, n in enumerate(counts) if n}}

    def __str__(self) -> str:
        counts, total = self.as_json()["counts"], len(self.class_ids)
        return f"{total:,} points; " + ", ".join(f"{name}: {count / total:.1%}" for name, count in counts.items())


@dataclass(frozen=True)
class Segment(Classify):
    """Logits are [B, N, classes] and targets [B, N]. Unlabelled points count for nothing."""

    def split(self, clouds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return clouds[..., :-1], clouds[..., -1].astype(np.int32)

    def loss(self, logits: Array, targets: Array, xp: Any, objective: Objective = Objective()) -> Array:  # noqa: B008
        targets = targets[:, : logits.shape[1]]
        losses = self._mean_over_labelled(super().loss(logits, targets, xp, objective), targets, xp)
        if not objective.iou_weight:
            return losses
        truth = self._one_hot(targets, xp)
        chances = xp.softmax(logits) * xp.sum(truth, axis=-1, keepdims=True)
        shared, sizes = xp.sum(chances * truth, axis=1), xp.sum(truth, axis=1)
        missed = 1 - (shared + 1) / (xp.sum(chances, axis=1) + sizes - shared + 1)  # one minus a smooth IoU
        return losses + objective.iou_weight * xp.sum(missed, axis=-1) / xp.maximum(
            xp.sum(xp.sign(sizes), axis=-1), 1.0
        )

    def correct(self, logits: Array, targets: Array, xp: Any) -> Array:
        targets = targets[:, : logits.shape[1]]
        return self._mean_over_labelled(super().correct(logits, targets, xp), targets, xp)

    def answers(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        pairs = zip(targets[:, : logits.shape[1]], self.decide(logits), strict=True)
        return np.stack([iou_counts(truth, found, self.num_outputs) for truth, found in pairs])

    @property
    def answer_shape(self) -> tuple[int, ...]:
        return (3, self.num_outputs)

    def scores(self, targets: np.ndarray, answers: np.ndarray, loss: float) -> PointScores:
        return PointScores(answers, loss, self.spec)

    def epoch_metrics(self, scores: Any) -> dict[str, float | None]:
        return super().epoch_metrics(scores) | {"miou": getattr(scores, "miou", None)}

    @property
    def text_heads(self) -> dict[str, tuple[str, Sequence[str]]]:
        return {}

    def _mean_over_labelled(self, values: Array, targets: Array, xp: Any) -> Array:
        return xp.sum(values, axis=1) / xp.maximum(xp.sum(xp.where(targets >= 0, 1.0, 0.0), axis=1), 1.0)
