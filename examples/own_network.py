"""Defines a new network, trains it on arrays and exports it: python examples/own_network.py"""

import numpy as np
from keras import ops

import pointnet_tf as pn
from pointnet_tf import tf_util


def get_model(points, num_outputs, bn_decay=None):
    """A residual block, pooled by both max and mean."""
    net = tf_util.input_conv(points, 32, "conv1", bn_decay=bn_decay)  # [B, N, 32]
    net += tf_util.conv1d(net, 32, 1, "conv2", bn=True, bn_decay=bn_decay)
    largest = tf_util.conv_max_pool(net, 128, "conv3", bn_decay=bn_decay)  # [B, 128]
    net = ops.concatenate([largest, ops.mean(net, axis=1)], axis=-1)  # [B, 160]
    return tf_util.fully_connected(net, num_outputs, "fc", activation_fn=None)


def shapes(count, rng):
    """Balls, cubes and cylinders of any size, with any number of points, y up."""
    clouds, labels = [], rng.choice(["ball", "cube", "cylinder"], count)
    for label in labels:
        xyz = rng.normal(size=(rng.integers(200, 400), 3))
        sizes = {"ball": xyz, "cube": abs(xyz).max(axis=1, keepdims=True), "cylinder": xyz[:, [0, 2]]}
        clouds.append(xyz / np.linalg.norm(sizes[label], axis=1, keepdims=True) * rng.uniform(1, 100))
    return clouds, labels


rng = np.random.default_rng(0)
data = {"train": shapes(150, rng), "test": shapes(30, rng)}
model = pn.train(data, "own_network", model=get_model, recipe="fast", max_epoch=20, num_point=128, up_axis="y")
print("test accuracy:", pn.evaluate(model, data["test"])["accuracy"])
print("a test shape:", model.predict(data["test"][0][0]))
print(pn.export(model, "own_network.onnx", overwrite=True))
