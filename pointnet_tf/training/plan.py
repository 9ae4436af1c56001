"""From flags and shards to a run that is fully decided. All that can be refused is, before Keras is imported."""

import dataclasses
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import classes, orientation
from pointnet_tf.data.batches import Batches
from pointnet_tf.data.held_out import FEWEST_SPARED, hold_out, spare
from pointnet_tf.data.model_input import measure_ranges
from pointnet_tf.data.names import MODELNET40
from pointnet_tf.data.scene_store import SceneStore
from pointnet_tf.data.shards import Dataset, open_dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import blocks
from pointnet_tf.geometry.spec import MODELS, NETWORKS_FOR, POINT_TASKS, CloudSpec, ModelSpec, check_choice
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.prediction.loading import BUNDLED, read_model
from pointnet_tf.training.recipes import RECIPES, for_set
from pointnet_tf.training.run_folder import RunFolder, differences
from pointnet_tf.training.settings import Settings
from pointnet_tf.training.strategy import Strategy

# What --init_from hands down.
_INHERITED = ("model", "input_transform", "feature_transform", "activation", "rotation_invariant", "anchors")
_TASKS_OF = {
    **dict.fromkeys(("calibration_fraction", "non_objects", "rare_margin"), ("classify",)),
    **dict.fromkeys(("label_smoothing", "balance"), ("classify", *POINT_TASKS)),
    "anchors": ("classify", "regress"),
    "scanned": ("classify", "regress", "parts"),
}
_MEASURED = ("format_axes", "value_ranges", "typical_ranges")  # of the spec; a run keeps those that it started with


@dataclass(frozen=True)
class Plan:
    recipe: str
    settings: Settings
    spec: ModelSpec
    data_dir: Path
    batches: Batches
    eval_split: str  # validation or test
    eval_store: CloudStore
    eval_indices: np.ndarray
    calibration: tuple[CloudStore, np.ndarray]  # shapes that are not learnt from
    initial: StoredModel | None
    notes: list[str]  # choices that the user should know of
    given: Collection[str]  # the settings that the user chose
    class_counts: np.ndarray  # of the training labels
    network: Callable[..., Any] | None = None  # a user's; see `own_network`
    network_digest: str | None = None
    fixed_points: int | None = None  # if that network takes only one number of points

    def config(self) -> dict[str, Any]:
        """What config.json records. A run is resumed only with the same `settings` and `data`."""
        return {
            "recipe": self.recipe,
            "settings": dataclasses.asdict(self.settings),
            "network": self.network_digest,
            "input": {name: getattr(self.spec, name) for name in _MEASURED},
            "data_dir": str(self.data_dir),
            "data": {
                "class_names": self.spec.class_names,
                "train_count": len(self.batches.indices),
                "train_sha256": self.batches.store.digest,
                "eval_count": len(self.eval_indices),
                "eval_sha256": self.eval_store.digest,
            },
        }

    def check_strategy(self, strategy: Strategy) -> None:
        """Refuses, on every worker, workers and devices that cannot carry this out together."""
        found = differences(strategy.ask_chief(self.config), self.config())
        if strategy.total(np.array(len(found))):
            cause = f"on the chief, {'; '.join(found)}" if found else "see the other workers' messages"
            raise PointNetError(f"every worker needs the same flags and data: {cause}")
        if self.batches.size < strategy.replicas:
            raise PointNetError(
                f"a batch of {self.batches.size} shapes cannot be divided among {strategy.replicas} devices; "
                "--batch_size is for all of them together"
            )

    def close(self) -> None:
        self.batches.store.close()
        self.eval_store.close()


