"""`prepare`: from any source to shards."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import demo, download, folders
from pointnet_tf.data.conversion import convert_arrays, convert_files
from pointnet_tf.data.from_arrays import Arrays, has_point_labels
from pointnet_tf.data.readers.fields import channels_of, parse_layout
from pointnet_tf.data.shard_writer import Report, Target, write_shards
from pointnet_tf.data.shards import DEFAULT_DATA_DIR
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import MAX_NUM_POINT, POINT_TASKS, CloudSpec, check_count


def prepare(
    source: str | os.PathLike[str] | Arrays,
    data_dir: str | os.PathLike[str] = DEFAULT_DATA_DIR,
    *,
    task: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    label_field: str | int | Sequence[str] | None = None,
    ignore_label: str | int | Sequence[str | int] | None = None,
    num_point: int = 2048,
    up_axis: str | None = None,
    channels: str | Sequence[str] | None = None,
    normalize: str | None = None,
    overwrite: bool = False,
    seed: int = 0,
    test_fraction: float = 0.2,
    skip_bad: bool = False,
    workers: int | None = None,
    archive: str | os.PathLike[str] | None = None,
    url: str | None = None,
    sha256: str | None = None,
) -> Report:
    """Writes shards to `data_dir` from a folder or zip with a folder for each class or a table of `labels`.

    There are also the sources `demo` and `modelnet40`, and `(clouds, labels)` or a dictionary of such pairs by split.
    For the `task` parts or scenes, a folder holds files with labelled points.

    The keywords are the flags of `pointnet-tf prepare`. `archive` is a zip of the official ModelNet40 shards on disk.
    """
    check_count("num_point", num_point, MAX_NUM_POINT)
    if not 0 < test_fraction < 1 or seed < 0:
        raise PointNetError(f"test_fraction must be between 0 and 1, and seed at least 0; got {test_fraction}, {seed}")
    on_disk = isinstance(source, str | os.PathLike)
    task = task or ("parts" if not on_disk and has_point_labels(source) else "classify")  # type: ignore[arg-type]
    if task not in POINT_TASKS and ignore_label is not None:
        raise PointNetError("--ignore_label is for labelled points; give --task parts or scenes")
    if labels and (task in POINT_TASKS or not on_disk or source in ("demo", "modelnet40")):
        raise PointNetError("--labels gives each file of a folder or zip a class, or with --task regress its values")
    if task != "classify" and on_disk and source in ("demo", "modelnet40"):
        raise PointNetError(f"{source} has only classes, so it is not for --task {task}")
    listed = (
        ignore_label.split(",")
        if isinstance(ignore_label, str)
        else np.ravel([] if ignore_label is None else ignore_label)
    )
    layout = parse_layout(channels or "xyz")
    spec = CloudSpec(
        channels=tuple(channels_of(layout)),
        columns=layout,
        normalize="none" if task == "scenes" else normalize or ("center" if task == "regress" else "sphere"),
        up_axis=up_axis or "y",
        format_axes=True,
        task=task,
        label_field=None if label_field is None else ",".join(map(str, np.ravel(label_field))),
    )
    target = Target(
        Path(data_dir).expanduser(),
        num_point,
        spec,
        overwrite,
        seed,
        test_fraction,
        ignored=tuple(str(code).strip() for code in listed),
    )
    target.existing_files()
    unsettled = dataclasses.replace(
        target, spec=dataclasses.replace(spec, up_axis=up_axis or geometry.UNKNOWN_AXIS), up_axis_given=bool(up_axis)
    )
    reading = (unsettled, layout if channels else (), skip_bad, workers)
    if not isinstance(source, str | os.PathLike):
        return convert_arrays(source, *reading)
    path = Path(source).expanduser()
    try:
        if source == "demo":
            return write_shards(target, Report(demo.CLASS_NAMES), demo.shapes(target))
        if source == "modelnet40":
            return download.prepare_modelnet40(target, Path(archive) if archive else None, url, sha256)
        if download.holds_shards(path):
            return download.prepare_modelnet40(target, path)
        return convert_files(folders.FolderOrZip(path), Path(labels).expanduser() if labels else None, *reading)
    finally:
        folders.release_zip()
