"""The T-Nets, small PointNets that predict a matrix to multiply their input by, and the penalty on that matrix."""

from typing import Any

import keras
from keras import ops

from pointnet_tf import layers, replicas, tf_util
from pointnet_tf.geometry import Array
from pointnet_tf.layers import Activation, Decay, Shape

ORIGINAL_BATCH_SIZE = 32


def input_transform_net(
    K: int = 3, bn_decay: Decay = None, activation_fn: Activation = "relu", reg_weight: float = 0.0
) -> keras.Model:
    """Points [B, N, K] -> [B, K, K], the identity before training. Apply it as `points @ transform`."""
    return _transform_net("transform_net1", "transform_XYZ", K, bn_decay, activation_fn, reg_weight, "float32")


def feature_transform_net(
    K: int = 64, bn_decay: Decay = None, activation_fn: Activation = "relu", reg_weight: float = 0.0
) -> keras.Model:
    """Features [B, N, K] -> [B, K, K], the identity before training. A `reg_weight` puts its penalty in `losses`."""
    return _transform_net("transform_net2", "transform_feat", K, bn_decay, activation_fn, reg_weight, None)


def _transform_net(
    name: str, last: str, K: int, bn_decay: Decay, activation_fn: Activation, reg_weight: float, input_dtype: str | None
) -> keras.Model:
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation_fn}
    inputs = keras.Input((None, K), dtype=input_dtype or keras.config.dtype_policy().compute_dtype)
    net = tf_util.conv1d(inputs, 64, 1, "tconv1", bn=True, dtype=input_dtype, **shared)  # [B, N, 64]
    net = tf_util.conv1d(net, 128, 1, "tconv2", bn=True, **shared)  # [B, N, 128]
    net = tf_util.conv_max_pool(net, 1024, "tconv3", **shared)  # [B, 1024]
    net = tf_util.fully_connected(net, 512, "tfc1", bn=True, **shared)  # [B, 512]
    net = tf_util.fully_connected(net, 256, "tfc2", bn=True, **shared)  # [B, 256]
    net = tf_util.fully_connected(net, K * K, last, use_xavier=False, stddev=0, activation_fn=None, dtype="float32")
    return keras.Model(inputs, AddIdentity(K, reg_weight, name="transform", dtype="float32")(net), name=name)


def orthogonality_penalty(transforms: Array) -> Array:
    """[B, K, K] -> [B]: how far each matrix is from a rotation, as half the squared Frobenius norm of TT' - I.

    The original sums this over a batch of 32. Here it is scaled by 32 and meant to be averaged, which is the same
    at that size and keeps its strength at any other, and on any number of replicas.
    """
    gram = ops.matmul(transforms, ops.swapaxes(transforms, -1, -2))
    error = gram - ops.eye(transforms.shape[-1], dtype=gram.dtype)
    return ORIGINAL_BATCH_SIZE / 2 * ops.sum(ops.square(error), axis=(-2, -1))


@layers.serializable
class AddIdentity(keras.Layer):
    """[B, K * K] -> [B, K, K]: the identity plus a learnt offset, with the weighted penalty as a loss."""

    def __init__(self, K: int, reg_weight: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.K, self.reg_weight = K, reg_weight

    def call(self, offsets: Array) -> Array:
        transforms = ops.reshape(offsets, (-1, self.K, self.K)) + ops.eye(self.K, dtype=offsets.dtype)
        if self.reg_weight:
            self.add_loss(self.reg_weight * ops.mean(replicas.never_empty(orthogonality_penalty(transforms))))
        return transforms

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.K, self.K)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "K": self.K, "reg_weight": self.reg_weight}


@layers.serializable
class ApplyTransform(keras.Layer):
    """Multiplies the first K channels of [B, N, C] by [B, K, K]. Colours and other channels pass by."""

    def call(self, points: Array, transforms: Array) -> Array:
        K = transforms.shape[-1]
        if points.shape[-1] == K:
            return ops.matmul(points, transforms)
        return ops.concatenate([ops.matmul(points[..., :K], transforms), points[..., K:]], axis=-1)