def make_plan(
    data_dir: Path, folder: RunFolder, recipe: str, given: Mapping[str, Any], strategy: Strategy | None = None
) -> Plan:
    """`given` holds the `Settings` that the user set, which override the recipe's."""
    check_choice("recipe", recipe, tuple(RECIPES))
    asked = Settings(**given)
    dataset = open_dataset(data_dir, test_area=asked.test_area)
    task, whole_scenes = dataset.task, dataset.has_whole_scenes
    training, validation = hold_out(dataset.labels("train"), asked.val_fraction, asked.seed, dataset.groups("train"))
    if len(training) < 2 and not whole_scenes:
        raise PointNetError(f"{data_dir}: training needs at least 2 shapes, and there is {len(training)}")
    resumed = (strategy or Strategy()).ask_chief(lambda: folder.resumed_config(recipe))  # only the chief has the folder
    recorded = resumed.get("settings", {})
    initial, inherited = _starting_point(asked.init_from, asked.channels, folder, recorded)
    if inherited and given.get("rotation_invariant") not in (None, inherited["rotation_invariant"]):
        kind = "a" if inherited["rotation_invariant"] else "not a"
        raise PointNetError(f"{asked.init_from} is {kind} rotation-invariant model, and a run from it must be the same")

    if (model := (inherited | dict(given)).get("model")) in MODELS and model not in NETWORKS_FOR[task]:
        raise PointNetError(
            f"{data_dir} holds shards for the task {task}, and {model} is not for that; "
            f"use {' or '.join(NETWORKS_FOR[task])}"
        )

    for name in (name for name, tasks in _TASKS_OF.items() if given.get(name) and task not in tasks):
        raise PointNetError(f"--{name} is not for the task {task}, which {data_dir} holds")

    clouds = _cloud_spec(dataset, asked, (inherited | dict(given)).get("rotation_invariant", False))
    if task == "regress" and asked.scale != 1 and clouds.normalize in geometry.KEEPS_SIZE:
        raise PointNetError("--scale changes sizes; if the values do not go with size, `prepare --normalize sphere`")
    channels = ",".join(geometry.parse_channels(asked.channels) if asked.channels else clouds.channels)
    fixed = {**inherited, **given, "channels": channels, "up_axis": clouds.up_axis}
    from_data: dict[str, Any] = {"normalize": clouds.normalize}
    if asked.normalize:
        fixed |= from_data
    if whole_scenes:  # whatever the recipe, as a rare class is otherwise never found
        from_data["balance"] = 0.4
    elif task in POINT_TASKS:
        from_data["num_point"] = min(
            4096 if task == "scenes" else 2048, *(one.points for one in dataset.shards("train"))
        )
    settings = for_set(recipe, fixed, len(training), recorded, from_data, task)
    fields: dict[str, Any] = vars(clouds) | settings.fields_of(ModelSpec) | classes.classes_to_learn(dataset)
    fields |= {"model": settings.model if settings.model in MODELS else "custom"}
    fields |= {
        "shard_up_axis": "y" if dataset.spec else clouds.up_axis,
        "stored_blocks": task == "scenes" and not dataset.spec,
    }
    spec = ModelSpec(**fields)
    spec = dataclasses.replace(spec, **(resumed["input"] if resumed else measure_ranges(dataset, spec)))

    split = "train" if asked.val_fraction else "val" if "val" in dataset.splits else "test"
    scored = validation if split == "train" else np.arange(len(dataset.labels(split)))
    store: CloudStore
    eval_store: CloudStore
    if whole_scenes:
        store = SceneStore(dataset, "train", spec, folder.path, training)
        eval_store = SceneStore(dataset, split, spec, folder.path, scored)
        training, scored = np.arange(len(store)), np.arange(len(eval_store))
    else:
        store = CloudStore(dataset, "train", spec, folder.path)
        eval_store = store if split == "train" else CloudStore(dataset, split, spec, folder.path)
    reason = _why_not_to_rotate(spec, store, training, recipe) if settings.rotation == "up" else None
    settings = for_set(
        recipe, fixed, len(training), recorded, from_data | ({"rotation": "none"} if reason else {}), task
    )
    notes = [f"--{name} has no effect {why}" for name, why in settings.unused().items() if name in given]
    if reason:
        notes.append(f"{reason}, {'so the shapes are not' if settings.rotation == 'none' else 'yet they are'} rotated")
    if whole_scenes:
        width = 2 * spec.typical_ranges["xyz"][1]
        notes.append(
            f"blocks are {width:.3g} wide, with a point for each cell of {width * blocks.CELL / blocks.BLOCK:.3g}"
        )
    spec = dataclasses.replace(spec, average_headings=settings.average_headings)  # which goes with the rotation
    calibration = (eval_store, scored)
    if settings.calibration_fraction and (split == "test" or len(scored) < FEWEST_SPARED):
        training, spared = spare(training, store.labels, settings.calibration_fraction, dataset.groups("train"))
        calibration = (store, spared)
        notes += ["there are too few shapes to spare any, so the model gets no calibration or `known`"] * (
            not len(spared)
        )
    batches = Batches(
        store, training, min(settings.batch_size, len(training)), spec, settings.seed, settings.non_objects
    )
    counts = dict(zip(dataset.names(), dataset.class_counts("train"), strict=True))
    return Plan(
        recipe,
        settings,
        spec,
        data_dir.absolute(),
        batches,
        "test" if split == "test" else "validation",
        eval_store,
        scored,
        calibration,
        initial,
        notes,
        set(given),
        np.array([counts[name] for name in spec.class_names]),
    )


