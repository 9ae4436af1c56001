"""PointNet from stock Keras layers: the tests' oracle and the benchmark's baseline."""

import keras
from keras import ops

from pointnet_tf.geometry import Array
from pointnet_tf.nn.transforms import AddIdentity


def block(net: Array, units: int, name: str, activation: str = "relu", momentum: float = 0.9) -> Array:
    """Dense, batch norm, activation. On a CPU, Dense is quicker than Conv1D for a kernel of one."""
    net = keras.layers.Dense(units, name=name)(net)
    net = keras.layers.BatchNormalization(momentum=momentum, epsilon=1e-3, name=f"{name}_bn")(net)
    return keras.layers.Activation(activation)(net)


def _transform_net(
    inputs: Array,
    K: int,
    name: str,
    last: str,
    reg_weight: float,
    convs: tuple = (64, 128, 1024),
    fcs: tuple = (512, 256),
) -> Array:
    net = inputs
    for number, units in enumerate(convs, 1):
        net = block(net, units, f"{name}.tconv{number}")
    net = keras.layers.GlobalMaxPooling1D()(net)
    net = block(block(net, fcs[0], f"{name}.tfc1"), fcs[1], f"{name}.tfc2")
    net = keras.layers.Dense(K * K, kernel_initializer="zeros", name=f"{name}.{last}")(net)
    return ops.matmul(inputs, AddIdentity(K, reg_weight)(net))


def stock_pointnet(keep_prob: float = 0.7) -> keras.Model:
    """[B, N, 3] -> logits [B, 40]."""
    points = keras.Input((None, 3), name="points")
    net = _transform_net(points, 3, "transform_net1", "transform_XYZ", 0.0)
    net = block(block(net, 64, "conv1"), 64, "conv2")
    net = _transform_net(net, 64, "transform_net2", "transform_feat", 0.001)
    net = block(block(block(net, 64, "conv3"), 128, "conv4"), 1024, "conv5")
    net = keras.layers.GlobalMaxPooling1D()(net)
    net = keras.layers.Dropout(1 - keep_prob)(block(net, 512, "fc1"))
    net = keras.layers.Dropout(1 - keep_prob)(block(net, 256, "fc2"))
    return keras.Model(points, keras.layers.Dense(40, name="fc3")(net))


def _tiled(values: Array, count: int) -> Array:
    return keras.layers.RepeatVector(count)(values)


def stock_part_seg(count: int, parts: int = 50, categories: int = 16, keep_prob: float = 0.8) -> keras.Model:
    """[B, count, 4], with the category's number last -> logits [B, count, parts]."""
    points = keras.Input((count, 4), name="points")
    outs = [_transform_net(points[..., :3], 3, "transform_net1", "transform_XYZ", 0.0, fcs=(128, 128))]
    for number, units in enumerate((64, 128, 128, 512, 2048), 1):
        net = outs[-1]
        if number == 4:
            net = _transform_net(net, 128, "transform_net2", "transform_feat", 0.001, convs=(256, 1024))
        outs.append(block(net, units, f"conv{number}"))
    category = ops.one_hot(ops.cast(points[:, 0, 3], "int32"), categories)
    whole = ops.concatenate([keras.layers.GlobalMaxPooling1D()(outs[-1]), category], axis=-1)
    net = ops.concatenate([*outs[1:], _tiled(whole, count)], axis=-1)
    for name in ("seg_conv1", "seg_conv2"):
        net = keras.layers.Dropout(1 - keep_prob)(block(net, 256, name))
    return keras.Model(points, keras.layers.Dense(parts, name="seg_conv4")(block(net, 128, "seg_conv3")))


def stock_sem_seg(count: int, classes: int = 13, keep_prob: float = 0.7) -> keras.Model:
    """[B, count, 9] -> logits [B, count, classes]."""
    net = points = keras.Input((count, 9), name="points")
    for number, units in enumerate((64, 64, 64, 128, 1024), 1):
        net = block(net, units, f"conv{number}")
    whole = block(block(keras.layers.GlobalMaxPooling1D()(net), 256, "fc1"), 128, "fc2")
    net = block(block(ops.concatenate([net, _tiled(whole, count)], axis=-1), 512, "conv6"), 256, "conv7")
    return keras.Model(points, keras.layers.Dense(classes, name="conv8")(keras.layers.Dropout(1 - keep_prob)(net)))
