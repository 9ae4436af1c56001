"""Fits a classifier's temperature, and its threshold for `known`, on shapes that it has not learnt from."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf.geometry import Array, unit_length
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.tasks.probabilities import log_softmax, softmax
from pointnet_tf.tasks.scores import Scores

_REFUSED = 0.045  # of the held-out shapes, with a margin for keeping 95% of new ones
_SURE = 1.0  # log-odds of an object, beyond which more would only blur the cosine


def calibrated(spec: ModelSpec, training: Scores, held_out: Scores, with_known: bool) -> ModelSpec:
    """From the logits of a few training shapes of each class, and of shapes that the model has not learnt from."""
    spec = dataclasses.replace(spec, temperature=fit_temperature(held_out.answers, held_out.labels))
    if not with_known:
        return spec
    means = np.array([training.answers[training.labels == label].mean(axis=0) for label in np.unique(training.labels)])
    usual = unit_length(means - means.mean(axis=1, keepdims=True)).round(4).tolist()
    threshold = fit_threshold(known_score(held_out.answers, usual), known_score(training.answers, usual))
    return dataclasses.replace(spec, usual_logits=usual, known_threshold=threshold)


def objectness(logits: Array, xp: Any = np) -> Array:
    """[B, classes] -> [B]: the log-odds that each is an object at all.

    It is the log of the mean of their exponentials. Probabilities ignore that level, so it is free to learn this.
    """
    return xp.max(logits - log_softmax(xp, logits), axis=-1) - math.log(logits.shape[-1])


def known_score(logits: Array, usual_logits: Sequence[Sequence[float]], xp: Any = np) -> Array:
    """[B, classes] -> [B]: the cosine to the nearest class's usual logits, less any doubt that it is an object.

    A shape of another class may well have one high logit, but its other logits seldom fall as that class's do.
    """
    centred = logits - xp.mean(logits, axis=-1, keepdims=True)
    nearest = xp.max(xp.matmul(centred, np.array(usual_logits, np.float32).T), axis=-1)
    length = xp.sqrt(xp.sum(centred * centred, axis=-1) + 0.05)  # so that with two classes, a near tie scores low
    return nearest / length + xp.minimum(objectness(logits, xp) - _SURE, 0.0)


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """What to divide [S, classes] logits by for the least cross-entropy.

    Labels are taken as wrong once in S + 20, so a few right answers give about 96% and never certainty.
    """
    doubt, classes = 1 / (len(labels) + 20), logits.shape[1]
    targets = np.where(labels[:, None] == np.arange(classes), 1 - doubt, doubt / max(classes - 1, 1))
    low, high = 0.02, 50.0
    for _ in range(30):  # the slope has one zero
        middle = (low * high) ** 0.5
        too_sure = np.sum((softmax(np, logits / middle) - targets) * logits) > 0
        low, high = (middle, high) if too_sure else (low, middle)
    return low


def fit_threshold(held_out: np.ndarray, training: np.ndarray) -> float:
    """The score that few new shapes fall below. With too few held-out scores, it lies on a tail beyond all of them."""
    if (rank := _REFUSED * (len(held_out) + 1)) >= 1:
        return float(np.quantile(held_out, _REFUSED, method="weibull"))
    every = np.r_[held_out, training]
    return float(min(held_out.min() + np.log(rank) * max(held_out.std(), every.std()), np.quantile(every, _REFUSED)))
