"""The trained network with batch norm folded away: what `evaluate`, `predict` and every export run.

It is written against a namespace `xp` with NumPy's functions, so it needs neither Keras nor TensorFlow.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pointnet_tf.geometry import Array
from pointnet_tf.spec import EPSILON, NEGATIVE_SLOPES, ModelSpec
from pointnet_tf.weights import BATCH_NORM_VARIABLES

Folded = Mapping[str, tuple[Array, Array]]  # scope -> kernel [inputs, outputs], bias [outputs]


def fold(weights: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Merges each batch norm into its layer, and the identity into the T-Nets' last biases."""
    folded = {}
    for scope in (name.removesuffix("/kernel") for name in weights if name.endswith("/kernel")):
        kernel, bias = weights[f"{scope}/kernel"], weights[f"{scope}/bias"]
        if "/transform_" in scope:
            bias = bias + np.eye(round(len(bias) ** 0.5), dtype=bias.dtype).ravel()
        elif scope != "fc3":
            gamma, beta, mean, variance = (weights[f"{scope}/bn/{name}"] for name in BATCH_NORM_VARIABLES)
            scale = gamma / np.sqrt(variance + EPSILON)
            kernel, bias = kernel * scale, (bias - mean) * scale + beta
        folded[scope] = kernel, bias
    return folded


def forward(
    spec: ModelSpec, folded: Folded, clouds: Array, xp: Any = np, max_product: Callable[..., Array] | None = None
) -> dict[str, Array]:
    """[B, N, C] clouds, as users have them -> `logits`, `global_feature`, and the matrix of each T-Net there is."""
    slope = NEGATIVE_SLOPES[spec.activation]

    def activate(net: Array) -> Array:
        return xp.maximum(net, slope * net if slope else 0.0)

    def dense(net: Array, scope: str, transform: Array = None) -> Array:
        kernel, bias = folded[scope]
        if transform is not None:  # (xT)W = x(TW), and W is smaller than x
            kernel = xp.matmul(transform, kernel)
        return activate(xp.matmul(net, kernel) + bias)

    def pool(net: Array, scope: str) -> Array:
        kernel, bias = folded[scope]
        return activate((max_product(net, kernel) if max_product else xp.max(xp.matmul(net, kernel), axis=-2)) + bias)

    def head(net: Array, *scopes: str) -> Array:
        kernel, bias = folded[scopes[2]]
        return xp.matmul(dense(dense(net, scopes[0]), scopes[1]), kernel) + bias

    def transform_net(net: Array, name: str, last: str) -> Array:
        K = net.shape[-1]
        net = pool(dense(dense(net, f"{name}/tconv1"), f"{name}/tconv2"), f"{name}/tconv3")
        return xp.reshape(head(net, f"{name}/tfc1", f"{name}/tfc2", f"{name}/{last}"), (-1, K, K))

    outputs = {}
    net = spec.preprocess(clouds, xp)
    if spec.input_transform:
        outputs["input_transform"] = transform_net(net[..., :3], "transform_net1", "transform_XYZ")
        xyz = xp.matmul(net[..., :3], outputs["input_transform"])
        net = xyz if net.shape[-1] == 3 else xp.concatenate([xyz, net[..., 3:]], axis=-1)
    net = dense(dense(net, "conv1"), "conv2")
    if spec.feature_transform:
        outputs["feature_transform"] = transform_net(net, "transform_net2", "transform_feat")
    net = dense(dense(net, "conv3", outputs.get("feature_transform")), "conv4")
    outputs["global_feature"] = pool(net, "conv5")
    outputs["logits"] = head(outputs["global_feature"], "fc1", "fc2", "fc3")
    return outputs
