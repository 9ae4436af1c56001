"""The T-Nets: small PointNets that predict a matrix to multiply their input by."""

from typing import Any

import keras

from pointnet_tf import tf_util
from pointnet_tf.nn.batch_norm import Decay
from pointnet_tf.nn.layers import Activation
from pointnet_tf.nn.transforms import AddIdentity


def input_transform_net(
    K: int = 3, bn_decay: Decay = None, activation_fn: Activation = "relu", reg_weight: float = 0.0
) -> keras.Model:
    """Points [B, N, K] -> [B, K, K], the identity before training. Apply it as `points @ transform`."""
    return _transform_net("transform_net1", "transform_XYZ", K, bn_decay, activation_fn, reg_weight, on_points=True)


def feature_transform_net(
    K: int = 64, bn_decay: Decay = None, activation_fn: Activation = "relu", reg_weight: float = 0.0
) -> keras.Model:
    """Features [B, N, K] -> [B, K, K], the identity before training. A `reg_weight` puts its penalty in `losses`."""
    return _transform_net("transform_net2", "transform_feat", K, bn_decay, activation_fn, reg_weight, on_points=False)


def _transform_net(
    name: str, last: str, K: int, bn_decay: Decay, activation_fn: Activation, reg_weight: float, on_points: bool
) -> keras.Model:
    shared: dict[str, Any] = {"bn_decay": bn_decay, "activation_fn": activation_fn}
    inputs = keras.Input((None, K), dtype="float32" if on_points else keras.config.dtype_policy().compute_dtype)
    if on_points:
        net = tf_util.input_conv(inputs, 64, "tconv1", **shared)  # [B, N, 64]
    else:
        net = tf_util.conv1d(inputs, 64, 1, "tconv1", bn=True, **shared)
    net = tf_util.conv1d(net, 128, 1, "tconv2", bn=True, **shared)  # [B, N, 128]
    net = tf_util.conv_max_pool(net, 1024, "tconv3", **shared)  # [B, 1024]
    net = tf_util.fully_connected(net, 512, "tfc1", bn=True, **shared)  # [B, 512]
    net = tf_util.fully_connected(net, 256, "tfc2", bn=True, **shared)  # [B, 256]
    net = tf_util.fully_connected(net, K * K, last, use_xavier=False, stddev=0, activation_fn=None, dtype="float32")
    return keras.Model(inputs, AddIdentity(K, reg_weight, name="transform", dtype="float32")(net), name=name)
