"""Classification: one class for each cloud."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pointnet_tf.geometry import Array
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.tasks.calibration import known_score, objectness
from pointnet_tf.tasks.probabilities import log_softmax, softmax, softplus
from pointnet_tf.tasks.scores import Scores


class Objective(NamedTuple):
    """How the loss in training differs from the plain cross-entropy. The flags of `train` describe each."""

    label_smoothing: float = 0.0
    class_weights: np.ndarray | None = None
    iou_weight: float = 0.0
    non_objects: bool = False
    margins: np.ndarray | None = None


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
        known: False for a shape that is unlike any class. None from a model that was not trained to tell.
    """

    label: str
    probability: float
    top: list[Ranked]
    logits: np.ndarray = dataclasses.field(repr=False, compare=False)
    global_feature: np.ndarray = dataclasses.field(repr=False, compare=False)
    known: bool | None = None

    def as_json(self) -> dict[str, Any]:
        top = [entry._asdict() for entry in self.top]
        return {"label": self.label, "probability": self.probability, "known": self.known, "top": top}

    @property
    def doubt(self) -> str:
        return " (unknown: unlike any class)" if self.known is False else ""

    def __str__(self) -> str:
        return ", ".join(f"{label} {probability:.1%}" for label, probability in self.top) + self.doubt


@dataclass(frozen=True)
class Classify:
    """`xp` is `keras.ops`, or an export's namespace of the same functions."""

    spec: ModelSpec
    main_head, training_score = "logits", "accuracy"  # the export's name for the logits, and the mean of `correct`

    @property
    def class_names(self) -> Sequence[str]:
        return self.spec.class_names

    @property
    def num_outputs(self) -> int:
        return len(self.class_names)

    def split(self, clouds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Stored clouds and their labels -> the model's input and its targets."""
        return clouds, labels.astype(np.int32)

    def loss(self, logits: Array, targets: Array, xp: Any, objective: Objective = Objective()) -> Array:  # noqa: B008
        """[B, classes], [B] -> [B]: the cross-entropy. A non-object has no label, and should favour no class."""
        truth, smoothing = self._one_hot(targets, xp), objective.label_smoothing
        margins = np.zeros(self.num_outputs, np.float32) if objective.margins is None else objective.margins
        # Smoothing goes by the margins too, or they would put a rare class above the true one.
        wanted = truth * (1 - smoothing) + smoothing * softmax(np, -margins)
        losses = -xp.sum(wanted * log_softmax(xp, logits - margins), axis=-1)
        weights = objective.class_weights
        losses = losses * xp.sum(truth if weights is None else truth * weights, axis=-1)
        if not objective.non_objects:
            return losses
        odds, unsure = objectness(logits, xp), -xp.mean(log_softmax(xp, logits), axis=-1) - math.log(self.num_outputs)
        return xp.where(targets >= 0, losses + softplus(xp, -odds), unsure + softplus(xp, odds))

    def correct(self, logits: Array, targets: Array, xp: Any) -> Array:
        """[B]: how much of each answer is right."""
        return xp.cast(xp.equal(self.decide(logits, xp), targets), "float32")

    def answers(self, logits: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """[B, *answer_shape]: what `scores` needs to know of each cloud."""
        return logits

    @property
    def answer_shape(self) -> tuple[int, ...]:
        return (self.num_outputs,)

    def _one_hot(self, targets: Array, xp: Any) -> Array:
        """All zeros for an unlabelled point."""
        return xp.where(xp.equal(targets[..., None], xp.arange(self.num_outputs)), 1.0, 0.0)

    def decide(self, logits: Array, xp: Any = np) -> Array:
        """Logits -> answers that can be compared with targets."""
        return xp.argmax(logits, axis=-1)

    def agree(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Whether two models give the same answers."""
        return self.decide(logits) == self.decide(others)

    def scores(self, targets: np.ndarray, answers: np.ndarray, loss: float) -> Any:
        return Scores(targets, answers, loss, self.spec.temperature, self.known(answers))

    def known(self, logits: Array, xp: Any = np) -> Array | None:
        """[B] booleans, if the model can tell."""
        threshold = self.spec.known_threshold
        return None if threshold is None else known_score(logits, self.spec.usual_logits, xp) >= threshold

    def epoch_metrics(self, scores: Any) -> dict[str, float | None]:
        """What a run records of each epoch's scores, which `--eval_every` may skip."""
        return {name: getattr(scores, name, None) for name in ("loss", "accuracy", "class_accuracy")}

    def heads(self, outputs: Mapping[str, Array], xp: Any) -> dict[str, Array]:
        """A network's outputs -> an export's numeric ones."""
        logits = outputs["logits"]
        heads = {
            "probabilities": xp.softmax(logits / self.spec.temperature),
            "class_id": xp.cast(self.decide(logits, xp), "int64"),
            "known": self.known(logits, xp),
        }
        return {**outputs, **{name: head for name, head in heads.items() if head is not None}}

    @property
    def text_heads(self) -> dict[str, tuple[str, Sequence[str]]]:
        """An export's text outputs, each with the head that indexes its texts."""
        return {"label": ("class_id", self.class_names)}

    def prediction(self, outputs: Mapping[str, np.ndarray], top_k: int) -> Any:
        """From a network's outputs for a batch of one cloud."""
        logits = outputs["logits"][0]
        probabilities, known = softmax(np, logits.astype(float) / self.spec.temperature), self.known(logits)
        top = [
            Ranked(self.class_names[at], float(probabilities[at])) for at in np.argsort(-logits, kind="stable")[:top_k]
        ]
        return Prediction(
            top[0].label,
            top[0].probability,
            top,
            logits,
            outputs["global_feature"][0],
            known if known is None else bool(known),
        )
