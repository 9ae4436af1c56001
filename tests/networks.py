"""The one list of models that the tests save, reload, predict with and export."""

import keras
import numpy as np
import small_network
import tensorflow as tf
from keras import layers, ops

from pointnet_tf import get_model, input_transform_net, tf_util

NAMES = ["a", "椅子", "c"]
CALIBRATION = {"temperature": 0.5, "known_threshold": -0.3, "usual_logits": [[0.7, -0.7, 0], [0, 0.7, -0.7]]}


def residual(points, num_outputs, bn_decay=None):
    net = tf_util.conv1d(points, 16, 1, "preprocess", bn=True, bn_decay=bn_decay, activation_fn=tf.nn.relu)
    inner = tf_util.conv1d(tf_util.conv1d(net, 24, 1, "up", activation_fn="gelu"), 16, 1, "down", activation_fn=None)
    net = ops.relu(net + tf_util.batch_norm_for_conv1d(inner, None, bn_decay))
    context = ops.expand_dims(tf_util.conv_max_pool(net, 16, "context", "leaky_relu"), 1)
    net = tf_util.conv_max_pool(ops.concatenate([net, net * ops.sigmoid(context)], axis=-1), 32, "wide")
    return layers.Dense(num_outputs)(tf_util.dropout(net, keep_prob=0.9))


def mean_pooling(points, num_outputs):
    net = layers.LayerNormalization()(tf_util.conv1d(points, 16, 1, "conv", bn=True))
    net = ops.cast(ops.stack([net[..., 0], net[..., 5]], axis=-1), "float32")
    pooled = layers.Concatenate()([ops.mean(net, axis=1), tf_util.conv_max_pool(net, 8, "wide", "gelu")])
    return tf_util.fully_connected(pooled, num_outputs, "fc", activation_fn=None)


def the_manuals_example():
    points = keras.Input((None, 3))
    net = ops.matmul(points, input_transform_net(K=3)(points))
    net = tf_util.conv2d(ops.expand_dims(net, -1), 64, [1, 3], "conv1", padding="VALID", bn=True)
    net = tf_util.conv_max_pool(ops.squeeze(net, 2), 1024, "conv2")
    return keras.Model(points, tf_util.fully_connected(net, 3, "fc1", activation_fn=None))


def plain_sequential():
    stack = [layers.Conv1D(16, 1), layers.BatchNormalization(scale=False), layers.ReLU(), layers.Dense(24, tf.nn.relu)]
    return keras.Sequential([keras.Input((None, 3)), *stack, layers.GlobalMaxPooling1D(), layers.Dense(3)])


def plain_with_fixed_points():
    points, shared = keras.Input((24, 3)), layers.Dense(3, "tanh", use_bias=False)
    matrix = layers.Reshape((3, 3))(layers.Dense(9)(layers.GlobalAveragePooling1D()(shared(shared(points)))))
    net = layers.Dot(axes=(2, 1))([points, matrix])
    net = keras.Sequential([layers.Conv1D(8, 3, padding="same"), layers.PReLU(shared_axes=[1])])(net)
    tiled = ops.tile(ops.max(net, axis=1, keepdims=True), [1, 24, 1])
    net = layers.Multiply()([layers.Add()([net, tiled, ops.sum(net, axis=1)]), layers.Softmax()(net)])
    net = ops.reshape(ops.transpose(layers.LeakyReLU(0.1)(net)[:, ::2, 1:], (0, 2, 1)), (-1, 84))
    return keras.Model(points, layers.Dense(3)(net - 2 / (1 + net**2)))


def every_sliding_helper(points, num_outputs):
    net = ops.expand_dims(tf_util.conv1d(points, 4, 3, "line", 2, bn=True), -1)  # [B, N / 2, 4, 1]
    net = tf_util.conv2d_transpose(net, 3, [3, 2], "same", [2, 3], bn=True)
    net = tf_util.conv2d_transpose(
        tf_util.avg_pool2d(net, [3, 2], "avg", padding="SAME"), 4, [2, 3], "valid", 2, "VALID"
    )
    net = tf_util.conv3d(ops.expand_dims(tf_util.max_pool2d(net, [2, 2], "max2"), -1), 3, [2, 3, 2], "cube", [1, 2, 1])
    net = tf_util.avg_pool3d(tf_util.batch_norm_for_conv3d(net), [2, 2, 3], "avg3", padding="SAME")
    net = tf_util.max_pool3d(net, [2, 1, 2], "max3", [2, 1, 1])
    return tf_util.fully_connected(ops.max(net, axis=(1, 2, 3)), num_outputs, "fc", activation_fn=None)


def every_activation(points, num_outputs):
    net = layers.Dense(6)(points) * 3
    names = "elu selu gelu silu sigmoid tanh softplus softsign hard_sigmoid hard_silu mish relu6 softmax log_softmax"
    parts = [layers.Activation(name)(net) for name in names.split()]
    parts += [ops.gelu(net), ops.elu(net, 0.5), ops.leaky_relu(net, 0.05), ops.silu(net), ops.tanh(net)]
    parts += [
        layers.ReLU(2, 0.1)(net),
        layers.ELU(0.3)(net),
        keras.activations.relu(net),
        -ops.maximum(net, np.ones(6, "f")),
    ]
    return layers.Dense(num_outputs)(ops.mean(ops.concatenate(parts, axis=2), axis=1))


def with_an_extra_layer():
    base = ours(model=small_network.get_model)()
    return keras.Model(base.input, layers.Dense(3, name="fc4")(layers.ReLU()(base.output)))


def ours(**settings):
    return lambda: get_model(class_names=NAMES, num_point=40, **settings)


MODELS = {
    "paper": ours(normalize="sphere"),
    "unusual": ours(
        normalize="box",
        up_axis="z",
        channels="xyz,normal,intensity",
        activation="leaky_relu",
        model="pointnet_cls_basic",
    ),
    "invariant": ours(rotation_invariant=True, model=residual, channels="xyz,normal"),
    "local": ours(model="pointnet_local", anchors=16, normalize="center", channels="xyz,normal", average_headings=True),
    "local, invariant": ours(model="pointnet_local", anchors=16, rotation_invariant=True, **CALIBRATION),
    "residual": ours(model=residual, normalize="center", up_axis="x", typical_ranges={"xyz": (0, 4)}),
    "mean pooling": ours(model=mean_pooling),
    "sliding": ours(model=every_sliding_helper),
    "activations": ours(model=every_activation),
    "extra layer": with_an_extra_layer,
    "manual": the_manuals_example,
    "plain": plain_sequential,
    "fixed points": plain_with_fixed_points,
}
