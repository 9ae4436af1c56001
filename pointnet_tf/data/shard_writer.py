"""Writes clouds as the original's HDF5 shards, with their list files and a description."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from pointnet_tf import atomic
from pointnet_tf.data.clouds import printable
from pointnet_tf.errors import PointNetError

FORMAT_VERSION = 1
SHARD_SHAPES = 2048
SPLITS = ("train", "test")
_OUR_FILES = re.compile(r"(train|test)_files\.txt|shape_names\.txt|dataset\.json|shard_(train|test)_\d+\.h5")


class Shape(NamedTuple):
    split: str
    label: int
    source: str
    cloud: np.ndarray  # [P, C]


@dataclass(frozen=True)
class Target:
    """Where a set of shards goes, and what its clouds are like."""

    data_dir: Path
    num_point: int = 2048
    channels: tuple[str, ...] = ("xyz",)  # xyz first
    up_axis: str = "y"
    normalize: str = "sphere"
    overwrite: bool = False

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


def write_shards(target: Target, class_names: Sequence[str], shapes: Iterable[Shape]) -> Counter[tuple[str, int]]:
    """Stores the shapes, one at a time and in the order given, and returns their counts by (split, label).

    Nothing takes its final name, and an earlier set is untouched, until `shapes` has ended without an error.
    """
    old_files = target.existing_files()
    counts: Counter[tuple[str, int]] = Counter()
    shards: dict[str, list[Path]] = {split: [] for split in SPLITS}
    label_type = np.min_scalar_type(len(class_names) - 1)
    with ExitStack() as pending:  # renames in reverse order, so the list files, which make a set, appear last

        def scratch(name: str) -> Path:
            return pending.enter_context(atomic.replacing(target.data_dir / name))

        lists = {split: scratch(f"{split}_files.txt") for split in SPLITS}
        _write_lines(scratch("shape_names.txt"), class_names)
        description = {"channels": target.channels, "up_axis": target.up_axis, "normalize": target.normalize}
        _write_lines(scratch("dataset.json"), [json.dumps({"format_version": FORMAT_VERSION, **description})])
        for split, of_split in groupby(shapes, key=lambda shape: shape.split):
            for _, numbered in groupby(enumerate(of_split), key=lambda pair: pair[0] // SHARD_SHAPES):
                shards[split].append(target.data_dir / f"shard_{split}_{len(shards[split])}.h5")
                labels = _write_shard(scratch(shards[split][-1].name), (shape for _, shape in numbered), label_type)
                counts.update((split, label) for label in labels)
        for split in SPLITS:
            if not shards[split]:
                raise PointNetError(f"there are no {split} shapes, so nothing was written to {target.data_dir}")
            _write_lines(lists[split], [path.as_posix() for path in shards[split]])
        for path in sorted(old_files, key=lambda path: not path.name.endswith("_files.txt")):
            path.unlink()
    return counts


def _write_shard(path: Path, shapes: Iterable[Shape], label_type: np.dtype) -> list[int]:
    labels: list[int] = []
    sources = []
    # Through a Python file, so that a full disk is an ordinary OSError.
    with path.open("w+b") as file, h5py.File(file, "w") as shard:
        for shape in shapes:
            if not labels:
                size = shape.cloud.shape
                data = shard.create_dataset("data", (0, *size), "f4", maxshape=(None, *size), chunks=(1, *size))
            data.resize(len(labels) + 1, axis=0)
            data[len(labels)] = shape.cloud
            labels.append(shape.label)
            sources.append(printable(shape.source))
        shard["label"] = np.array(labels, label_type)[:, None]
        shard["source"] = np.array(sources, h5py.string_dtype())
    return labels


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{printable(line)}\n" for line in lines), encoding="utf-8", newline="\n")
