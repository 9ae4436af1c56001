"""Everything that decides what a run learns."""

import dataclasses
import math
import typing
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.augment import ROTATIONS, Augmentation
from pointnet_tf.data.held_out import MOST_SPARED
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import ACTIVATIONS, MAX_NUM_POINT, MODELS, check_choice
from pointnet_tf.tasks.classify import Objective

_WIDEST_MARGIN = 6  # in logits; with more, a class of a shape or two would take the others'


def _setting(default: Any, text: str, *, choices: Sequence[str] = (), low: float = 0, high: float = math.inf) -> Any:
    return dataclasses.field(default=default, metadata={"help": text, "choices": choices, "range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """Each field is a flag of `train`. The defaults are the original's; None stands for what the data suggests."""

    model: str = _setting(
        "pointnet_cls",
        f"{', '.join(MODELS)}; a .py file that defines get_model(points, num_outputs); or a .keras file, for its "
        "layers without their weights. Unless given: the original's for the task; pointnet_local to regress.",
    )
    num_point: int = _setting(1024, "Points a shape: the first this many in the shards.", low=1, high=MAX_NUM_POINT)
    max_epoch: int = _setting(250, "Epochs in all. A higher number continues a finished run.", low=1)
    batch_size: int = _setting(32, "Shapes a step, at least 2.", low=1)
    learning_rate: float = _setting(0.001, "The rate at the start, or at the top of a cosine.")
    momentum: float = _setting(0.9, "Of --optimizer momentum.", high=1)
    optimizer: str = _setting("adam", "The optimiser.", choices=("adam", "momentum", "adamw"))
    decay_step: int | None = _setting(
        None,
        "Shapes seen between steps of the rate and of batch norm's decay. "
        "Unless given: 200000 for ModelNet40's 9,840 shapes, and in proportion for other sets.",
        low=1,
    )
    decay_rate: float = _setting(0.7, "What each step multiplies the rate by.", high=1)

    schedule: str = _setting("step", "The original's steps, or a warm-up and a cosine.", choices=("step", "cosine"))
    weight_decay: float = _setting(0.05, "Of --optimizer adamw, on the kernels.")
    transform_rate: float = _setting(1.0, "The T-Nets' last layers learn at this share of the rate.", high=1)
    label_smoothing: float = _setting(0.0, "The share of each training label spread over all classes.", high=1)
    balance: float = _setting(
        0.0, "Weigh each class by its frequency to the power of minus this. 1 makes all equal.", high=1
    )
    rare_margin: float = _setting(
        0.0,
        "In training, a rare class's logit must win by this times log(enough / its shapes). Enough is half the median "
        "class, or a quarter of the mean one if that is more.",
    )
    iou_weight: float = _setting(0.0, "For labelled points: add this times one minus a smooth IoU to the loss.")
    bn_decay: float | None = _setting(None, "A fixed decay for batch norm. Unless given: from 0.5 up to 0.99.", high=1)
    early_points: int = _setting(0, "Train and score on only this many points or anchors at first. 0: on all of them.")
    late_share: float = _setting(0.1, "The share of the epochs, at the end, that --early_points leaves whole.", high=1)
    finish_share: float = _setting(
        0.0, "The share of the epochs, at the end, that take --finish_points and --finish_rotation.", high=1
    )
    finish_points: int = _setting(0, "Raise --early_points to this for --finish_share, until --late_share begins.")
    finish_rotation: str | None = _setting(
        None, "The rotation for --finish_share. Giving --rotation cancels the recipe's value.", choices=ROTATIONS
    )
    eval_every: int = _setting(1, "Score every this many epochs, and the last.", low=1)

    rotation_invariant: bool = _setting(
        False, "Give the same answer in any orientation. Unless given, this turns the T-Nets off and --rotation to so3."
    )
    anchors: int = _setting(
        128, "How many places of a shape pointnet_local describes to classify it.", low=1, high=4096
    )
    average_headings: bool = _setting(
        False,
        "Have a classifier average its logits over four headings, 90 degrees apart, at four times the cost of one.",
    )
    input_transform: bool = _setting(True, "Have the 3x3 T-Net.")
    feature_transform: bool = _setting(True, "Have the 64x64 T-Net.")
    reg_weight: float = _setting(0.001, "The 64x64 transform's orthogonality penalty, as the original's at batch 32.")
    input_reg_weight: float = _setting(0.0, "The same for the 3x3 transform.")
    activation: str = _setting("relu", "leaky_relu has slope 0.2.", choices=ACTIVATIONS)
    keep_prob: float = _setting(0.7, "The share of units that dropout keeps.", low=0.01, high=1)

    rotation: str = _setting(
        "up",
        "Random rotation: none, about the up axis, by multiples of 90 degrees about it, or any. Unless given, it is "
        "none where the up axis is unknown, and in fast and best where headings tell classes apart.",
        choices=ROTATIONS,
    )
    mirror: bool = _setting(False, "Mirror half of the shapes, left to right.")
    scale: float = _setting(1.0, "Scale each axis by a random factor between 1/scale and scale.", low=1)
    shift: float = _setting(0.0, "Move each shape by up to this much along each axis.")
    jitter: float = _setting(0.01, "The deviation of each coordinate's noise, which is clipped at five times this.")
    point_dropout: float = _setting(0.0, "Drop a random share, up to this, of each shape's points.", high=0.99)
    outliers: float = _setting(0.0, "Scatter a random share, up to this, of each shape's points.", high=1)
    scanned: float = _setting(
        0.0, "Make this share of the shapes look scanned: one-sided, sparse, uneven, noisy or on a floor.", high=1
    )
    brightness: float = _setting(
        0.0, "Multiply colour and intensity by a log-normal factor of this deviation, and at times drop intensity."
    )

    channels: str | None = _setting(
        None, "xyz and any of rgb, intensity, normal. Unless given: all that `prepare` stored, or xyz."
    )
    up_axis: str | None = _setting(
        None, "The axis that points up in shards that do not record it. Unless given: y.", choices=geometry.UP_AXES
    )
    normalize: str | None = _setting(
        None,
        "How the model centres and scales each cloud. Unless given: as `prepare` did, or sphere for other shards.",
        choices=geometry.NORMALIZATIONS,
    )
    val_fraction: float = _setting(
        0.0, "Hold out this share of each class, and score it each epoch instead of the test split.", high=0.9
    )
    calibration_fraction: float = _setting(
        0.0,
        f"Hold out this share of the training shapes, {MOST_SPARED} at most, to calibrate a classifier on. "
        "A validation split is used if there is one. 0: no calibration, and no `known`.",
        high=0.5,
    )
    non_objects: float = _setting(
        0.0, "Add so many generated non-objects for each shape, from which a classifier learns `known`.", high=1
    )
    test_area: int = _setting(6, "The area to hold out of the original's shards of rooms.", low=1)
    precision: str = _setting(
        "float32", "Of the layers' products.", choices=("float32", "mixed_bfloat16", "mixed_float16")
    )
    approximate: bool = _setting(
        False,
        "In training on 256 points or more, have cheaper products pick the point that wins each wide layer's max, and "
        "take that layer's batch statistics from every fourth point.",
    )
    init_from: str | None = _setting(
        None, "Start from this run folder or model, or `bundled`; a new head if the classes differ."
    )
    seed: int = _setting(0, "Decides the initial weights, the order, the augmentation and the split.", high=2**32 - 1)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, (low, high) = getattr(self, field.name), field.metadata["range"]
            kinds: tuple[Any, ...] = typing.get_args(field.type) or (field.type,)
            if not isinstance(value, (*kinds, *[int] * (float in kinds))):
                raise PointNetError(f"--{field.name} must be of type {kinds[0].__name__}; got {value!r}")
            if field.metadata["choices"] and value not in (None, geometry.UNKNOWN_AXIS):
                check_choice(f"--{field.name}", value, field.metadata["choices"])
            if isinstance(value, int | float) and not (math.isfinite(value) and low <= value <= high):
                allowed = f"from {low} to {high}" if high < math.inf else f"at least {low}"
                raise PointNetError(f"--{field.name} must be {allowed}; got {value}")
        if self.rotation_invariant and self.normalize not in (None, "sphere"):
            raise PointNetError(
                f"--rotation_invariant needs --normalize sphere, which erases size; got {self.normalize}. To keep the "
                "size of shapes that lie any way round, give --rotation so3 in its place"
            )
        if self.batch_size == 1:
            raise PointNetError("--batch_size must be at least 2, as batch norm learns nothing from one shape; got 1")

    def fields_of(self, other: type) -> dict[str, Any]:
        """The settings that the dataclass `other` also has."""
        names = {field.name for field in dataclasses.fields(other)}
        return {name: value for name, value in vars(self).items() if name in names}

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(**self.fields_of(Augmentation))

    def objective(self, class_counts: np.ndarray | None) -> Objective:
        """The class weights have a mean of 1 over the training labels."""
        objective = Objective(self.label_smoothing, None, self.iou_weight, bool(self.non_objects))
        if self.rare_margin and class_counts is not None:
            enough = max(np.sort(class_counts)[len(class_counts) // 2] / 2, class_counts.mean() / 4)
            margins = self.rare_margin * np.log(enough / np.maximum(class_counts, 1))
            objective = objective._replace(margins=np.clip(margins, 0, _WIDEST_MARGIN).astype("f"))
        if not self.balance or class_counts is None:
            return objective
        weights = np.maximum(class_counts, 1.0) ** -self.balance
        return objective._replace(class_weights=(weights / np.average(weights, weights=class_counts)).astype("f"))

    def unused(self) -> dict[str, str]:
        """The settings that the others leave without effect, and why."""
        optimizer, cosine = f"with --optimizer {self.optimizer}", "with --schedule cosine"
        first, plain = self._first_of_last(self.finish_share), dataclasses.replace(self, finish_share=0)
        same_points = self.points_in(first) == plain.points_in(first)
        same_rotation = not self.finish_share or self.finish_rotation in (None, self.rotation)
        cases = {
            "momentum": (self.optimizer != "momentum", optimizer),
            "weight_decay": (self.optimizer != "adamw", optimizer),
            "non_objects": (not self.calibration_fraction, "on `known` without --calibration_fraction"),
            "anchors": (self.model != "pointnet_local", "without --model pointnet_local"),
            "late_share": (not self.early_points, "without --early_points"),
            "finish_share": (same_points and same_rotation, "unless --finish_points or --finish_rotation has one"),
            "finish_points": (same_points, "unless it raises --early_points in some epochs of --finish_share"),
            "finish_rotation": (same_rotation, "unless it differs from --rotation, and there is a --finish_share"),
            "decay_rate": (self.schedule == "cosine", cosine),
            "decay_step": (self.schedule == "cosine" and self.bn_decay is not None, f"{cosine} and a fixed --bn_decay"),
        }
        return {name: reason for name, (applies, reason) in cases.items() if applies}

    def points_in(self, epoch: int) -> int:
        """How many points a shape has in training, in an epoch counted from 0."""
        if not self.early_points or epoch >= min(self._first_of_last(self.late_share), self.max_epoch - 1):
            return self.num_point
        raised = self.finish_points if epoch >= self._first_of_last(self.finish_share) else 0
        return min(max(self.early_points, raised), self.num_point)

    def augmentation_in(self, epoch: int) -> Augmentation:
        if self.finish_rotation and epoch >= self._first_of_last(self.finish_share):
            return dataclasses.replace(self.augmentation, rotation=self.finish_rotation)
        return self.augmentation

    def _first_of_last(self, share: float) -> int:
        """The first epoch of the final `share` of training."""
        return self.max_epoch - math.ceil(round(self.max_epoch * share, 6))
