"""The classifier of the paper's Figure 2."""

import dataclasses
from typing import Any

import keras
from keras import ops

from pointnet_tf import geometry, layers, replicas, tf_util
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array, invariance
from pointnet_tf.geometry.spec import ModelSpec, numbered_classes
from pointnet_tf.layers import Decay, Shape
from pointnet_tf.transform_nets import ApplyTransform, feature_transform_net, input_transform_net


def get_model(num_classes: int | None = None, *, bn_decay: Decay = None, **settings: Any) -> keras.Model:
    """Clouds [B, N, C] -> logits [B, num_classes], for any B and N, with the T-Nets' penalty in `model.losses`.

    Args:
        num_classes: 40, unless `class_names` says otherwise.
        bn_decay: See `tf_util`.
        **settings: Any field of `ModelSpec`. Without them this is the paper's network, which expects y up and
            clouds that are already in the unit sphere.
    """
    settings.setdefault("class_names", numbered_classes(40 if num_classes is None else num_classes))
    spec = ModelSpec(**settings)
    if num_classes not in (None, len(spec.class_names)):
        raise PointNetError(f"num_classes is {num_classes}, but class_names has {len(spec.class_names)} names")
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": spec.activation}

    points = keras.Input((None, geometry.width(spec.channels)), name="points")
    net = Preprocess(dataclasses.asdict(spec), name="preprocess", dtype="float32")(points)  # [B, N, C]
    if spec.input_transform:
        transform = input_transform_net(3, reg_weight=spec.input_reg_weight, **shared)(net[..., :3])  # [B, 3, 3]
        net = ApplyTransform(name="transformed_points", dtype="float32")(net, transform)
    net = tf_util.conv1d(net, 64, 1, "conv1", bn=True, dtype="float32", **shared)  # [B, N, 64]
    net = tf_util.conv1d(net, 64, 1, "conv2", bn=True, **shared)
    transform = None
    if spec.feature_transform:
        transform = feature_transform_net(64, reg_weight=spec.reg_weight, **shared)(net)  # [B, 64, 64]
    net = tf_util.transformed_conv(net, transform, 64, "conv3", **shared)
    net = tf_util.conv1d(net, 128, 1, "conv4", bn=True, **shared)  # [B, N, 128]
    net = tf_util.conv_max_pool(net, 1024, "conv5", **shared)  # [B, 1024], the global feature
    net = tf_util.fully_connected(net, 512, "fc1", bn=True, **shared)  # [B, 512]
    if spec.model == "pointnet_cls":
        net = tf_util.dropout(net, scope="dp1", keep_prob=spec.keep_prob)
    net = tf_util.fully_connected(net, 256, "fc2", bn=True, **shared)  # [B, 256]
    net = tf_util.dropout(net, scope="dp2", keep_prob=spec.keep_prob)
    logits = tf_util.fully_connected(net, len(spec.class_names), "fc3", activation_fn=None, dtype="float32")
    if spec.rotation_invariant:
        logits = MeanOverPoses(name="mean_over_poses", dtype="float32")(logits)
    return PointNet(points, logits, name=spec.model)


@layers.serializable
class PointNet(keras.Model):
    """A functional model that compiles with XLA unless told not to. On a CPU, Keras's own default is not to."""

    def compile(self, *args: Any, jit_compile: bool | str = True, **kwargs: Any) -> None:
        super().compile(*args, jit_compile=jit_compile, **kwargs)

    @property
    def losses(self) -> list[Array]:
        """Keras keeps one list for all the replicas in a process, so each would count the others' penalties too."""
        return replicas.own(super().losses)


@layers.serializable
class Preprocess(keras.Layer):
    """Clouds -> the first layer's input. Its config is how a .keras file carries the `ModelSpec`.

    It normalises clouds and turns them to y up. For a rotation-invariant model it then describes their points: in one
    pose for training, and otherwise in all four, along the batch axis.
    """

    def __init__(self, spec: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.spec = ModelSpec(**spec)

    def call(self, clouds: Array, training: bool | None = None) -> Array:
        features = self.spec.features(self.spec.preprocess(clouds, ops), ops)
        if self.spec.rotation_invariant and not training:
            return invariance.in_every_pose(features, self.spec.channels, ops)
        return features

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], len(self.spec.feature_names))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "spec": dataclasses.asdict(self.spec)}


@layers.serializable
class MeanOverPoses(keras.Layer):
    """Averages the logits of the poses that `Preprocess` made."""

    def call(self, logits: Array, training: bool | None = None) -> Array:
        return logits if training else invariance.mean_over_poses(logits, ops)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
