"""What a model is, apart from its weights. Every stored model carries one of these."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf import geometry, invariance
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array

MODELS = ("pointnet_cls", "pointnet_cls_basic")
NEGATIVE_SLOPES = {"relu": 0.0, "leaky_relu": 0.2}  # by activation
EPSILON = 1e-3  # of batch norm


@dataclass(frozen=True)
class ModelSpec:
    """A classifier's shape, and how it wants its input.

    Attributes:
        class_names: One name for each logit, in order.
        model: `pointnet_cls`, or `pointnet_cls_basic`, which has no T-Nets and one dropout.
        input_transform: Whether `pointnet_cls` has its 3x3 T-Net.
        feature_transform: Whether `pointnet_cls` has its 64x64 T-Net.
        activation: `relu`, or `leaky_relu` with slope 0.2.
        keep_prob: The share of units that dropout keeps.
        reg_weight: The weight of the 64x64 transform's orthogonality penalty, as the original counts it at batch 32.
        input_reg_weight: The same for the 3x3 transform.
        channels: The columns of a cloud: `xyz`, then any of `rgb`, `intensity` and `normal`.
        num_point: How many points are taken from a file or shard. The network itself accepts any number.
        up_axis: The axis that points up in the input. The model turns it to y.
        normalize: `sphere`, `box` or `none`: how the model centres and scales each cloud.
        rotation_invariant: Whether the network is given `invariance.describe`'s features in place of coordinates.
        columns: What the columns of the training files or shards were where they had no names, if not `channels`:
            those in another order, with `skip` for an unused one. Later sources without names are read the same way.
        shard_up_axis: The up axis of shards that do not record one.
    """

    class_names: tuple[str, ...]
    model: str = "pointnet_cls"
    input_transform: bool = True
    feature_transform: bool = True
    activation: str = "relu"
    keep_prob: float = 0.7
    reg_weight: float = 0.001
    input_reg_weight: float = 0.0
    channels: tuple[str, ...] = ("xyz",)
    num_point: int = 1024
    up_axis: str = "y"
    normalize: str = "none"
    rotation_invariant: bool = False
    columns: tuple[str, ...] = ()
    shard_up_axis: str = "y"

    def __post_init__(self) -> None:
        choices = {
            "model": MODELS,
            "activation": tuple(NEGATIVE_SLOPES),
            "up_axis": geometry.UP_AXES,
            "shard_up_axis": geometry.UP_AXES,
            "normalize": geometry.NORMALIZATIONS,
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise PointNetError(f"{name} must be one of {', '.join(allowed)}; got {getattr(self, name)!r}")
        if not self.class_names:
            raise PointNetError("a model needs at least one class; got none")
        if self.rotation_invariant:  # a box turns with the cloud, and the features have one scale
            object.__setattr__(self, "normalize", "sphere")
        full = self.model == "pointnet_cls"
        object.__setattr__(self, "input_transform", self.input_transform and full)
        object.__setattr__(self, "feature_transform", self.feature_transform and full)
        object.__setattr__(self, "class_names", tuple(self.class_names))
        object.__setattr__(self, "channels", geometry.xyz_first(geometry.parse_channels(self.channels)))
        object.__setattr__(self, "columns", () if tuple(self.columns) == self.channels else tuple(self.columns))

    def preprocess(self, clouds: Array, xp: Any = np) -> Array:
        """[..., N, C] clouds as users have them -> as the network sees them: normalised, with y up."""
        clouds = geometry.normalize(clouds, self.normalize, xp)
        return geometry.change_up_axis(clouds, self.up_axis, "y", self.channels, xp)

    def features(self, clouds: Array, xp: Any = np, count: int | None = None) -> Array:
        """Preprocessed [B, N, C] clouds -> the first layer's input, for all points or for the first `count`."""
        return invariance.describe(clouds, self.channels, xp, count) if self.rotation_invariant else clouds[:, :count]

    @property
    def feature_names(self) -> list[str]:
        """A name for each column of `features`, by which models with other channels share weights."""
        spans = geometry.columns(self.channels).items()
        names = [f"{channel} {column}" for channel, span in spans for column in range(span.stop - span.start)]
        return [*(f"invariant {i}" for i in range(invariance.WIDTH)), *names[3:]] if self.rotation_invariant else names


def numbered_classes(count: int) -> tuple[str, ...]:
    """The names of classes that have none."""
    return tuple(map(str, range(count)))
