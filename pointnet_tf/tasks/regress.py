"""Regression: one or several numbers for each cloud. The network's `logits` are those, in the user's units."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf.geometry import Array
from pointnet_tf.tasks.classify import Classify, Objective

_QUADRATIC_WITHIN = 0.1  # deviations; beyond it the loss is linear, so that a mistyped value does little harm


@dataclass(frozen=True)
class Estimate:
    """The answer for one cloud: `values` [T] in the order of `names`, and the last pooling over the points."""

    values: np.ndarray
    names: Sequence[str]
    global_feature: np.ndarray = dataclasses.field(repr=False)

    def as_json(self) -> dict[str, Any]:
        return {"values": self.values.tolist(), "names": list(self.names)}

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:.6g}" for name, value in zip(self.names, self.values, strict=True))


@dataclass(frozen=True)
class ValueScores:
    """[S, T] true values and answers."""

    labels: np.ndarray
    answers: np.ndarray
    loss: float

    @property
    def mae(self) -> list[float]:
        return np.abs(self.answers - self.labels).mean(axis=0).tolist()

    @property
    def r2(self) -> list[float | None]:
        """None for a value that is the same in every shape."""
        errors, spreads = ((self.answers - self.labels) ** 2).mean(axis=0), self.labels.var(axis=0)
        return [
            float(1 - error / spread) if varies else None
            for error, spread, varies in zip(errors, spreads, np.ptp(self.labels, axis=0), strict=True)
        ]

    @property
    def mean_r2(self) -> float | None:
        return float(np.mean(known)) if (known := [one for one in self.r2 if one is not None]) else None

    def as_json(self, names: Sequence[str]) -> dict[str, Any]:
        return {"mae": self.mae, "r2": self.r2, "loss": self.loss, "count": len(self.labels), "names": list(names)}


@dataclass(frozen=True)
class Regress(Classify):
    """Outputs and targets are [B, T]."""

    main_head, training_score = "values", "r2"

    def split(self, clouds: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return clouds, labels.astype(np.float32)

    def loss(self, logits: Array, targets: Array, xp: Any, objective: Objective = Objective()) -> Array:  # noqa: B008
        """Huber's, with each value in units of its deviation."""
        errors = xp.abs(self._errors(logits, targets))
        small = xp.minimum(errors, _QUADRATIC_WITHIN)
        return xp.mean(errors - small + small * small / (2 * _QUADRATIC_WITHIN), axis=-1)

    def correct(self, logits: Array, targets: Array, xp: Any) -> Array:
        """Its mean over the training set is R squared."""
        return 1 - xp.mean(xp.square(self._errors(logits, targets)), axis=-1)

    def agree(self, logits: np.ndarray, others: np.ndarray) -> np.ndarray:
        return (np.abs(self._errors(logits, others)) < _QUADRATIC_WITHIN).all(axis=-1)

    def scores(self, targets: np.ndarray, answers: np.ndarray, loss: float) -> ValueScores:
        return ValueScores(targets, answers, loss)

    def epoch_metrics(self, scores: Any) -> dict[str, float | None]:
        return {"loss": scores and scores.loss, "r2": scores and scores.mean_r2}

    def heads(self, outputs: Mapping[str, Array], xp: Any) -> dict[str, Array]:
        return {"values": outputs["logits"], "global_feature": outputs["global_feature"]}

    @property
    def text_heads(self) -> dict[str, tuple[str, Sequence[str]]]:
        return {}

    def prediction(self, outputs: Mapping[str, np.ndarray], top_k: int) -> Estimate:
        return Estimate(outputs["logits"][0].astype(float), self.class_names, outputs["global_feature"][0])

    def _errors(self, values: Array, others: Array) -> Array:
        return (values - others) / np.array(self.spec.target_scales, np.float32)[:, 1]
