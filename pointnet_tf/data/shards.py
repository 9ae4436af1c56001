"""Finding a set of HDF5 shards, and reading it with every check that can name a bad file."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.names import NAMES_FILE, read_class_names, read_lines
from pointnet_tf.data.readers.fields import parse_layout
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import CloudSpec, numbered_classes

FORMAT_VERSION = 2
DEFAULT_DATA_DIR = "data/modelnet40_ply_hdf5_2048"  # where the original keeps its shards
DESCRIPTION_FILE = "dataset.json"
SPLITS = ("train", "val", "test")
MAX_UNNAMED_CLASSES = 10_000
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|test)(?:ing)?", re.IGNORECASE)
_BLOCK_VALUES = 2**21  # read at a time

_HOW_TO_GET_DATA = """Point --data_dir at your shards, or make some with one of:
  pointnet-tf prepare demo --data_dir {0}         generated shapes, no network
  pointnet-tf prepare my_scans/ --data_dir {0}    your own files, a folder per class
  pointnet-tf prepare modelnet40 --data_dir {0}   downloads the official shards"""


@dataclass(frozen=True)
class Shard:
    path: Path
    labels: np.ndarray  # [S] int64
    points: int
    width: int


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

    def shards(self, split: str) -> list[Shard]:
        shards = [shard for shard in self.splits[split] if len(shard.labels)]
        if not shards:
            raise PointNetError(f"{self.path}: the {split} split is empty; expected shapes listed in {split}_files.txt")
        return shards

    def labels(self, split: str) -> np.ndarray:
        return np.concatenate([shard.labels for shard in self.shards(split)])

    def sources(self, split: str) -> list[str]:
        """The file that each shape came from or, where that is not recorded, its shard and row."""
        found: list[str] = []
        for shard in self.shards(split):
            with _opened(shard.path) as file:
                rows = (f"{shard.path.name}[{row}]" for row in range(len(shard.labels)))
                found += file["source"].asstr()[:].tolist() if self.spec and "source" in file else rows
        return found

    def groups(self, split: str) -> np.ndarray | None:
        """A number for each shape that its copies share, if `prepare` looked for copies."""
        found = []
        for shard in self.shards(split):
            with _opened(shard.path) as file:
                if not self.spec or "group" not in file:
                    return None
                found.append(file["group"][:])
        return np.concatenate(found)

    def names(self) -> tuple[str, ...]:
        """The class names, or numbers up to the highest label."""
        labels = [shard.labels.max(initial=0) for shards in self.splits.values() for shard in shards]
        return self.class_names or numbered_classes(max(labels) + 1)

    def all_channels(self) -> tuple[str, ...]:
        """What to train on when the user does not say."""
        shard = self.shards("train")[0]
        if not self.spec and shard.width != 3:
            raise PointNetError(
                f"{shard.path}: `data` has {shard.width} values a point and nothing says what they are. "
                "Name them with --channels, such as xyz,normal or xyz,rgb, or use --channels xyz for the first three"
            )
        return self.spec.channels if self.spec else ("xyz",)

    def blocks(self, split: str, num_point: int, channels: Sequence[str]) -> Iterator[np.ndarray]:
        """The first `num_point` points of each shape in order, as finite float64 blocks [S, num_point, C].

        Where the set does not record its channels, `channels` also names its columns.
        """
        for shard in self.shards(split):
            if num_point > shard.points:
                raise PointNetError(
                    f"{shard.path}: {num_point} points a shape were asked for, but it stores {shard.points}; "
                    f"use --num_point {shard.points} or fewer"
                )
        for shard in self.shards(split):
            with _opened(shard.path) as file:
                sources = self._locate(file, shard, channels)
                step = max(1, _BLOCK_VALUES // (num_point * shard.width))
                for start in range(0, len(shard.labels), step):
                    stored = {key: file[key][start : start + step, :num_point] for key in {key for key, _ in sources}}
                    block = np.concatenate([stored[key][..., span] for key, span in sources], axis=-1, dtype=np.float64)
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
        if getattr(file.get("normal"), "shape", None) == (len(shard.labels), shard.points, 3):
            places.setdefault("normal", ("normal", slice(3)))  # the official shards keep them apart
        if missing := [name for name in channels if name not in places]:
            raise PointNetError(f"{shard.path}: the channel {missing[0]} is needed, but it has only {','.join(places)}")
        return [places[name] for name in geometry.xyz_first(channels)]


def open_dataset(data_dir: str | Path, splits: Sequence[str] = ("train", "test")) -> Dataset:
    """Finds the shards and checks their keys, shapes and labels. Points are checked as `Dataset.blocks` reads them.

    `data_dir` is a folder, or one shard of a train and test pair, which picks it among ScanObjectNN's variants.
    """
    path = Path(data_dir)
    folder = path.parent if path.is_file() else path
    files = {split: _pair(path, split) if path.is_file() else _find(folder, split) for split in splits}
    if not any(files.values()) and not any((folder / f"{split}_files.txt").exists() for split in splits):
        found = "holds no shards" if path.exists() else "does not exist"
        if path.is_dir() and any(path.glob("*.h5")):
            found = f"has .h5 files, but no {splits[0]}_files.txt and none with {splits[0]} in its name"
        raise PointNetError(f"{path} {found}. {_HOW_TO_GET_DATA.format('shards' if path.exists() else path)}")
    names = read_class_names(folder / NAMES_FILE) if (folder / NAMES_FILE).exists() else None
    description = _read_description(folder / DESCRIPTION_FILE)
    if description and "train" in splits and (folder / "val_files.txt").exists():
        files["val"] = _find(folder, "val")
    shards = {split: [_check(file, names) for file in paths] for split, paths in files.items()}
    every = [shard for split in shards.values() for shard in split]
    for shard in every:
        if shard.width != every[0].width:
            raise PointNetError(f"{shard.path}: {shard.width} values a point, but {every[0].path} has {every[0].width}")
    return Dataset(path, shards, names, **description)


def _find(folder: Path, split: str) -> list[Path]:
    listing = folder / f"{split}_files.txt"
    if listing.exists():
        return [_listed(listing, entry) for entry in read_lines(listing)]
    files = [file for file in folder.glob("*.h5") if _split_in(file) == split and not file.name.startswith(".")]
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))
    if len(files) > 1 and all("_objectdataset" in file.name for file in files):
        raise PointNetError(
            f"{folder} holds several variants of ScanObjectNN, which must not be mixed. Pick one:\n"
            + "\n".join(f"  --data_dir {file}" for file in files)
        )
    return files


def _split_in(file: Path) -> str | None:
    """The split that a file is named for. Of `latest_train.h5` that is train, and of `train_test.h5` test."""
    words = _SPLIT_WORD.findall(file.name)
    return words[-1].lower() if words else None


def _pair(shard: Path, split: str) -> list[Path]:
    """The file of `split` whose name differs from that of `shard` in the split alone."""
    files = (shard.with_name(_SPLIT_WORD.sub(word, shard.name)) for word in (split, f"{split}ing"))
    return [file for file in files if _split_in(file) == split and file.is_file()][:1]


def _listed(listing: Path, entry: str) -> Path:
    """Entries are often relative to a root that has since moved, so the longest tail found beside the list counts."""
    parts = PureWindowsPath(entry).parts  # splits at both kinds of slash
    beside = [listing.parent.joinpath(*parts[start:]) for start in range(len(parts)) if not parts[start].endswith("\\")]
    for candidate in [*beside, Path(entry.replace("\\", "/"))]:
        if candidate.is_file():
            return candidate
    raise PointNetError(f"{listing} lists {entry}, but there is no such file beside it")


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


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with path.open("rb") as raw, h5py.File(raw) as file:  # by name, HDF5 would want a lock that others may hold
            yield file
    except PointNetError:
        raise
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, MemoryError) as error:
        raise PointNetError(f"{path}: not a readable HDF5 file ({error})") from error


def _check(path: Path, names: Sequence[str] | None) -> Shard:
    with _opened(path) as file:
        for key in ("data", "label"):
            if not isinstance(file.get(key), h5py.Dataset):
                raise PointNetError(f"{path}: expected an array `{key}`; it has {', '.join(map(str, file)) or 'none'}")
            if file[key].dtype.kind not in "iuf":
                raise PointNetError(f"{path}: expected numbers in `{key}`, found {file[key].dtype}")
            # `prepare` checksums chunks by gzip at level 0. HDF5 does not checksum its chunk index, so reject a chunk
            # that is marked to skip the filter.
            if file[key].compression_opts == 0 and file[key].id.chunk_iter(lambda chunk: chunk.filter_mask or None):
                raise PointNetError(f"{path}: the index of `{key}` is damaged")
        shape = file["data"].shape
        if len(shape) != 3 or not 3 <= shape[2] <= 16:
            raise PointNetError(f"{path}: expected `data` as [shapes, points, 3 to 16 values], found {list(shape)}")
        if file["label"].shape not in ((shape[0],), (shape[0], 1)):
            raise PointNetError(
                f"{path}: expected one `label` for each of {shape[0]} shapes, found {list(file['label'].shape)}"
            )
        labels = file["label"][()].reshape(-1)
    count = len(names) if names else MAX_UNNAMED_CLASSES
    bad = np.flatnonzero(~((labels >= 0) & (labels < count) & (labels == np.round(labels))))
    if len(bad):
        reason = f", as {NAMES_FILE} has {count} names" if names else ""
        raise PointNetError(
            f"{path}: shape {bad[0]} has label {labels[bad[0]]}; expected a whole number from 0 to {count - 1}{reason}"
        )
    return Shard(path, labels.astype(np.int64), shape[1], shape[2])
