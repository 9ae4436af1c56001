"""What surrounds any network in a model of ours: its input's preparation, and the model class."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from pointnet_tf.geometry import Array, invariance
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.graph.stored import Shape
from pointnet_tf.nn import replicas
from pointnet_tf.nn.backend import serializable


@serializable
class PointNet(keras.Model):
    """A functional model that compiles with XLA unless told not to. On a CPU, Keras's own default is not to."""

    def compile(self, *args: Any, jit_compile: bool | str = True, **kwargs: Any) -> None:
        # XLA cannot compile a step across replicas, and Keras 3.13 does not turn it off by itself.
        count = getattr(getattr(self, "distribute_strategy", None), "num_replicas_in_sync", 1)
        super().compile(*args, jit_compile=jit_compile if count == 1 else False, **kwargs)

    @property
    def losses(self) -> list[Array]:
        """Keras keeps one list for all the replicas in a process, so each would count the others' penalties too."""
        return replicas.own(super().losses)


@serializable
class Preprocess(keras.Layer):
    """Clouds -> the first layer's input. Its config is how a .keras file carries the `ModelSpec`.

    It normalises clouds and rotates them to y up. For a rotation-invariant model it then describes their points: in one
    pose for training, and otherwise in all four, along the batch axis. Any four headings come in the same way.
    """

    def __init__(self, spec: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = ModelSpec(**spec)

    def call(self, clouds: Array, training: bool | None = None) -> Array:
        return self.describe(self.spec.surroundings(self.spec.preprocess(clouds, ops), ops), None, training)

    def describe(self, clouds: Array, count: int | None, training: bool | None) -> Array:
        """The part after `spec.preprocess` and `spec.surroundings`, for the first `count` points."""
        features = self.spec.features(clouds if training else self.spec.in_every_heading(clouds, ops), ops, count)
        return self.spec.in_every_pose(features, ops) if self.spec.rotation_invariant and not training else features

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        rows = None if self.spec.has_anchors else input_shape[1]  # early epochs may have fewer anchors
        return (input_shape[0], rows, len(self.spec.feature_names) + len(self.spec.categories))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "spec": dataclasses.asdict(self.spec)}


@serializable
class MeanOverPoses(keras.Layer):
    """Averages the logits of the poses that `Preprocess` made."""

    def call(self, logits: Array, training: bool | None = None) -> Array:
        return logits if training else invariance.mean_over_poses(logits, ops)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@serializable
class OwnParts(keras.Layer):
    """Outside training, rules out the parts of other categories by adding `offsets` [categories, classes]."""

    def __init__(self, offsets: list[list[float]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.offsets = np.array(offsets, np.float32)

    def call(self, logits: Array, category: Array, training: bool | None = None) -> Array:
        return logits if training else logits + ops.matmul(category, self.offsets)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "offsets": self.offsets.tolist()}


def split_input(model: keras.Model, spec: ModelSpec) -> tuple[Callable[..., Array], keras.Model]:
    """A model as two parts for clouds that are already normalised, with y up: `describe`, and the network after it.

    Normalising again would undo an augmentation's scale and shift.
    """
    first = [layer for layer in model.layers if isinstance(layer, Preprocess) and layer.input is model.inputs[0]]
    if len(first) == len(model.inputs[0]._keras_history.operation._outbound_nodes) == 1:
        return first[0].describe, PointNet(first[0].output, model.outputs[0])
    return lambda clouds, count, training: spec.as_input(clouds, ops)[:, :count], model
