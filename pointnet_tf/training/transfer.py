"""Starting a new model from a trained one."""

import re
from collections import Counter
from typing import Any

import keras
import numpy as np

from pointnet_tf.errors import PointNetError
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.graph.stored import Node
from pointnet_tf.nn.saving import operation_at
from pointnet_tf.prediction.loading import from_keras


def transfer(source: StoredModel, model: keras.Model) -> str:
    """Copies all that `model` has in common with `source`, and returns a line that says what was copied.

    Layers are paired by place if both models have the same classes of layer in one order, and otherwise by `_keys`.
    The head is kept, matched by class name, if the source knows every class. A channel or a T-Net that the source
    lacks starts with no effect.
    """
    target = from_keras(model)
    old, new = ([node for node in one.graph.nodes if node.weights] for one in (source, target))
    same_layers = [node.kind for node in old] == [node.kind for node in new]
    partners: dict[Any, Node] = dict(zip(range(len(old)) if same_layers else _keys(old), old, strict=True))
    keep_head, copied = set(target.spec.class_names) <= set(source.spec.class_names), []
    for key, ours in zip(range(len(new)) if same_layers else _keys(new), new, strict=True):
        if not (theirs := partners.get(key)):
            continue
        weights = list(theirs.weights or ())
        if _reads_features(theirs, source) and _reads_features(ours, target):
            rows = dict(zip(source.spec.feature_names, np.moveaxis(weights[0], -2, 0), strict=True))
            weights[0] = np.stack([rows.get(name, 0 * weights[0][..., 0, :]) for name in target.spec.feature_names], -2)
        if ours is new[-1]:
            if not (keep_head and theirs is old[-1] and weights[0].shape[-1] == len(source.spec.class_names)):
                continue
            columns = [source.spec.class_names.index(name) for name in target.spec.class_names]
            weights = [values[..., columns] if values.ndim else values for values in weights]
        variables = operation_at(model, ours).weights
        if [values.shape for values in weights] == [variable.shape for variable in variables]:
            copied.append(ours)
            for variable, values in zip(variables, weights, strict=True):
                variable.assign(values if values.ndim else variable)  # batch norm's count of updates starts again
    if not copied:
        raise PointNetError(
            f"{source.path} has no layer in common with this network, so --init_from cannot start from it"
        )
    return (
        f"{len(copied)} of its {len(old)} layers are copied, and the head is {'kept' if new[-1] in copied else 'new'}"
    )


def _keys(nodes: list[Node]) -> list[Any]:
    """Each name or, where Keras made one up, its class and its place among such layers. The last is the head."""
    counts: Counter[str] = Counter()
    keys: list[Any] = []
    for node in nodes[:-1]:
        made_up = re.sub(r"_\d+$", "", node.path[-1]).replace("_", "") == node.stored["class_name"].lower()
        counts[node.kind] += made_up
        keys.append((node.kind, counts[node.kind]) if made_up else node.path)
    return [*keys, "head"]


def _reads_features(node: Node, model: StoredModel) -> bool:
    """Whether this is a first layer, with a row of weights for each column of the input."""
    kernel, before = (node.weights or [])[0], node.inputs[0].node
    while not before.weights and before.inputs:
        before = before.inputs[0].node
    return not before.weights and kernel.shape[-2:-1] == (len(model.spec.feature_names),)
