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


def _transform_net(inputs: Array, K: int, name: str, last: str, reg_weight: float) -> Array:
    net = inputs
    for units, layer in ((64, "tconv1"), (128, "tconv2"), (1024, "tconv3")):
        net = block(net, units, f"{name}.{layer}")
    net = keras.layers.GlobalMaxPooling1D()(net)
    net = block(block(net, 512, f"{name}.tfc1"), 256, f"{name}.tfc2")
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
