"""From flags and shards to a run that is fully decided. All that can be refused is, before Keras is imported."""

import dataclasses
import json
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
from pointnet_tf.loading import BUNDLED, read_model
from pointnet_tf.spec import ModelSpec
from pointnet_tf.training.run_folder import RunFolder, differences
from pointnet_tf.training.settings import Settings, for_set
from pointnet_tf.training.team import Team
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
    given: Mapping[str, Any]  # the settings that the recipe does not decide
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

    def batches_in(self, epoch: int) -> Batches:
        return dataclasses.replace(self.batches, augmentation=self.settings.augmentation_in(epoch))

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

    def as_the_chief_started(self, team: Team, folder: RunFolder) -> "Plan":
        """Only the chief's folder says what the recipe was when a run that is under way began."""
        started_with = json.loads(team.from_chief(json.dumps(folder.resumed_settings(self.recipe)).encode()))
        settings = for_set(self.recipe, self.given, len(self.batches.indices), started_with)
        spec = dataclasses.replace(self.spec, **settings.fields_of(ModelSpec))
        return dataclasses.replace(self, settings=settings, spec=spec)

    def check_team(self, team: Team) -> None:
        """Refuses, on every worker, a team that cannot carry this out together."""
        found = differences(json.loads(team.from_chief(json.dumps(self.config()).encode())), self.config())
        if team.total(np.array(len(found))):
            cause = f"on the chief, {'; '.join(found)}" if found else "see the other workers' messages"
            raise PointNetError(f"every worker needs the same flags and data: {cause}")
        if self.batches.size < team.replicas:
            raise PointNetError(
                f"a batch of {self.batches.size} shapes cannot be divided among {team.replicas} devices; "
                "--batch_size is for all of them together"
            )

    def close(self) -> None:
        self.batches.store.close()
        self.eval_store.close()


def make_plan(data_dir: Path, folder: RunFolder, recipe: str, given: Mapping[str, Any]) -> Plan:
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
    recorded = folder.resumed_settings(recipe)
    initial, inherited = _starting_point(asked.init_from, folder, recorded)
    if inherited and given.get("rotation_invariant") not in (None, inherited["rotation_invariant"]):
        kind = "a" if inherited["rotation_invariant"] else "not a"
        raise PointNetError(f"{asked.init_from} is {kind} rotation-invariant model, and a run from it must be the same")
    channels = geometry.parse_channels(asked.channels) if asked.channels else dataset.all_channels()
    from_data = {
        "channels": ",".join(channels),
        "up_axis": dataset.up_axis or asked.up_axis or "y",
        # What `prepare` did cannot be undone, and the model must meet files as it left them.
        "normalize": dataset.normalize if asked.normalize == "none" else asked.normalize,
    }
    given = {**inherited, **given, **from_data}
    settings = for_set(recipe, given, len(training), recorded)

    columns = dataset.columns if dataset.channels else channels
    shard_up_axis = "y" if dataset.up_axis else from_data["up_axis"]
    spec = ModelSpec(dataset.names(), columns=columns, shard_up_axis=shard_up_axis, **settings.fields_of(ModelSpec))
    store = CloudStore(dataset, "train", spec, folder.path)
    eval_store = store if asked.val_fraction else CloudStore(dataset, "test", spec, folder.path)
    size = min(settings.batch_size, len(training))
    batches = Batches(store, training, size, spec.channels, settings.augmentation, settings.seed)
    eval_indices = validation if asked.val_fraction else np.arange(len(eval_store))
    return Plan(recipe, given, settings, spec, data_dir.absolute(), batches, eval_store, eval_indices, initial)


def _starting_point(
    init_from: str | None, folder: RunFolder, recorded: Mapping[str, Any]
) -> tuple[StoredModel | None, dict[str, Any]]:
    """The model to start from, and the settings it hands down. A run that is under way no longer needs its source."""
    if not init_from:
        return None, {}
    if folder.overwrite and init_from != BUNDLED and Path(init_from).resolve().is_relative_to(folder.path.resolve()):
        raise PointNetError(f"--overwrite would delete {init_from}, which --init_from needs; choose another --log_dir")
    if recorded.get("init_from") == init_from:
        return None, {name: recorded[name] for name in _INHERITED}
    initial = read_model(init_from)
    return initial, {name: getattr(initial.spec, name) for name in _INHERITED}
