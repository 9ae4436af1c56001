"""Joins the scans or meshes that one file holds, each moved by its own pose."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import PointNetError


def posed(scan: Scan, linear: np.ndarray, shift: np.ndarray) -> Scan:
    """Moves the points to `linear @ point + shift`. Normals follow only a rotation."""
    channels = dict(scan.channels, xyz=list(linear @ np.array(scan.channels["xyz"]) + shift[:, None]))
    if "normal" in channels:
        channels["normal"] = list(linear @ np.array(channels["normal"]))
    return dataclasses.replace(scan, channels=channels)


def posed_station(scan: Scan, rotation: np.ndarray, position: np.ndarray) -> Scan:
    """As `posed`, for a scanner that stores a ray without a return as 0 0 0. Those stay there, and are flagged."""
    empty = ~np.logical_or.reduce([column != 0 for column in scan.channels["xyz"]])
    scan = posed(scan, rotation, position)
    for column in scan.channels["xyz"]:
        column[empty] = 0
    scan.flagged = empty if scan.flagged is None else empty | scan.flagged
    return scan


def join(parts: Sequence[Scan]) -> Scan:
    """One scan, with the channels that every part has."""
    if not parts:
        raise PointNetError("holds no points")
    if len(parts) == 1:
        return parts[0]
    channels = {}
    for name in (name for name in parts[0].channels if all(name in part.channels for part in parts)):
        pieces = [part.channels[name] for part in parts]
        if name == "rgb" and len({columns[0].dtype for columns in pieces}) > 1:
            pieces = [[_fraction(column) for column in columns] for columns in pieces]
        channels[name] = [np.concatenate(column) for column in zip(*pieces, strict=True)]
    starts = np.cumsum([0, *map(len, parts)], dtype=np.int32)
    meshes = [part.triangles + at for part, at in zip(parts, starts, strict=False) if part.triangles is not None]
    flags = [part.flagged for part in parts if part.flagged is not None]
    triangles, flagged = (np.concatenate(arrays) if arrays else None for arrays in (meshes, flags))
    return dataclasses.replace(parts[0], channels=channels, triangles=triangles, flagged=flagged)


def _fraction(column: np.ndarray) -> np.ndarray:
    return column if column.dtype.kind == "f" else column / np.float32(np.iinfo(column.dtype).max)
