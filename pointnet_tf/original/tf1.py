"""Reading a checkpoint that the original wrote under TensorFlow 1."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from pointnet_tf.data.names import MODELNET40, NAMES_FILE, read_class_names
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import numbered_classes
from pointnet_tf.models.build import get_model

# The moving statistics repeat their scope, and end in one of two ways, depending on TensorFlow's version.
_RENAMES = (
    (r"(.+)/weights", r"\1/kernel"),
    (r"(.+)/biases", r"\1/bias"),
    (r"(.+/bn/(?:gamma|beta))", r"\1"),
    (r"(.+?/bn)/.*/(?:Squeeze|mean)/ExponentialMovingAverage", r"\1/moving_mean"),
    (r"(.+?/bn)/.*/(?:Squeeze_1|variance)/ExponentialMovingAverage", r"\1/moving_variance"),
)


def our_name(name: str) -> str | None:
    """What we call a variable of the original, or None for the optimiser's."""
    for pattern, replacement in _RENAMES:
        if match := re.fullmatch(pattern, name):
            return match.expand(replacement)
    return None


def named_variables(model: keras.Model, prefix: str = "") -> Iterator[tuple[str, keras.Variable]]:
    """The weights of one of our networks under `our_name`'s names, such as `transform_net1/tconv1/bn/gamma`."""
    for layer in model.layers:
        if isinstance(layer, keras.Model):
            yield from named_variables(layer, f"{prefix}{layer.name}/")
        else:
            for variable in (variable for variable in layer.weights if variable.name != "updates"):
                yield (
                    f"{prefix}{layer.name}/{'' if variable.name in ('kernel', 'bias') else 'bn/'}{variable.name}",
                    variable,
                )


def read_checkpoint(prefix: Path, **overrides: Any) -> keras.Model:
    """Reads `prefix.index` and its data into a model. `overrides` are arguments of `get_model`.

    The classes are those of a shape_names.txt beside it, or else ModelNet40's if there are 40, or else numbers.
    """
    try:
        import tensorflow as tf
    except ModuleNotFoundError as error:
        raise PointNetError(f"{prefix}: reading a TF1 checkpoint needs TensorFlow, which is not installed") from error

    try:
        reader = tf.train.load_checkpoint(str(prefix))
        names = {name: our_name(name) for name in reader.get_variable_to_shape_map()}
        weights = {ours: reader.get_tensor(name) for name, ours in names.items() if ours}
    except (tf.errors.OpError, RuntimeError, IndexError) as error:
        raise PointNetError(f"{prefix}: the checkpoint is damaged or incomplete ({error})") from error
    if "fc3/bias" not in weights:
        raise PointNetError(f"{prefix}: expected a checkpoint of the original's classifier, but it has no fc3/biases")

    count, names_file = len(weights["fc3/bias"]), prefix.with_name(NAMES_FILE)
    class_names = MODELNET40 if count == len(MODELNET40) else numbered_classes(count)
    if names_file.exists():
        class_names = read_class_names(names_file)
        if len(class_names) != count:
            raise PointNetError(f"{names_file}: expected the checkpoint's {count} classes, found {len(class_names)}")
    first, second = (f"transform_net{number}/tconv1/kernel" in weights for number in (1, 2))
    network = "pointnet_cls" if first or second else "pointnet_cls_basic"
    settings: dict[str, Any] = {
        "input_transform": first,
        "feature_transform": second,
        "normalize": "sphere",
        "format_axes": True,
    }
    model = get_model(class_names=class_names, model=network, **settings | overrides)
    try:
        for name, variable in named_variables(model):
            variable.assign(weights[name].reshape(variable.shape))
    except (KeyError, ValueError) as error:
        raise PointNetError(f"{prefix}: the weights are not those of the original's classifier ({error})") from error
    return model
