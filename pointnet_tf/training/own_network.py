"""Adds a user's network to a plan, once a trial has shown that it builds, saves and loads."""

import dataclasses
from contextlib import nullcontext
from pathlib import Path

import keras

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import NETWORKS_FOR
from pointnet_tf.models import custom
from pointnet_tf.models.build import OPTIONS, NetworkFunction, build, takes
from pointnet_tf.nn.backend import isolated
from pointnet_tf.nn.saving import to_keras
from pointnet_tf.nn.transforms import transform_heads
from pointnet_tf.prediction.loading import from_keras, read_model
from pointnet_tf.training.plan import Plan


@isolated()
def with_own_network(plan: Plan, network: NetworkFunction | None) -> Plan:
    """`network` is the user's function, or None to find it where `--model` points."""
    name = plan.settings.model
    path, is_file = Path(name).expanduser(), name.endswith(".py")
    if isinstance(network, keras.Layer):
        raise PointNetError("model must be a function (points, num_outputs) -> logits, which builds new layers")
    if not (network or is_file or path.exists()):
        if name == plan.settings.init_from:
            raise PointNetError(f"{name} is gone, and this run takes its layers from there")
        raise PointNetError(
            f"--model must be {', '.join(NETWORKS_FOR[plan.spec.task])}, a .py file or a stored model; got {name!r}"
        )
    network = network or (
        custom.network_in_file(path) if is_file else custom.network_of_model(read_model(path, plan.spec.channels))
    )

    with custom.naming_the_line(path) if is_file else nullcontext():
        try:
            trial = build(network, plan.spec, None, plan.given)
        except (TypeError, ValueError):  # it needs to know N, as the original's networks do
            trial = build(network, plan.spec, None, plan.given, plan.spec.num_point)
        stored = from_keras(trial)  # refuses a Lambda layer
        if stored.graph.had_softmax:
            raise PointNetError("the network must return logits, but it ends in a softmax")
        to_keras(stored.graph)  # refuses what could be trained but never opened again

    ignored = [name for name in OPTIONS if name in plan.given and not takes(network, name)]
    notes = [f"--{name} has no effect, as the network has no parameter of that name" for name in ignored]
    if "transform_rate" in plan.given and not transform_heads(trial):
        notes.append("--transform_rate has no effect, as the network has no T-Net of ours")
    settings, fixed = plan.settings, stored.input_shape[1]
    if fixed and settings.early_points:
        settings = dataclasses.replace(settings, early_points=0)
        notes.append(f"the network takes only {fixed} points, so every epoch has them all")
    changes = {"network": network, "network_digest": stored.graph.digest(), "fixed_points": fixed}
    return dataclasses.replace(plan, settings=settings, notes=plan.notes + notes, **changes)  # type: ignore[arg-type]
