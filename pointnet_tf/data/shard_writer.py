"""Writes clouds as the original's HDF5 shards, with their list files and a description."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from pointnet_tf import atomic, geometry
from pointnet_tf.data.folders import printable
from pointnet_tf.data.names import NAMES_FILE
from pointnet_tf.data.shard_file import VALUES_KEY
from pointnet_tf.data.shards import DESCRIPTION_FILE, FORMAT_VERSION, SPLITS
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import CloudSpec

SHARD_SHAPES = 2048
_CHUNK_POINTS = 1 << 20
_SHARD_VALUES = 2**25  # a shard is built in memory, so very large clouds get smaller shards
# Stored as they are, with zlib's checksum. HDF5's own, Fletcher-32, passes a chunk that has been wiped to zeros.
_CHECKED = {"compression": "gzip", "compression_opts": 0}
_OUR_FILES = re.compile(r"(train|val|test)_files\.txt|shape_names\.txt|dataset\.json|shard_(train|val|test)_\d+\.h5")


class Shape(NamedTuple):
    split: str
    label: int
    source: str
    cloud: np.ndarray  # [P, C]
    group: int | None = None  # shared by copies of one shape
    point_labels: np.ndarray | None = None  # [P] classes; `label` is then the category
    values: tuple[float, ...] = ()  # to regress; `label` is then 0


@dataclass
class Report:
    """What `prepare` wrote, and what the user should know about it. Printed, it is a table of the classes."""

    class_names: Sequence[str]
    counts: Counter[tuple[str, int]] = field(default_factory=Counter)  # by (split, label)
    spec: CloudSpec = field(default_factory=CloudSpec)
    notes: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # "file: cause"
    points: Counter[tuple[str, int]] = field(default_factory=Counter)  # labelled ones, by (split, class)
    target_names: Sequence[str] = ()  # of the values to regress

    def __str__(self) -> str:
        splits = [split for split in SPLITS if any(split == written for written, _ in self.counts)]
        rows = [["values" if self.target_names else "class", *splits]]
        for label, name in enumerate([", ".join(self.target_names)] if self.target_names else self.class_names):
            rows.append([printable(name), *(str((self.points or self.counts)[split, label]) for split in splits)])
        width = max(len(row[0]) for row in rows)
        return "\n".join(
            f"{name:<{width}} " + "".join(f"{cell:>{12 if self.points else 8}}" for cell in cells)
            for name, *cells in rows
        )


@dataclass(frozen=True)
class Target:
    """Where a set of shards goes, what its clouds are like, and how its split is drawn."""

    data_dir: Path
    num_point: int = 2048
    spec: CloudSpec = field(default_factory=CloudSpec)
    overwrite: bool = False
    seed: int = 0
    test_fraction: float = 0.2
    up_axis_given: bool = True
    official: bool = False  # the points are those of the paper's ModelNet40, by their archive's checksum
    ignored: tuple[str, ...] = ()  # the codes or names of unlabelled points

    def existing_files(self) -> list[Path]:
        """The files of an earlier set, which only `overwrite` allows."""
        if not self.data_dir.exists():
            return []
        if not self.data_dir.is_dir():
            raise PointNetError(f"{self.data_dir} is a file; --data_dir must be a folder")
        found = sorted(path for path in self.data_dir.iterdir() if _OUR_FILES.fullmatch(path.name))
        if found and not self.overwrite:
            raise PointNetError(
                f"{self.data_dir} already holds {found[0].name}; choose another --data_dir, or pass --overwrite"
            )
        return found


def write_shards(
    target: Target, report: Report, shapes: Iterable[Shape], needed: Sequence[str] = ("train", "test")
) -> Report:
    """Stores the shapes in the order given, and returns `report` with their counts.

    Nothing takes its final name, and an earlier set is untouched, until `shapes` has ended without an error.
    """
    old_files = target.existing_files()
    report.spec = target.spec
    shards: dict[str, list[Path]] = {split: [] for split in SPLITS}
    per_shard = max(1, min(SHARD_SHAPES, _SHARD_VALUES // (target.num_point * geometry.width(target.spec.channels))))
    per_shard = 1 if target.spec.task == "scenes" else per_shard  # which differ in their numbers of points
    label_type = np.min_scalar_type(len(report.class_names))
    # The stack renames in reverse order, so the lists come before the shards: until the last one, a reader misses it.
    with ExitStack() as pending:

        def scratch(name: str) -> Path:
            return pending.enter_context(atomic.replacing(target.data_dir / name))

        for split, of_split in groupby(shapes, key=lambda shape: shape.split):
            for _, numbered in groupby(enumerate(of_split), key=lambda pair: pair[0] // per_shard):
                shards[split].append(target.data_dir / f"shard_{split}_{len(shards[split])}.h5")
                _write_shard(scratch(shards[split][-1].name), (shape for _, shape in numbered), label_type, report)
        for split, paths in shards.items():
            if paths:
                _write_lines(scratch(f"{split}_files.txt"), [path.as_posix() for path in paths])
            elif split in needed:
                raise PointNetError(f"there are no {split} shapes, so nothing was written to {target.data_dir}")
        _write_lines(scratch(NAMES_FILE), report.target_names or report.class_names)
        description = {
            "format_version": FORMAT_VERSION,
            **vars(target.spec),
            "up_axis_given": target.up_axis_given,
            "seed": target.seed,
            "test_fraction": target.test_fraction,
            "official_modelnet40": target.official,
        }
        _write_lines(scratch(DESCRIPTION_FILE), [json.dumps(description)])
        for path in sorted(old_files, key=lambda path: path.suffix != ".h5"):
            path.unlink()
    return report


def _write_shard(path: Path, shapes: Iterable[Shape], label_type: np.dtype, report: Report) -> None:
    """With checksums on the values and, by HDF5 1.8's format, on the headers. A lost chunk reads as no valid value."""
    labels: list[int] = []
    sources, groups, of_points, measured = [], [], [], []
    image = io.BytesIO()  # HDF5 crashes after a failed write, so a full disk must meet Python instead
    with h5py.File(image, "w", libver=("v108", "v108")) as shard:
        for shape in shapes:
            if not labels:
                size = shape.cloud.shape
                growing = {"maxshape": (None, *size), "chunks": (1, min(size[0], _CHUNK_POINTS), size[1])}
                data = shard.create_dataset("data", (0, *size), "f4", fillvalue=np.nan, **growing, **_CHECKED)
            data.resize(len(labels) + 1, axis=0)
            data[len(labels)] = shape.cloud
            labels.append(int(shape.label))
            groups.append(shape.group)
            measured.append(shape.values)
            sources.append(printable(shape.source))
            report.counts[shape.split, labels[-1]] += 1
            if shape.point_labels is not None:
                of_points.append(shape.point_labels)
                report.points.update(
                    {(shape.split, at): int(n) for at, n in enumerate(np.bincount(shape.point_labels + 1)[1:])}
                )
        arrays = {"label": np.array(labels, label_type)[:, None]}
        if of_points:  # under the original's names
            arrays["label" if report.spec.task == "scenes" else "pid"] = np.array(of_points, np.int16)
        for key, values in arrays.items():
            shard.create_dataset(key, data=values, fillvalue=np.iinfo(values.dtype).max, **_CHECKED)
        if measured[0]:
            shard.create_dataset(VALUES_KEY, data=np.array(measured, float), fillvalue=np.nan, **_CHECKED)
        shard["source"] = np.array(sources, h5py.string_dtype())
        if None not in groups:
            shard.create_dataset("group", data=np.array(groups, np.int64), **_CHECKED)
    path.write_bytes(image.getbuffer())


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{printable(line)}\n" for line in lines), encoding="utf-8", newline="\n")
