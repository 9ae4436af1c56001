"""Starting a new model from a trained one."""

import keras
import numpy as np

from pointnet_tf.weights import StoredModel, named_variables


def transfer(source: StoredModel, model: keras.Model) -> str:
    """Copies all that `model` has in common with `source`, and returns a line that says what became of the head.

    The head is kept, matched by name, if the source knows every class. A channel or a T-Net that the source lacks
    starts with no effect.
    """
    spec = model.get_layer("preprocess").spec
    weights = dict(source.weights)

    rows = dict(zip(source.spec.feature_names, weights["conv1/kernel"], strict=True))
    weights["conv1/kernel"] = np.stack([rows.get(name, 0 * weights["conv1/bias"]) for name in spec.feature_names])

    keep_head = set(spec.class_names) <= set(source.spec.class_names)
    for name in ("fc3/kernel", "fc3/bias"):
        head = weights.pop(name)
        if keep_head:
            weights[name] = head[..., [source.spec.class_names.index(label) for label in spec.class_names]]

    for name, variable in named_variables(model):
        if name in weights:
            variable.assign(weights[name].reshape(variable.shape))
    return "its head is kept" if keep_head else "its classes differ, so the head is new"
