"""From flags and shards to a run that is fully decided. All that can be refused is, before Keras is imported."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.batches import Batches, hold_out
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.loading import read_model
from pointnet_tf.spec import ModelSpec
from pointnet_tf.training.settings import Settings, for_set
from pointnet_tf.weights import StoredModel

_INHERITED = (
    "model",
    "input_transform",
    "feature_transform",
    "activation",
    "rotation_invariant",
)  # from --init_from, unless given


@dataclass(frozen=True)
class Plan:
    recipe: str
    settings: Settings
    spec: ModelSpec
    data_dir: Path
    batches: Batches
    eval_store: CloudStore
    eval_indices: np.ndarray
    initial: StoredModel | None

    @property
    def eval_split(self) -> str:
        return "validation" if self.settings.val_fraction else "test"

    def config(self) -> dict[str, Any]:
        """What config.json records. A run is resumed only with the same `settings` and `data`."""
        return {
            "recipe": self.recipe,
            "settings": dataclasses.asdict(self.settings),
            "data_dir": str(self.data_dir),
            "data": {
                "class_names": self.spec.class_names,
                "train_count": len(self.batches.indices),
                "train_sha256": self.batches.store.digest,
                "eval_count": len(self.eval_indices),
                "eval_sha256": self.eval_store.digest,
            },
        }

    def close(self) -> None:
        self.batches.store.close()
        self.eval_store.close()


def make_plan(data_dir: Path, log_dir: Path, recipe: str, given: Mapping[str, Any]) -> Plan:
    """`given` holds the `Settings` that the user set, which override the recipe's."""
    asked = Settings(**given)
    dataset = open_dataset(data_dir)
    training, validation = hold_out(dataset.labels("train"), asked.val_fraction, asked.seed)
    if len(training) < 2:
        raise PointNetError(f"{data_dir}: training needs at least 2 shapes, and there is {len(training)}")
    if dataset.up_axis and asked.up_axis not in (None, dataset.up_axis):
        raise PointNetError(
            f"{data_dir} was prepared with --up_axis {dataset.up_axis}, not {asked.up_axis}; prepare it again"
        )
    initial = read_model(asked.init_from) if asked.init_from else None
    if initial and given.get("rotation_invariant", initial.spec.rotation_invariant) != initial.spec.rotation_invariant:
        kind = "a" if initial.spec.rotation_invariant else "not a"
        raise PointNetError(f"{asked.init_from} is {kind} rotation-invariant model, and a run from it must be the same")
    inherited = {name: getattr(initial.spec, name) for name in _INHERITED} if initial else {}
    channels = geometry.parse_channels(asked.channels) if asked.channels else dataset.all_channels()
    from_data = {"channels": ",".join(channels), "up_axis": dataset.up_axis or asked.up_axis or "y"}
    settings = for_set(recipe, {**inherited, **given, **from_data}, len(training))

    spec = ModelSpec(dataset.names(), **settings.fields_of(ModelSpec))
    store = CloudStore(dataset, "train", spec, log_dir, channels)
    eval_store = store if asked.val_fraction else CloudStore(dataset, "test", spec, log_dir, channels)
    if spec.normalize == "none":  # the model must still meet files as `prepare` left them
        spec = dataclasses.replace(spec, normalize=dataset.normalize)
    size = min(settings.batch_size, len(training))
    batches = Batches(store, training, size, spec.channels, settings.augmentation, settings.seed)
    eval_indices = validation if asked.val_fraction else np.arange(len(eval_store))
    return Plan(recipe, settings, spec, data_dir.absolute(), batches, eval_store, eval_indices, initial)
