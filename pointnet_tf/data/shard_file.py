"""Opening one HDF5 shard, and checking its keys, shapes and labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np

from pointnet_tf.data.names import NAMES_FILE
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import UNLABELLED

MAX_UNNAMED_CLASSES = 10_000
VALUES_KEY = "target_values"


@dataclass(frozen=True)
class Shard:
    path: Path
    labels: np.ndarray  # [S] int64: each shape's class or, where points are labelled, its category
    points: int
    width: int
    point_key: str | None = None  # the array that labels each point
    counts: Counter[tuple[int, int]] = field(default_factory=Counter)  # of labelled points, by category and class
    rooms: np.ndarray | None = None  # where the split has only some of the file's blocks: their rooms,
    rows: np.ndarray | None = None  # and their rows
    values: np.ndarray | None = None  # [S, T], to regress

    @property
    def task(self) -> str:
        return {None: "classify" if self.values is None else "regress", "pid": "parts", "label": "scenes"}[
            self.point_key
        ]


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    try:
        with path.open("rb") as raw, h5py.File(raw) as file:  # by name, HDF5 would want a lock that others may hold
            yield file
    except PointNetError:
        raise
    except (OSError, RuntimeError, KeyError, ValueError, TypeError, MemoryError) as error:
        raise PointNetError(f"{path}: not a readable HDF5 file ({error})") from error


def check(path: Path, names: Sequence[str] | None, rows: np.ndarray | None = None) -> Shard:
    with opened(path) as file:
        key: str | None
        for key in ("data", "label", *["pid"] * ("pid" in file)):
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
        key = "pid" if "pid" in file else "label" if file["label"].shape == shape[:2] and shape[1] > 1 else None
        if key == "pid" and file[key].shape != shape[:2]:
            raise PointNetError(
                f"{path}: expected a `pid` for each point, {list(shape[:2])}; found {list(file[key].shape)}"
            )
        if key != "label" and file["label"].shape not in ((shape[0],), (shape[0], 1)):
            raise PointNetError(
                f"{path}: expected one `label` for each of {shape[0]} shapes, or for each of their points; "
                f"found {list(file['label'].shape)}"
            )
        labels = np.zeros(shape[0]) if key == "label" else file["label"][()].reshape(-1)
        labels = _checked_labels(path, labels, None if key else names, 0)
        if not key:
            values = file[VALUES_KEY][()] if VALUES_KEY in file else None
            if values is not None and (values.shape != (shape[0], len(names or ())) or not np.isfinite(values).all()):
                raise PointNetError(f"{path}: expected finite `{VALUES_KEY}`, for each shape and line of {NAMES_FILE}")
            return Shard(path, labels, shape[1], shape[2], values=values)
        chosen = slice(None) if rows is None else rows
        of_points, labels = _checked_labels(path, file[key][()], names, UNLABELLED)[chosen], labels[chosen]
    counts: Counter[tuple[int, int]] = Counter()
    for category in np.unique(labels).tolist():
        found = np.bincount(of_points[labels == category].ravel() + 1)[1:]
        counts.update({(category, int(label)): int(found[label]) for label in np.flatnonzero(found)})
    return Shard(path, labels, shape[1], shape[2], key, counts, rows=rows)


def _checked_labels(path: Path, labels: np.ndarray, names: Sequence[str] | None, lowest: int) -> np.ndarray:
    count = len(names) if names else MAX_UNNAMED_CLASSES
    for bad in np.argwhere(~((labels >= lowest) & (labels < count) & (labels == np.round(labels))))[:1]:
        reason = f", as {NAMES_FILE} has {count} names" if names else ""
        raise PointNetError(
            f"{path}: shape {bad[0]} has label {labels[tuple(bad)]}; "
            f"expected a whole number from 0 to {count - 1}{reason}"
        )
    return labels.astype(np.int64)
