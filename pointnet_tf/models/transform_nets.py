"""The T-Nets: small PointNets that predict a matrix to multiply their input by."""

from collections.abc import Sequence
from typing import Any

import keras

from pointnet_tf import tf_util
from pointnet_tf.nn.batch_norm import Decay
from pointnet_tf.nn.layers import Activation
from pointnet_tf.nn.transforms import AddIdentity

Widths = tuple[Sequence[int], Sequence[int]]  # of the layers before the max, and of those after it
_CLASSIFIER = ((64, 128, 1024), (512, 256))


def input_transform_net(
    K: int = 3,
    bn_decay: Decay = None,
    activation_fn: Activation = "relu",
    reg_weight: float = 0.0,
    widths: Widths = _CLASSIFIER,
) -> keras.Model:
    """Points [B, N, K] -> [B, K, K], the identity before training. Apply it as `points @ transform`."""
    return _transform_net(K, widths, reg_weight, on_points=True, bn_decay=bn_decay, activation_fn=activation_fn)


def feature_transform_net(
    K: int = 64,
    bn_decay: Decay = None,
    activation_fn: Activation = "relu",
    reg_weight: float = 0.0,
    widths: Widths = _CLASSIFIER,
) -> keras.Model:
    """Features [B, N, K] -> [B, K, K], the identity before training. A `reg_weight` puts its penalty in `losses`."""
    return _transform_net(K, widths, reg_weight, on_points=False, bn_decay=bn_decay, activation_fn=activation_fn)


def _transform_net(K: int, widths: Widths, reg_weight: float, on_points: bool, **shared: Any) -> keras.Model:
    name, last = ("transform_net1", "transform_XYZ") if on_points else ("transform_net2", "transform_feat")
    net = inputs = keras.Input((None, K), dtype="float32" if on_points else keras.config.dtype_policy().compute_dtype)
    for number, units in enumerate(widths[0][:-1], 1):
        if on_points and number == 1:
            net = tf_util.input_conv(net, units, "tconv1", **shared)  # [B, N, units]
        else:
            net = tf_util.conv1d(net, units, 1, f"tconv{number}", bn=True, **shared)
    net = tf_util.conv_max_pool(net, widths[0][-1], f"tconv{len(widths[0])}", **shared)  # [B, 1024]
    for number, units in enumerate(widths[1], 1):
        net = tf_util.fully_connected(net, units, f"tfc{number}", bn=True, **shared)  # [B, units]
    net = tf_util.fully_connected(net, K * K, last, use_xavier=False, stddev=0, activation_fn=None, dtype="float32")
    return keras.Model(inputs, AddIdentity(K, reg_weight, name="transform", dtype="float32")(net), name=name)
