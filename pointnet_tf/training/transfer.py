"""Starting a new model from a trained one."""

import keras
import numpy as np

from pointnet_tf.graph.model import StoredModel
from pointnet_tf.graph.stored import Node
from pointnet_tf.nn.saving import operation_at
from pointnet_tf.prediction.loading import from_keras


def transfer(source: StoredModel, model: keras.Model) -> str:
    """Copies all that `model` has in common with `source`, and returns a line that says what was copied.

    Layers are paired by place if both models have the same classes of layer in the same order, and otherwise by name.
    The head is kept, matched by class name, if the source knows every class. A channel or a T-Net that the source
    lacks starts with no effect.
    """
    target = from_keras(model)
    old, new = ([node for node in one.graph.nodes if node.weights] for one in (source, target))
    if [node.kind for node in old] == [node.kind for node in new]:
        pairs = list(zip(old, new, strict=True))
    else:
        by_name = {node.path: node for node in old}
        pairs = [(by_name[node.path], node) for node in new if node.path in by_name]
    keep_head, copied = set(target.spec.class_names) <= set(source.spec.class_names), 0
    for theirs, ours in pairs:
        weights = list(theirs.weights or ())
        if _reads_features(theirs, source) and _reads_features(ours, target):
            rows = dict(zip(source.spec.feature_names, np.moveaxis(weights[0], -2, 0), strict=True))
            weights[0] = np.stack([rows.get(name, 0 * weights[0][..., 0, :]) for name in target.spec.feature_names], -2)
        if ours is new[-1]:
            if not (keep_head := keep_head and weights[0].shape[-1] == len(source.spec.class_names)):
                continue
            columns = [source.spec.class_names.index(name) for name in target.spec.class_names]
            weights = [values[..., columns] if values.ndim else values for values in weights]
        variables = operation_at(model, ours).weights
        if [values.shape for values in weights] == [variable.shape for variable in variables]:
            copied += 1
            for variable, values in zip(variables, weights, strict=True):
                variable.assign(values if values.ndim else variable)  # batch norm's count of updates starts again
    return f"{copied} of its {len(old)} layers are copied, and the head is {'kept' if keep_head else 'new'}"


def _reads_features(node: Node, model: StoredModel) -> bool:
    """Whether this is a first layer, with a row of weights for each column of the input."""
    kernel, before = (node.weights or [])[0], node.inputs[0].node
    while not before.weights and before.inputs:
        before = before.inputs[0].node
    return not before.weights and kernel.shape[-2:-1] == (len(model.spec.feature_names),)
