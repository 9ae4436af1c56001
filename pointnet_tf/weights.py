"""A model as plain arrays under the original's scope names, which is how every command passes one around."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pointnet_tf.geometry.spec import ModelSpec

if TYPE_CHECKING:
    import keras

# The order in which Keras stores a layer's own variables. Stored models depend on it.
DENSE_VARIABLES = ("kernel", "bias")
BATCH_NORM_VARIABLES = ("gamma", "beta", "moving_mean", "moving_variance")


@dataclass(frozen=True)
class StoredModel:
    """A spec and its weights.

    Attributes:
        weights: Such as `transform_net1/tconv1/kernel` and `conv5/bn/gamma`. Every kernel is [inputs, outputs].
        original: Whether this came from a checkpoint of the original, which records no classes or normalisation.
    """

    spec: ModelSpec
    weights: dict[str, np.ndarray]
    original: bool = False

    @classmethod
    def from_keras(cls, model: "keras.Model") -> "StoredModel":
        weights = {name: as_matrix(variable.numpy()) for name, variable in named_variables(model)}
        return cls(model.get_layer("preprocess").spec, weights)

    def to_keras(self, **overrides: Any) -> "keras.Model":
        """Builds the model. `overrides` are arguments of `get_model` that leave the weights' shapes as they are."""
        from pointnet_tf.models import get_model

        model = get_model(**{**vars(self.spec), **overrides})
        for name, variable in named_variables(model):
            variable.assign(self.weights[name].reshape(variable.shape))
        return model


def as_matrix(values: np.ndarray) -> np.ndarray:
    """Drops a kernel's window axes, and leaves a vector as it is."""
    return values.reshape(-1, values.shape[-1]) if values.ndim > 2 else values


def named_variables(model: "keras.Model", prefix: str = "") -> Iterator[tuple[str, "keras.Variable"]]:
    """The variables that decide a model's answers. Counters and random state are not among them."""
    for layer in model.layers:
        scope = f"{prefix}{layer.name}/"
        if hasattr(layer, "layers"):
            yield from named_variables(layer, scope)
        elif hasattr(layer, "kernel"):
            yield from ((scope + name, getattr(layer, name)) for name in DENSE_VARIABLES)
            if layer.bn:
                yield from ((f"{scope}bn/{name}", getattr(layer.bn, name)) for name in BATCH_NORM_VARIABLES)
