"""What a set of clouds is like, and what a model expects of its input. Every stored model carries a `ModelSpec`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array, anchors, blocks, cells, invariance, scene_features, shape_features
from pointnet_tf.geometry.sampling import spread_first

# The networks for each task, with the default first: the original's, where it has one.
NETWORKS_FOR = {
    "classify": ("pointnet_cls", "pointnet_cls_basic", "pointnet_local"),
    "regress": ("pointnet_local", "pointnet_cls", "pointnet_cls_basic"),
    "parts": ("pointnet_part_seg", "pointnet_sem_seg", "pointnet_local"),
    "scenes": ("pointnet_sem_seg", "pointnet_part_seg", "pointnet_local"),
}
TASKS, POINT_TASKS = tuple(NETWORKS_FOR), ("parts", "scenes")
MODELS = tuple(dict.fromkeys(name for names in NETWORKS_FOR.values() for name in names))
UNLABELLED = -1  # the class number of a point that has no label
ACTIVATIONS = ("relu", "leaky_relu")
EPSILON = 1e-3  # of batch norm
MAX_NUM_POINT = 1_000_000
_BRIGHTER = 1.5  # times the top of the training files' intensities

Ranges = Mapping[str, Sequence[float]]  # (low, high), by name


@dataclass(frozen=True, kw_only=True)
class CloudSpec:
    """How files become clouds. `prepare` decides it for a set, and a model inherits it from its shards.

    Attributes:
        channels: The columns of a cloud: `xyz`, then any of `rgb`, `intensity`, `normal` and, for scenes, `room`.
        columns: What the columns of the training files or shards were where they had no names, if not `channels`:
            those in another order, with `skip` for an unused one. Later sources without names are read the same way.
        normalize: How each cloud is centred and scaled; see `geometry.normalize`.
        up_axis: The axis that points up in the clouds, or `unknown`.
        format_axes: Whether a file whose format has an up axis of its own, as LAS has, is rotated to `up_axis`.
        unit: The metres in one unit of length, if the files stated it. A file that states another is converted.
        value_ranges: The stored colours and intensities that stand for 0 and 1; see `data.ranges`.
        typical_ranges: By channel, the values of a cloud that the network sees as 0 and 1. `train` measures them, so
            that a set in millimetres, or of dark scans, trains as well as any other. For scenes, xyz's is half a block.
        task: What is labelled: each cloud (`classify`, `regress`), or each point of objects (`parts`) or of `scenes`.
        codes: For labelled points, the number that the user's files have for each class.
        categories: For parts of several kinds of object, the classes of each kind. Its number follows the channels.
        label_field: The field that holds a point's label in the user's files, if they named one.
    """

    channels: tuple[str, ...] = ("xyz",)
    columns: tuple[str, ...] = ()
    normalize: str = "none"
    up_axis: str = "y"
    format_axes: bool = False
    unit: float | None = None
    value_ranges: Ranges = field(default_factory=dict)
    typical_ranges: Ranges = field(default_factory=dict)
    task: str = "classify"
    codes: tuple[int, ...] = ()
    categories: Mapping[str, Sequence[int]] = field(default_factory=dict)
    label_field: str | None = None

    @property
    def labels_points(self) -> bool:
        return self.task in POINT_TASKS

    @property
    def input_width(self) -> int:
        return geometry.width(self.channels) + bool(self.categories)

    def __post_init__(self) -> None:
        check_choice("task", self.task, TASKS)
        object.__setattr__(self, "codes", tuple(self.codes))
        object.__setattr__(self, "categories", {name: list(parts) for name, parts in self.categories.items()})
        check_choice("up_axis", self.up_axis, (*geometry.UP_AXES, geometry.UNKNOWN_AXIS))
        check_choice("normalize", self.normalize, geometry.NORMALIZATIONS)
        object.__setattr__(self, "channels", geometry.xyz_first(geometry.parse_channels(self.channels)))
        object.__setattr__(self, "columns", () if tuple(self.columns) == self.channels else tuple(self.columns))
        object.__setattr__(self, "value_ranges", _as_lists(self.value_ranges))
        object.__setattr__(self, "typical_ranges", _as_lists(self.typical_ranges))


@dataclass(frozen=True)
class ModelSpec(CloudSpec):
    """A model's classes, its network's settings, and what it does to its input.

    Attributes:
        class_names: One name for each logit, or for each value that is regressed, in order.
        model: One of `MODELS`, or `custom`, a user's network.
        input_transform: Whether `pointnet_cls` has its 3x3 T-Net.
        feature_transform: Whether `pointnet_cls` has its 64x64 T-Net.
        activation: `relu`, or `leaky_relu` with slope 0.2.
        keep_prob: The share of units that dropout keeps.
        reg_weight: The weight of the 64x64 transform's orthogonality penalty, as the original counts it at batch 32.
        input_reg_weight: The same for the 3x3 transform.
        num_point: How many points are taken from a file or shard. The network itself accepts any number.
        rotation_invariant: Whether the network is given `invariance.describe`'s features in place of coordinates.
        anchors: How many places of a shape `pointnet_local` describes to classify it.
        average_headings: Whether the logits are the mean over four headings, outside training.
        shard_up_axis: The up axis of shards that do not record one.
        stored_blocks: Whether a model of scenes learnt from shards of blocks, and so never sees beyond one.
        test_area: The area that was held out, if those were the original's shards of rooms.
        temperature: What the logits are divided by to give probabilities; see `tasks.calibration`.
        known_threshold: A shape is `known` if its `known_score` reaches this. None for a model that cannot tell.
        usual_logits: For that score, the direction of each class's mean logits.
        target_scales: The mean and the deviation of each value that is regressed, which the model's last layer applies.
    """

    class_names: tuple[str, ...]
    model: str = "pointnet_cls"
    input_transform: bool = True
    feature_transform: bool = True
    activation: str = "relu"
    keep_prob: float = 0.7
    reg_weight: float = 0.001
    input_reg_weight: float = 0.0
    num_point: int = 1024
    rotation_invariant: bool = False
    anchors: int = 128
    average_headings: bool = False
    shard_up_axis: str = "y"
    stored_blocks: bool = False
    test_area: int = 6
    temperature: float = 1.0
    known_threshold: float | None = None
    usual_logits: Sequence[Sequence[float]] = field(default_factory=list, repr=False)
    target_scales: Sequence[Sequence[float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("shard_up_axis", self.shard_up_axis, geometry.UP_AXES)
        check_count("num_point", self.num_point, MAX_NUM_POINT)
        if not self.class_names:
            raise PointNetError("a model needs at least one class; got none")
        if self.rotation_invariant and self.task == "scenes":
            raise PointNetError("--rotation_invariant is for objects; a scene stands upright")
        if self.average_headings and (self.rotation_invariant or self.labels_points):
            raise PointNetError("--average_headings is for a classifier that is not --rotation_invariant")
        if self.rotation_invariant:  # a box rotates with the cloud, and the features have one scale
            object.__setattr__(self, "normalize", "sphere")
        full = self.model != "pointnet_cls_basic"
        object.__setattr__(self, "input_transform", self.input_transform and full)
        object.__setattr__(self, "feature_transform", self.feature_transform and full)
        object.__setattr__(self, "class_names", tuple(self.class_names))
        if self.task == "regress" and not self.target_scales:
            object.__setattr__(self, "target_scales", [[0.0, 1.0] for _ in self.class_names])
        if self.labels_points and not self.codes:
            object.__setattr__(self, "codes", tuple(range(len(self.class_names))))

    def preprocess(self, clouds: Array, xp: Any = np) -> Array:
        """[..., N, C] clouds as users have them -> as the network sees them: normalised, with y up."""
        low, span = self._typical(clouds.shape[-1])
        if self.task == "scenes":  # from its corner, in steps that round alike in every runtime
            clouds = geometry.change_up_axis(clouds, self.up_axis, "y", self.channels, xp)
            corner = xp.min(clouds, axis=-2, keepdims=True) * (np.arange(len(low)) < 3).astype(np.float32)
            return (clouds - (corner + low)) * ((1 - self.foreign_intensity(clouds, xp)) / span)
        clouds = geometry.normalize(clouds, self.normalize, xp)
        if self.typical_ranges:
            clouds = (clouds - low) / span
        return geometry.change_up_axis(clouds, self.up_axis, "y", self.channels, xp)

    def foreign_intensity(self, scenes: Array, xp: Any = np) -> Array:
        """[..., N, C] -> [..., 1, C]: 1 for an intensity on another scale than in training, which is then left out."""
        if not (span := geometry.columns(self.channels).get("intensity")):
            return np.float32(0)
        limit = _BRIGHTER * self.typical_ranges.get("intensity", (0, 1))[1]
        above = xp.mean(xp.sign(scenes[..., span.start] - limit), axis=-1, keepdims=True)  # positive if most points are
        return xp.maximum(xp.sign(above), 0.0)[..., None] * np.eye(scenes.shape[-1], dtype=np.float32)[span.start]

    def as_input(self, clouds: Array, xp: Any = np) -> Array:
        """Clouds that `preprocess` has made -> clouds from which it makes them again."""
        low, span = self._typical(clouds.shape[-1])
        return geometry.change_up_axis(clouds, "y", self.up_axis, self.channels, xp) * span + low

    def _typical(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """[width], [width]: the low end and the length of each column's typical range."""
        low, high = np.zeros(width, np.float32), np.ones(width, np.float32)
        for name, span in geometry.columns(self.channels).items():
            low[span], high[span] = self.typical_ranges.get(name, (0, 1))
        return low, high - low

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        if unknown := stored.keys() - cls.__dataclass_fields__.keys():
            raise PointNetError(f"it has the setting {min(unknown)!r}, from a newer pointnet-tf; upgrade to read it")
        return cls(**stored)

    @property
    def is_local(self) -> bool:
        """Whether the network is given features of each point's neighbourhood."""
        return self.model == "pointnet_local"

    @property
    def has_anchors(self) -> bool:
        """Whether the network is given a row for each anchor, and not for each point."""
        return self.is_local and not self.labels_points

    @property
    def has_extents(self) -> bool:
        """Whether each anchor is also given the size of the cloud's box."""
        return self.has_anchors and self.task == "regress" and not self.rotation_invariant

    @property
    def sees_surroundings(self) -> bool:
        """Whether a scene's points are described before it is cut into blocks."""
        return self.is_local and self.task == "scenes" and not self.stored_blocks

    def surroundings(self, clouds: Array, xp: Any = np) -> Array:
        """The step between `preprocess` and `features`, which a whole scene takes before it is cut into blocks."""
        return scene_features.describe(clouds, self.channels, xp) if self.sees_surroundings else clouds

    def voxel_downsample(self, scene: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A preprocessed [N, C] scene -> the `surroundings` of each cell's mean point, and each point's cell."""
        numbers = blocks.cell_numbers(scene[:, :3])
        points = cells.mean(scene, numbers)
        if self.sees_surroundings:
            middle, cloud_ids = points[:, :3].mean(axis=0, keepdims=True), np.ones_like(points[:, :1])
            points = scene_features.describe_cells(points, self.channels, np, middle, cloud_ids)
        return points, numbers

    def spread(self, clouds: np.ndarray, count: int | None, rng: "np.random.Generator | None" = None) -> np.ndarray:
        """Reorders [B, N, C] clouds so that their first `count` points cover them; with `rng`, others each time."""
        if not count or count >= clouds.shape[1] or self.has_anchors:
            return clouds
        return spread_first(
            np.stack([cloud[rng.permutation(len(cloud))] for cloud in clouds]) if rng else clouds, count
        )

    def features(self, clouds: Array, xp: Any = np, count: int | None = None) -> Array:
        """[B, N, C] clouds or blocks -> the first layer's input, for all points or anchors, or for `count` of them."""
        if self.task == "scenes":
            if self.is_local and self.stored_blocks:
                clouds = scene_features.describe(clouds, self.channels, xp)
            return blocks.on_the_ground(clouds[:, :count], xp)
        if self.has_anchors:
            count = min(count, self.anchors) if count and count < clouds.shape[1] else self.anchors
            described = anchors.describe(clouds, self.channels, count, self.rotation_invariant, xp)
            return anchors.with_extents(described, clouds, xp) if self.has_extents else described
        points = clouds[..., :-1] if self.categories else clouds
        if self.rotation_invariant:
            points = invariance.describe(points, self.channels, xp, count, self.num_point)
        else:
            points = shape_features.upright(points, xp, count) if self.is_local else points[:, :count]
        if not self.categories:
            return points
        apart = xp.abs(clouds[:, :count, -1:] - np.arange(len(self.categories), dtype=np.float32))
        return xp.concatenate([points, xp.maximum(1 - apart, 0.0)], axis=-1)  # one-hot

    def in_every_heading(self, clouds: Array, xp: Any = np) -> Array:
        """The step before `features` outside training: with `average_headings`, [B, N, C] -> [4 * B, N, C]."""
        if not self.average_headings:
            return clouds
        rotations = geometry.rotation_about_y(np.arange(invariance.POSES) * np.pi / 2).round()
        return xp.concatenate([geometry.rotate(clouds, one, self.channels, xp) for one in rotations], axis=0)

    def in_every_pose(self, features: Array, xp: Any = np) -> Array:
        """The step after `features` outside training, for a rotation-invariant model."""
        return invariance.in_every_pose(features, self.channels, self.has_anchors, xp)

    @property
    def feature_names(self) -> list[str]:
        """A name for each column that the network gets, by which models with other channels share weights."""
        spans = geometry.columns(self.channels).items()
        names = [f"{channel} {column}" for channel, span in spans for column in range(span.stop - span.start)]
        if self.rotation_invariant or self.has_anchors:
            box = [f"box {i}" for i in range(anchors.BOX_WIDTH * self.has_anchors)]
            upright = (
                [] if self.rotation_invariant else names[:3] + [f"extent {i}" for i in range(6 * self.has_extents)]
            )
            return [*(f"along axes {i}" for i in range(invariance.WIDTH)), *names[3:], *box, *upright]
        if self.is_local and self.task == "scenes":
            return names + scene_features.names(self.channels)
        return names + [f"local {i}" for i in range(shape_features.WIDTH * self.is_local)]


def check_choice(name: str, value: object, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise PointNetError(f"{name} must be one of {', '.join(allowed)}; got {value!r}")


def check_count(name: str, value: int, most: int) -> None:
    if not 1 <= value <= most:
        raise PointNetError(f"{name} must be from 1 to the limit of {most:,}; got {value:,}")


def _as_lists(ranges: Ranges) -> dict[str, list[float]]:
    """As JSON holds them, so that a spec equals its stored copy."""
    return {name: [low, high] for name, (low, high) in ranges.items()}


def numbered_classes(count: int) -> tuple[str, ...]:
    """The names of classes that have none."""
    return tuple(map(str, range(count)))
