"""Shapes as unit vectors, between which distance means unlikeness."""

from collections.abc import Iterator

import numpy as np

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import unit_length
from pointnet_tf.graph.exported import AnyModel, ExportedModel
from pointnet_tf.graph.runtime import Runtime
from pointnet_tf.tasks.probabilities import softmax

_CLASS_WEIGHT = 0.2  # of the probabilities beside the global feature: more would blur the shapes within a class
_AT_ONCE = 1 << 24  # distances


def check_model(model: AnyModel) -> None:
    spec = model.spec
    if spec.task == "scenes" or spec.categories or (spec.labels_points and isinstance(model, ExportedModel)):
        raise PointNetError("this model gives no feature of a whole shape; use one that classifies or measures shapes")


def embed(model: AnyModel, cloud: np.ndarray, with_class: bool = True) -> np.ndarray:
    """[N, C], as the model takes it -> its global feature and, from a classifier, the roots of its probabilities."""
    spec = model.spec
    if isinstance(model, ExportedModel) or not spec.labels_points:
        outputs = model.network(cloud[None])
    else:
        outputs = {"global_feature": Runtime().run([model.network.pooled], {model.network.input: cloud[None]})[0]}
    parts = [unit_length(outputs["global_feature"][0])]
    if spec.task == "classify" and with_class:
        parts.append(_CLASS_WEIGHT * np.sqrt(softmax(np, outputs["logits"][0] / spec.temperature)))
    return unit_length(np.concatenate(parts, dtype=np.float32))


def distances(queries: np.ndarray, known: np.ndarray) -> Iterator[np.ndarray]:
    """[Q, F] and [S, F] unit vectors -> [S] distances for each query, from 0 to 2."""
    step = _AT_ONCE // len(known) + 1
    for start in range(0, len(queries), step):
        yield from np.sqrt(np.maximum(2 - 2 * (queries[start : start + step] @ known.T), 0))
