"""Classification: one class for each cloud."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pointnet_tf.data.shards import Dataset
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array
from pointnet_tf.geometry.spec import numbered_classes
from pointnet_tf.tasks.scores import Scores


class Ranked(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True)
class Prediction:
    """The answer for one cloud.

    Attributes:
        label, probability: Of the likeliest class.
        top: The likeliest classes, best first.
        logits: [classes], in the order of the model's `class_names`.
        global_feature: The last pooling over the points: 1,024 values in the paper's network.
    """

    label: str
    probability: float
    top: list[Ranked]
    logits: np.ndarray = dataclasses.field(repr=False, compare=False)
    global_feature: np.ndarray = dataclasses.field(repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {"label": self.label, "probability": self.probability, "top": [entry._asdict() for entry in self.top]}

    def __str__(self) -> str:
        return ", ".join(f"{label} {probability:.1%}" for label, probability in self.top)


@dataclass(frozen=True)
class Classify:
    """`xp` is `keras.ops`, or an export's namespace of the same functions."""

    class_names: Sequence[str]

    @property
    def num_outputs(self) -> int:
        return len(self.class_names)

    @property
    def logits_shape(self) -> tuple[int | None, ...]:
        """Without the batch axis."""
        return (self.num_outputs,)

    def targets(self, dataset: Dataset, split: str, by_number: bool) -> tuple[np.ndarray, Sequence[str]]:
        """A split's labels in the model's numbering, and the names to report under.

        Classes are matched by name, unless `by_number` or the shards or the model have no names.
        """
        ours, theirs, labels = self.class_names, dataset.class_names, dataset.labels(split)
        numbered = numbered_classes(len(ours))
        if theirs and not by_number and (ours != numbered or all(name.isdigit() for name in theirs)):
            numbers = np.array([ours.index(name) if name in ours else -1 for name in theirs])
            if unknown := [theirs[label] for label in np.unique(labels) if numbers[label] < 0]:
                raise PointNetError(f"{dataset.path} has classes that the model does not: {', '.join(unknown)}")
            return numbers[labels], ours
        if labels.max() >= len(ours):
            raise PointNetError(f"{dataset.path} has the label {labels.max()}, but the model has {len(ours)} classes")
        if theirs:
            return labels, (*theirs[: len(ours)], *numbered[len(theirs) :])
        if not by_number and ours != numbered:
            print(f"note: {dataset.path} has no shape_names.txt; its labels are taken as the model's", file=sys.stderr)
        return labels, ours

    def loss(self, logits: Array, targets: Array, xp: Any, label_smoothing: float = 0.0) -> Array:
        """[B, classes], [B] -> [B]: the cross-entropy."""
        wanted = xp.one_hot(targets, self.num_outputs) * (1 - label_smoothing) + label_smoothing / self.num_outputs
        return -xp.sum(wanted * xp.log_softmax(logits), axis=-1)

    def decide(self, logits: Array, xp: Any = np) -> Array:
        """Logits -> answers that can be compared with targets."""
        return xp.argmax(logits, axis=-1)

    def scores(self, targets: np.ndarray, answers: np.ndarray, loss: float) -> Scores:
        return Scores(targets, answers.astype(np.int64), loss, self.num_outputs)

    def epoch_metrics(self, scores: Scores | None) -> dict[str, float | None]:
        """What a run records of each epoch's scores, which `--eval_every` may skip."""
        return {name: getattr(scores, name, None) for name in ("loss", "accuracy", "class_accuracy")}

    def heads(self, outputs: Mapping[str, Array], xp: Any) -> dict[str, Array]:
        """A network's outputs -> an export's numeric ones."""
        return {
            "logits": outputs["logits"],
            "probabilities": xp.softmax(outputs["logits"]),
            "class_id": xp.cast(self.decide(outputs["logits"], xp), "int64"),
            "global_feature": outputs["global_feature"],
        }

    @property
    def text_heads(self) -> dict[str, tuple[str, Sequence[str]]]:
        """An export's text outputs, each with the head that indexes its texts."""
        return {"label": ("class_id", self.class_names)}

    def prediction(self, outputs: Mapping[str, np.ndarray], top_k: int) -> Prediction:
        """From a network's outputs for a batch of one cloud."""
        logits = outputs["logits"][0]
        probabilities = np.exp(logits - np.logaddexp.reduce(logits, dtype=np.float64))
        top = [
            Ranked(self.class_names[at], float(probabilities[at])) for at in np.argsort(-logits, kind="stable")[:top_k]
        ]
        return Prediction(top[0].label, top[0].probability, top, logits, outputs["global_feature"][0])
