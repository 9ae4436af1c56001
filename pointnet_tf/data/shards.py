"""Reading a set of HDF5 shards, with every check that can name a bad file."""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import shard_search
from pointnet_tf.data.names import NAMES_FILE, S3DIS, read_class_names, read_lines
from pointnet_tf.data.readers.fields import parse_layout
from pointnet_tf.data.shard_file import Shard, check, opened
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import POINT_TASKS, CloudSpec, numbered_classes

FORMAT_VERSION = 2
DEFAULT_DATA_DIR = "data/modelnet40_ply_hdf5_2048"  # where the original keeps its shards
DESCRIPTION_FILE = "dataset.json"
SPLITS = ("train", "val", "test")
_BLOCK_VALUES = 2**21  # read at a time

_HOW_TO_GET_DATA = """Point --data_dir at your shards, or make some with one of:
  pointnet-tf prepare demo --data_dir {0}         generated shapes, no network
  pointnet-tf prepare my_scans/ --data_dir {0}    your own files, a folder per class
  pointnet-tf prepare modelnet40 --data_dir {0}   downloads the official shards"""


@dataclass(frozen=True)
class Dataset:
    """The shards of a `--data_dir`. `class_names` is None where nothing records them."""

    path: Path
    splits: dict[str, list[Shard]]
    class_names: tuple[str, ...] | None
    spec: CloudSpec | None = None  # only `prepare` records one
    drawn_with: tuple[int, float] | None = None  # its --seed and --test_fraction
    up_axis_given: bool = True  # False if `prepare` found the axis itself
    official: bool = False  # `prepare` made these from the paper's ModelNet40 shards
    category_names: tuple[str, ...] = ()  # of parts

    @property
    def task(self) -> str:
        return next((shard.task for shards in self.splits.values() for shard in shards), "classify")

    @property
    def has_whole_scenes(self) -> bool:
        """As `prepare` stores them. Other people's shards of scenes hold blocks."""
        return self.task == "scenes" and bool(self.spec)

    def shards(self, split: str) -> list[Shard]:
        shards = [shard for shard in self.splits[split] if len(shard.labels)]
        if not shards:
            raise PointNetError(f"{self.path}: the {split} split is empty; expected shapes listed in {split}_files.txt")
        return shards

    def labels(self, split: str) -> np.ndarray:
        return np.concatenate([shard.labels for shard in self.shards(split)])

    def targets(self, split: str) -> np.ndarray:
        """The `labels`, or the [S, T] values to regress."""
        return np.concatenate([shard.labels if shard.values is None else shard.values for shard in self.shards(split)])

    def sources(self, split: str) -> list[str]:
        """The file that each shape came from or, where that is not recorded, its shard and row."""
        found: list[str] = []
        for shard in self.shards(split):
            with opened(shard.path) as file:
                rows = (f"{shard.path.name}[{row}]" for row in range(len(shard.labels)))
                rows = rows if shard.rooms is None else (str(room) for room in shard.rooms)
                found += file["source"].asstr()[:].tolist() if self.spec and "source" in file else rows
        return found

    def groups(self, split: str) -> np.ndarray | None:
        """A number for each shape that its copies share, if `prepare` looked for copies; or that a room's blocks do."""
        if self.shards(split)[0].rooms is not None:
            return np.unique_inverse(self.sources(split))[1]
        found = []
        for shard in self.shards(split):
            with opened(shard.path) as file:
                if not self.spec or "group" not in file:
                    return None
                found.append(file["group"][:])
        return np.concatenate(found)

    def class_counts(self, split: str) -> np.ndarray:
        """How many shapes, or labelled points, have each stored label."""
        if self.task not in POINT_TASKS:
            return np.bincount(self.labels(split), minlength=len(self.names()))
        counts = np.zeros(len(self.names()), np.int64)
        for shard in self.shards(split):
            for (_, label), count in shard.counts.items():
                counts[label] += count
        return counts

    def names(self) -> tuple[str, ...]:
        """The class names, or numbers up to the highest label."""
        labels = [shard.labels.max(initial=0) for shards in self.splits.values() for shard in shards]
        return self.class_names or numbered_classes(max(labels) + 1)

    def all_channels(self) -> tuple[str, ...]:
        """What to train on when the user does not say."""
        shard = self.shards("train")[0]
        if not self.spec and (self.task, shard.width) == ("scenes", 9):
            return ("xyz", "rgb", "room")  # the original's
        if not self.spec and shard.width != 3:
            raise PointNetError(
                f"{shard.path}: `data` has {shard.width} values a point and nothing says what they are. "
                "Name them with --channels, such as xyz,normal or xyz,rgb, or use --channels xyz for the first three"
            )
        return self.spec.channels if self.spec else ("xyz",)

    def blocks(self, split: str, num_point: int | None, channels: Sequence[str]) -> Iterator[np.ndarray]:
        """The first `num_point` points of each shape, or all, in order, as finite float64 blocks [S, num_point, C].

        Where points are labelled, two more columns hold the category and the label. Where the set does not record its
        channels, `channels` also names its columns.
        """
        for shard in self.shards(split):
            if num_point and num_point > shard.points:
                raise PointNetError(
                    f"{shard.path}: {num_point} points a shape were asked for, but it stores {shard.points}; "
                    f"use --num_point {shard.points} or fewer"
                )
        for shard in self.shards(split):
            with opened(shard.path) as file:
                sources = self._locate(file, shard, channels)
                step = max(1, _BLOCK_VALUES // ((num_point or shard.points) * shard.width))
                for start in range(0, len(shard.labels), step):
                    some = slice(start, start + step)
                    rows = some if shard.rows is None else shard.rows[some]
                    stored = {key: file[key][rows, :num_point] for key in {key for key, _ in sources}}
                    columns = [stored[key][..., span] for key, span in sources]
                    if shard.point_key:
                        labels = file[shard.point_key][rows, :num_point][..., None]
                        columns += [np.broadcast_to(shard.labels[some, None, None], labels.shape), labels]
                    block = np.concatenate(columns, axis=-1, dtype=np.float64)
                    bad = np.flatnonzero(~(np.abs(block) <= np.finfo(np.float32).max).all(axis=(1, 2)))
                    if len(bad):
                        raise PointNetError(f"{shard.path}: shape {start + bad[0]} has a NaN or infinite value")
                    yield block

    def _locate(self, file: h5py.File, shard: Shard, channels: Sequence[str]) -> list[tuple[str, slice]]:
        """The key and the columns of each channel, xyz first."""
        stored = self.spec.channels if self.spec else ("xyz",) if shard.width == 3 else channels
        if geometry.width(stored) != shard.width and (self.spec or tuple(channels) != ("xyz",)):
            raise PointNetError(
                f"{shard.path}: {','.join(stored)} is {geometry.width(stored)} values a point, but it has {shard.width}"
            )
        places = {name: ("data", span) for name, span in geometry.columns(stored).items()}
        if getattr(file.get("normal"), "shape", None) == (len(file["data"]), shard.points, 3):
            places.setdefault("normal", ("normal", slice(3)))  # the official shards keep them apart
        if missing := [name for name in channels if name not in places]:
            raise PointNetError(f"{shard.path}: the channel {missing[0]} is needed, but it has only {','.join(places)}")
        return [places[name] for name in geometry.xyz_first(channels)]


def open_dataset(data_dir: str | Path, splits: Sequence[str] = ("train", "test"), test_area: int | None = 6) -> Dataset:
    """Finds the shards and checks their keys, shapes and labels. Points are checked as `Dataset.blocks` reads them.

    `data_dir` is a folder, or one shard of a train and test pair, which picks it among ScanObjectNN's variants.
    `test_area` is the test split of the original's shards of rooms.
    """
    path = Path(data_dir)
    folder = path.parent if path.is_file() else path
    files = {
        split: shard_search.pair(path, split) if path.is_file() else shard_search.find(folder, split)
        for split in splits
    }
    if not any(files.values()) and not any(shard_search.listing_of(folder, split) for split in splits):
        found = "holds no shards" if path.exists() else "does not exist"
        if path.is_dir() and any(path.glob("*.h5")):
            found = f"has .h5 files, but no {splits[0]}_files.txt and none with {splits[0]} in its name"
        raise PointNetError(f"{path} {found}. {_HOW_TO_GET_DATA.format('shards' if path.exists() else path)}")
    names = read_class_names(folder / NAMES_FILE) if (folder / NAMES_FILE).exists() else None
    description = _read_description(folder / DESCRIPTION_FILE)
    validation = shard_search.listing_of(folder, "val")
    if "train" in splits and validation and (description or validation.name != "val_files.txt"):
        files["val"] = shard_search.find(folder, "val")
    shards = {split: [check(file, names) for file in paths] for split, paths in files.items()}
    every = [shard for split in shards.values() for shard in split]
    for shard in every:
        if shard.task != every[0].task:
            raise PointNetError(
                f"{shard.path} is a shard for the task {shard.task}, but {every[0].path} is for {every[0].task}"
            )
        if shard.width != every[0].width:
            raise PointNetError(f"{shard.path}: {shard.width} values a point, but {every[0].path} has {every[0].width}")
    dataset = Dataset(path, shards, names, **description)
    if every and dataset.spec and dataset.spec.task != dataset.task:
        raise PointNetError(
            f"{every[0].path} is a shard for the task {dataset.task}, but {DESCRIPTION_FILE} says {dataset.spec.task}"
        )
    return _with_point_labels(dataset, folder, test_area) if dataset.task in POINT_TASKS else dataset


def _with_point_labels(dataset: Dataset, folder: Path, test_area: int | None) -> Dataset:
    """Names the classes and the categories, and splits the original's rooms."""
    found = [key for shards in dataset.splits.values() for shard in shards for key in shard.counts]
    if not found:
        raise PointNetError(f"{dataset.path} has no labelled point")
    categories, classes = (numbered_classes(highest + 1) for highest in np.max(found, axis=0))
    if dataset.spec:
        return dataclasses.replace(dataset, category_names=tuple(dataset.spec.categories))
    if (listed := folder / "all_object_categories.txt").exists():
        names = [line.split()[0] for line in read_lines(listed)]
        categories = (*names, *categories[len(names) :])
    splits = dict(dataset.splits)
    if test_area and (folder / shard_search.ROOMS_FILE).exists():
        classes = S3DIS if len(classes) <= len(S3DIS) else classes
        for split, shards in dataset.splits.items():
            splits[split] = []
            for shard, rooms in zip(
                shards, shard_search.rooms_of_blocks(folder, [len(one.labels) for one in shards]), strict=True
            ):
                rows = np.flatnonzero(np.char.startswith(rooms, f"Area_{test_area}_") == (split == "test"))
                splits[split] += (
                    [dataclasses.replace(check(shard.path, None, rows), rooms=rooms[rows])] if len(rows) else []
                )
            if not splits[split]:
                raise PointNetError(f"{dataset.path}: --test_area {test_area} leaves the {split} split empty")
    return dataclasses.replace(
        dataset, splits=splits, class_names=dataset.class_names or classes, category_names=categories
    )


def _read_description(path: Path) -> dict:
    """What `prepare` recorded. Other people's shards have no such file."""
    if not path.exists():
        return {}
    try:
        described = json.loads(path.read_bytes())
        if described["format_version"] > FORMAT_VERSION:
            raise PointNetError(f"format version {described['format_version']} is newer than this release; upgrade")
        if described.get("columns"):
            parse_layout(described["columns"])
        spec = CloudSpec(**{name: value for name, value in described.items() if name in vars(CloudSpec())})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise PointNetError(f"{path}: cannot be used as the description of these shards: {error}") from error
    drawn_with = (described.get("seed", 0), described.get("test_fraction", 0.2))  # version 1 does not record them
    flags = {
        "official": described.get("official_modelnet40") is True,
        "up_axis_given": described.get("up_axis_given", True),
    }
    return {"spec": spec, "drawn_with": drawn_with, **flags}
