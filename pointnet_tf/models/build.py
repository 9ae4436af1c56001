"""Makes a Keras model of a network: a function from points [B, N, C] and a number of outputs to logits."""

import dataclasses
import inspect
from collections.abc import Callable, Collection
from typing import Any

import keras

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import NETWORKS_FOR, ModelSpec, check_choice, numbered_classes
from pointnet_tf.models import pointnet_cls, pointnet_cls_basic, pointnet_local, pointnet_part_seg, pointnet_sem_seg
from pointnet_tf.nn.batch_norm import Decay
from pointnet_tf.nn.wrapper import MeanOverPoses, OwnParts, PointNet, Preprocess
from pointnet_tf.tasks import task_of

NetworkFunction = Callable[..., Any]

NETWORKS: dict[str, NetworkFunction] = {
    "pointnet_cls": pointnet_cls.get_model,
    "pointnet_cls_basic": pointnet_cls_basic.get_model,
    "pointnet_part_seg": pointnet_part_seg.get_model,
    "pointnet_sem_seg": pointnet_sem_seg.get_model,
    "pointnet_local": pointnet_local.get_model,
}
TARGET_UNITS = "pointnet_tf_target_units"  # the name of a regression's last layer
_RULED_OUT = -100.0  # added to a logit
OPTIONS = ("activation", "keep_prob", "input_transform", "feature_transform", "reg_weight", "input_reg_weight")


def get_model(
    num_classes: int | None = None,
    *,
    model: str | NetworkFunction = "pointnet_cls",
    bn_decay: Decay = None,
    **settings: Any,
) -> keras.Model:
    """Clouds [B, N, C] -> logits [B, num_classes] or [B, N, num_classes], with any T-Net's penalty in `model.losses`.

    Args:
        num_classes: 40, unless `class_names` says otherwise.
        model: The name of a network of ours, or your own function `(points, num_outputs)`.
        bn_decay: See `tf_util`.
        **settings: Any field of `ModelSpec`. Without them this is the paper's network, which expects y up and
            clouds that are already in the unit sphere.
    """
    settings.setdefault("class_names", numbered_classes(40 if num_classes is None else num_classes))
    if isinstance(model, str):
        check_choice("model", model, tuple(NETWORKS))
        tasks = [task for task, names in NETWORKS_FOR.items() if model in names and task != "regress"]
        settings.setdefault("task", min(tasks, key=lambda task: NETWORKS_FOR[task][0] != model))
    spec = ModelSpec(model=model if isinstance(model, str) else "custom", **settings)
    if num_classes not in (None, len(spec.class_names)):
        raise PointNetError(f"num_classes is {num_classes}, but class_names has {len(spec.class_names)} names")
    return build(NETWORKS[model] if isinstance(model, str) else model, spec, bn_decay, settings)


def build(
    network: NetworkFunction, spec: ModelSpec, bn_decay: Decay, given: Collection[str] = (), points: int | None = None
) -> keras.Model:
    """Puts the preparation of the input before the network. With `points`, the model takes only that many.

    The network gets those of `bn_decay`, `task` and the `OPTIONS` that it has a parameter for. An option that is
    neither `given` nor changed from the paper's is left to the function's own default. For parts of
    several categories, a `category` parameter gets the one-hot [B, categories].
    """
    options = {
        name: getattr(spec, name)
        for name in OPTIONS
        if name in given or getattr(spec, name) != getattr(ModelSpec, name)
    }
    prefix = "" if spec.model in NETWORKS else "pointnet_tf_"  # which leaves every usual name to a user's layers
    clouds = keras.Input((points, spec.input_width), name=f"{prefix}points")
    features = Preprocess(dataclasses.asdict(spec), name=f"{prefix}preprocess", dtype="float32")(clouds)
    if kinds := len(spec.categories):
        features, category = features[..., :-kinds], features[..., -kinds:]
        options["category"] = keras.ops.max(category, axis=1)
    options = {
        name: value
        for name, value in (options | {"bn_decay": bn_decay, "task": spec.task}).items()
        if takes(network, name)
    }
    classes = task_of(spec).num_outputs
    logits, shape = network(features, classes, **options), (points, classes) if spec.labels_points else (classes,)
    if not isinstance(logits, keras.KerasTensor) or tuple(logits.shape[1:]) != shape:
        wanted = f"[B, {'N, ' * spec.labels_points}{classes}]"
        raise PointNetError(f"the network must return one tensor of logits, {wanted}; got {logits}")
    if kinds:
        offsets = [[0 if part in own else _RULED_OUT for part in range(classes)] for own in spec.categories.values()]
        logits = OwnParts(offsets, name=f"{prefix}own_parts", dtype="float32")(logits, category)
    if spec.rotation_invariant or spec.average_headings:
        logits = MeanOverPoses(name=f"{prefix}mean_over_poses", dtype="float32")(logits)
    if spec.target_scales:
        means, deviations = map(list, zip(*spec.target_scales, strict=True))
        logits = keras.layers.Rescaling(deviations, means, name=TARGET_UNITS, dtype="float32")(logits)
    return PointNet(clouds, logits, name="pointnet")


def takes(network: NetworkFunction, option: str) -> bool:
    return option in inspect.signature(network).parameters
