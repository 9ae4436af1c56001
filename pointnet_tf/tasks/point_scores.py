"""What a model got right of labelled points, under the original's two protocols."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf.geometry.spec import ModelSpec

PROTOCOLS = {
    "parts": "part_seg: each shape's mean IoU over the parts of its category, where a part that is absent from both "
    "the truth and the prediction counts as 1; then the mean over the shapes",
    "scenes": "sem_seg: each class's IoU over all the points; then the mean over the classes that the truth has",
}


def iou_counts(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """[N], [N] -> [3, classes]: how many labelled points are of each class, are taken for it, and are both."""
    truth, predicted = truth[truth >= 0], predicted[truth >= 0]
    return np.stack([np.bincount(some, minlength=classes) for some in (truth, predicted, truth[truth == predicted])])


@dataclass(frozen=True)
class PointScores:
    answers: np.ndarray  # [S, 3, classes]: the `iou_counts` of each shape or scene
    loss: float
    spec: ModelSpec

    @property
    def accuracy(self) -> float:
        return float(self.answers[:, 2].sum() / max(self.answers[:, 0].sum(), 1))

    @property
    def class_accuracy(self) -> float:
        return float(np.mean([row["accuracy"] for row in self.by_class.values()]))

    @property
    def by_class(self) -> dict[int, dict[str, Any]]:
        """Over all the points, for the classes that the truth has."""
        true, taken, both = self.answers.sum(axis=0).tolist()
        return {
            at: {"iou": both[at] / (count + taken[at] - both[at]), "accuracy": both[at] / count, "count": int(count)}
            for at, count in enumerate(true)
            if count
        }

    @property
    def by_category(self) -> dict[str, np.ndarray]:
        """Each shape's mean IoU over its category's parts."""
        true, taken, both = self.answers.swapaxes(0, 1)
        ious = np.where(true + taken, both / np.maximum(true + taken - both, 1), 1)
        categories = self.spec.categories or {"all": range(true.shape[1])}
        found = {
            name: ious[true[:, parts].sum(axis=1) * 2 > true.sum(axis=1)][:, parts]
            for name, parts in categories.items()
        }
        return {name: shapes.mean(axis=1) for name, shapes in found.items() if len(shapes)}

    @property
    def miou(self) -> float:
        if self.spec.task == "parts":
            return float(np.concatenate(list(self.by_category.values())).mean())
        return float(np.mean([row["iou"] for row in self.by_class.values()]))

    def as_json(self, names: Sequence[str]) -> dict[str, Any]:
        metrics = {name: getattr(self, name) for name in ("miou", "accuracy", "class_accuracy", "loss")}
        metrics |= {"count": len(self.answers), "points": int(self.answers[:, 0].sum())}
        metrics |= {"per_class": {names[at]: row for at, row in self.by_class.items()}, "class_names": list(names)}
        if self.spec.categories:
            rows = self.by_category.items()
            metrics["per_category"] = {name: {"miou": float(ious.mean()), "count": len(ious)} for name, ious in rows}
        return metrics
