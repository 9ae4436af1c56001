"""Ranks shapes by how likely their labels are to be wrong.

A model learns wrong training labels too, given time. But such a shape's global feature still lies among those of its
true class, so its nearest shapes vote as well.
"""

import numpy as np

from pointnet_tf.data.store import CloudStore
from pointnet_tf.geometry import dynamic
from pointnet_tf.graph.exported import AnyModel
from pointnet_tf.prediction.embedding import distances, embed
from pointnet_tf.prediction.threads import on_all_cores
from pointnet_tf.tasks.scores import Scores

_VOTERS, _OWN_WEIGHT = 10, 0.25


def class_votes(model: AnyModel, store: CloudStore, scores: Scores, groups: np.ndarray | None) -> np.ndarray:
    """[S, classes]: shares that blend the model's probabilities with the labels of each shape's nearest others."""

    def feature(row: int) -> np.ndarray:
        return embed(model, model.spec.as_input(store.read(np.array([row])))[0], with_class=False)

    features, labels = np.array(list(on_all_cores(feature, range(len(store))))), scores.labels
    groups = np.arange(len(store)) if groups is None else groups
    sizes, votes = np.bincount(labels), np.zeros_like(scores.probabilities)
    for row, apart in enumerate(distances(features, features)):
        apart[groups == groups[row]] = np.inf  # copies and other scans of it share its label, right or wrong
        count = np.clip(sizes[labels[row]] // 2, 1, _VOTERS)  # or a small class would always be outvoted
        votes[row] = np.bincount(labels[dynamic.smallest(apart, count, np)], minlength=votes.shape[1]) / count
    return _OWN_WEIGHT * scores.probabilities + (1 - _OWN_WEIGHT) * votes
