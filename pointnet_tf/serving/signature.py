"""What every export computes, from raw points to its numeric outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pointnet_tf.geometry import Array, dynamic, raw_clouds
from pointnet_tf.graph.model import StoredModel

Outputs = dict[str, Array]


def on_raw_clouds(model: StoredModel, network: Callable[[Array], Outputs], points: Array, xp: Any = np) -> Outputs:
    """The `network`'s outputs for cleaned points. A cloud that has no usable point gets NaN logits.

    A plain Keras model is left as it is, as it may give a meaning to zeros or to the order of the points.
    """
    if not any(op.kind == "features" for op in model.network.operations):
        return network(points)
    clouds, places, is_empty = raw_clouds.clean(points, model.spec, xp)
    outputs = network(clouds)
    logits = xp.where(xp.reshape(is_empty, (-1, 1, 1)[: 2 + model.spec.labels_points]), np.nan, outputs["logits"])
    return outputs | {"logits": dynamic.take_rows(logits, places, xp) if model.spec.labels_points else logits}
