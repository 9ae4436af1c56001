"""Each way in which a ModelNet40 score was obtained differently from the paper's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pointnet_tf.data.names import MODELNET40
from pointnet_tf.data.shards import Dataset
from pointnet_tf.errors import PointNetError
from pointnet_tf.evaluation.protocol import Protocol
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.original.paper import DECAY_STEP, STORED_POINTS, TEST_SHAPES, TRAINING_SHAPES
from pointnet_tf.prediction.loading import MODEL_FILE
from pointnet_tf.training.run_folder import RunFolder
from pointnet_tf.training.settings import Settings

SETUP = Settings(decay_step=DECAY_STEP, channels="xyz")
_NOT_SETUP = ("seed", "eval_every", "max_epoch", "up_axis", "normalize", "val_fraction")  # or reported in other words


def differences(
    model_file: Path | None, spec: ModelSpec, dataset: Dataset, digest: str, protocol: Protocol
) -> list[str]:
    """In the data, the scoring, the network and, where the model is in its run folder, the training.

    `digest` is the test split's, as it was scored.
    """
    found, stored, labels = [], dataset.shards("test")[0].points, dataset.labels("test")
    if not dataset.official and (dataset.spec or stored != STORED_POINTS):
        sign = "`prepare` did not take them from the official zip"
        if not dataset.spec:
            sign = f"they store {stored:,} points a shape, and the official ones {STORED_POINTS:,}"
        found.append(f"these are not the official shards ({sign}); how points are sampled can change accuracy")
    if len(labels) != TEST_SHAPES:
        found.append(f"{len(labels):,} test shapes, not {TEST_SHAPES:,}")
    if (classes := len(set(labels))) != len(MODELNET40):
        found.append(f"only {classes} of the {len(MODELNET40)} classes have test shapes")
    scoring = {"num_point": protocol.num_point, "num_votes": protocol.num_votes, "rotation": protocol.rotation}
    found += _changed("scored with", scoring, {"num_point": SETUP.num_point, "num_votes": 1, "rotation": "none"})

    network = {**vars(spec), "channels": ",".join(spec.channels)}
    del network["num_point"]  # which is one of training
    if spec.model == "pointnet_cls_basic":  # which says that it has no T-Nets
        network.update(input_transform=True, feature_transform=True)
    if spec.normalize == "box":  # the official points are in the unit sphere already
        found.append("clouds are scaled into a box, not the unit sphere")
    setup = {name: value for name, value in vars(SETUP).items() if name not in _NOT_SETUP}
    found += _changed("the network has", network, setup)
    if dataset.official or not dataset.spec:  # where the shapes stand along y
        found += _changed("the network has", {"up_axis": spec.up_axis}, {"up_axis": "y"})
    training = {name: value for name, value in setup.items() if name not in network}
    return found + _training(model_file, training, digest if protocol.num_point == spec.num_point else None)


def _training(model_file: Path | None, setup: Mapping[str, Any], digest: str | None) -> list[str]:
    unknown = ["the training may differ too: only a run folder records it, and this model was not given as one"]
    if not model_file or model_file.name != MODEL_FILE:
        return unknown
    try:
        recorded, data, epochs = RunFolder(model_file.parent).history()
        settings, shapes = Settings(**recorded), data["train_count"]
    except (PointNetError, OSError, ValueError, TypeError, KeyError):
        return unknown
    unused = settings.unused()
    used = {name: value for name, value in recorded.items() if name not in unused}
    found = _changed("trained with", used, setup)
    if digest and not settings.val_fraction and data.get("eval_sha256") != digest:
        found.append("trained on another copy of the data than the one scored")
    if shapes != TRAINING_SHAPES:
        found.append(f"trained on {shapes:,} shapes, not {TRAINING_SHAPES:,}")
    if epochs != SETUP.max_epoch:
        found.append(f"trained for {epochs} epoch(s), not {SETUP.max_epoch}")
    return found


def _changed(start: str, values: Mapping[str, Any], paper: Mapping[str, Any]) -> list[str]:
    changed = {name: value for name, value in values.items() if paper.get(name, value) != value}
    return [
        f"{start} --{name} {value}" + ("" if paper[name] is None else f", not {paper[name]}")
        for name, value in changed.items()
    ]
