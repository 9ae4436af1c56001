"""The trained network with batch norm folded away: what `evaluate`, `predict` and every export run.

It is written against a namespace `xp` with NumPy's functions, so it needs neither Keras nor TensorFlow.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from pointnet_tf.geometry import Array, invariance
from pointnet_tf.geometry.spec import EPSILON, NEGATIVE_SLOPES, ModelSpec
from pointnet_tf.weights import BATCH_NORM_VARIABLES, StoredModel

Folded = Mapping[str, tuple[Array, Array]]  # scope -> kernel [inputs, outputs], bias [outputs]
Transforms = Mapping[str, Array]  # the matrices known so far, [B, K, K] each
# From the points to the input of a wide layer, and that layer's scope.
Stage = Callable[["Network", Array, Transforms], tuple[Array, str]]


def fold(weights: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Merges each batch norm into its layer, and the identity into the T-Nets' last biases."""
    folded = {}
    for scope in (name.removesuffix("/kernel") for name in weights if name.endswith("/kernel")):
        kernel, bias = weights[f"{scope}/kernel"], weights[f"{scope}/bias"]
        if "/transform_" in scope:
            bias = bias + np.eye(round(len(bias) ** 0.5), dtype=bias.dtype).ravel()
        if not _is_linear(scope):
            gamma, beta, mean, variance = (weights[f"{scope}/bn/{name}"] for name in BATCH_NORM_VARIABLES)
            scale = gamma / np.sqrt(variance + EPSILON)
            kernel, bias = kernel * scale, (bias - mean) * scale + beta
        folded[scope] = kernel, bias
    return folded


class Network:
    """The forward pass. A runtime overrides `pool` to divide the work in its own way, and `wide` to quantise."""

    def __init__(self, spec: ModelSpec, folded: Folded, xp: Any = np) -> None:
        self.spec, self.folded, self.xp = spec, folded, xp

    @classmethod
    def of(cls, model: StoredModel) -> Self:
        return cls(model.spec, fold(model.weights))

    def __call__(self, clouds: Array, count: int | None = None) -> dict[str, Array]:
        """[B, N, C] clouds, as users have them -> `logits`, `global_feature`, and the matrix of each T-Net there is.

        `count` keeps only the first so many points. A rotation-invariant model has a matrix for each pose.
        """
        return self.classify(self.describe(clouds, count))

    def describe(self, clouds: Array, count: int | None = None) -> Array:
        """The part that depends on all of a cloud's points, and on how often each is there."""
        return self.spec.features(self.spec.preprocess(clouds, self.xp), self.xp, count)

    def classify(self, points: Array) -> dict[str, Array]:
        """The rest, which depends on the critical points alone."""
        spec, xp = self.spec, self.xp
        if spec.rotation_invariant:
            points = invariance.in_every_pose(points, spec.channels, xp)

        transforms: dict[str, Array] = {}
        if spec.input_transform:
            pooled = self._global_feature(Network._input_stage, points, transforms)
            offsets = self._chain(pooled, "transform_net1/", "tfc1", "tfc2", "transform_XYZ")
            transforms["input_transform"] = xp.reshape(offsets, (-1, 3, 3))
        if spec.feature_transform:
            pooled = self._global_feature(Network._feature_stage, points, transforms)
            offsets = self._chain(pooled, "transform_net2/", "tfc1", "tfc2", "transform_feat")
            transforms["feature_transform"] = xp.reshape(offsets, (-1, 64, 64))
        pooled = self._global_feature(Network._main_stage, points, transforms)
        outputs = {"logits": self._chain(pooled, "", "fc1", "fc2", "fc3"), "global_feature": pooled}
        if spec.rotation_invariant:
            outputs = {name: invariance.mean_over_poses(values, xp) for name, values in outputs.items()}
        return {**outputs, **transforms}

    def pool(self, stage: Stage, points: Array, transforms: Transforms) -> Array:
        """The max over the points of a stage, [B, 1024]. Any division by clouds or by points gives the same."""
        return self.wide(*stage(self, points, transforms))

    def wide(self, net: Array, scope: str) -> Array:
        """[B, N, 128] -> [B, 1024]: a wide layer and its max, short of the activation, which can come after."""
        kernel, bias = self.folded[scope]
        return self.xp.max(self.xp.matmul(net, kernel), axis=-2) + bias

    def layer(self, net: Array, scope: str, transform: Array = None) -> Array:
        kernel, bias = self.folded[scope]
        if transform is not None:  # (xT)W = x(TW), and W is smaller than x
            kernel = self.xp.matmul(transform, kernel)
        net = self.xp.matmul(net, kernel) + bias
        return net if _is_linear(scope) else self.activate(net)

    def activate(self, net: Array) -> Array:
        slope = NEGATIVE_SLOPES[self.spec.activation]
        return self.xp.maximum(net, slope * net if slope else 0.0)

    def _global_feature(self, stage: Stage, points: Array, transforms: Transforms) -> Array:
        return self.activate(self.pool(stage, points, dict(transforms)))

    def _input_stage(self, points: Array, transforms: Transforms) -> tuple[Array, str]:
        return self._chain(points[..., :3], "transform_net1/", "tconv1", "tconv2"), "transform_net1/tconv3"

    def _feature_stage(self, points: Array, transforms: Transforms) -> tuple[Array, str]:
        net = self._point_features(points, transforms)
        return self._chain(net, "transform_net2/", "tconv1", "tconv2"), "transform_net2/tconv3"

    def _main_stage(self, points: Array, transforms: Transforms) -> tuple[Array, str]:
        net = self.layer(self._point_features(points, transforms), "conv3", transforms.get("feature_transform"))
        return self.layer(net, "conv4"), "conv5"

    def _point_features(self, points: Array, transforms: Transforms) -> Array:
        """Two stages start with this, so that none needs more than the points. Where it is done twice, it costs 1%."""
        if "input_transform" in transforms:
            xyz = self.xp.matmul(points[..., :3], transforms["input_transform"])
            points = xyz if points.shape[-1] == 3 else self.xp.concatenate([xyz, points[..., 3:]], axis=-1)
        return self._chain(points, "", "conv1", "conv2")

    def _chain(self, net: Array, prefix: str, *scopes: str) -> Array:
        for scope in scopes:
            net = self.layer(net, prefix + scope)
        return net


def _is_linear(scope: str) -> bool:
    return scope == "fc3" or "/transform_" in scope