def _cloud_spec(dataset: Dataset, asked: Settings, invariant: bool) -> CloudSpec:
    """How the model will read files: as `prepare` did or, for other people's shards, as the flags say."""
    channels = geometry.parse_channels(asked.channels) if asked.channels else dataset.all_channels()
    if not (prepared := dataset.spec):
        scenes = dataset.task == "scenes"
        known = bool(asked.up_axis) or scenes or dataset.class_names == MODELNET40  # y is otherwise only the usual axis
        normalize, up_axis = (
            "none" if scenes else asked.normalize or "sphere",
            asked.up_axis or ("z" if scenes else "y"),
        )
        return CloudSpec(channels=channels, columns=channels, normalize=normalize, up_axis=up_axis, format_axes=known)
    if asked.up_axis and prepared.up_axis not in (asked.up_axis, geometry.UNKNOWN_AXIS):
        raise PointNetError(
            f"{dataset.path} was prepared with --up_axis {prepared.up_axis}, not {asked.up_axis}; prepare it again"
        )
    normalize = (
        prepared.normalize if asked.normalize in (None, "none") or dataset.task == "scenes" else str(asked.normalize)
    )  # none adds nothing
    return dataclasses.replace(
        prepared,
        channels=channels,
        normalize="sphere" if invariant and normalize == "box" else normalize,
        up_axis=asked.up_axis or prepared.up_axis,
    )


def _why_not_to_rotate(spec: ModelSpec, store: CloudStore, training: np.ndarray, recipe: str) -> str | None:
    if spec.up_axis == geometry.UNKNOWN_AXIS:
        return "the up axis is unknown"
    if recipe == "paper" or spec.task in ("scenes", "regress"):
        return None
    if spec.task == "parts":
        aligned = orientation.parts_keep_their_place(store.read(training[:: -(-len(training) // 512)])[:, :256])
        return "each part has its usual side in these shapes" if aligned else None
    labels = np.unique(store.labels[training])
    most = min(max(4096 // len(labels), 8), 64)
    by_class = (store.read(training[store.labels[training] == label][:most])[:, :128] for label in labels)
    pair = orientation.classes_told_apart_by_heading(by_class)
    return (
        "{} and {} differ only in the direction that they face".format(*(spec.class_names[labels[at]] for at in pair))
        if pair
        else None
    )


def _starting_point(
    init_from: str | None, channels: str | None, folder: RunFolder, recorded: Mapping[str, Any]
) -> tuple[StoredModel | None, dict[str, Any]]:
    """The model to start from, and the settings it hands down. A run that is under way no longer needs its weights."""
    if not init_from:
        return None, {}
    if folder.overwrite and init_from != BUNDLED and Path(init_from).resolve().is_relative_to(folder.path.resolve()):
        raise PointNetError(f"--overwrite would delete {init_from}, which --init_from needs; choose another --log_dir")
    if recorded.get("init_from") == init_from:
        return None, {name: recorded[name] for name in _INHERITED}
    initial = read_model(init_from, channels)
    inherited = {name: getattr(initial.spec, name) for name in _INHERITED}
    return initial, inherited if initial.spec.model in MODELS else inherited | {"model": init_from}
