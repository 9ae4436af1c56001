"""Labelled clouds in memory as a source of shards."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pointnet_tf.data.sources import Entry, Listing, settle_given_splits, split_of
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import POINT_TASKS

Labelled = tuple[Any, Any]  # clouds, [S, N, C] or a list of [N, C], and a name or integer for each, or an array
Arrays = Mapping[str, Labelled] | Labelled  # by split, or to be split


def has_point_labels(source: Arrays) -> bool:
    """Whether each cloud has an array of labels."""
    pair = next(iter(source.values()), ()) if isinstance(source, Mapping) else source
    return (
        isinstance(pair, tuple | list)
        and len(pair) == 2
        and np.iterable(pair[1])
        and np.size(next(iter(pair[1]), 0)) > 1
    )


def labelled(pair: Labelled, what: str = "the data", task: str = "") -> tuple[Sequence[Any], list[Any]]:
    """The clouds, and their labels as Python's text or integers, as an array for each, or to regress as tuples."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise PointNetError(f"{what} must be a pair (clouds, labels)")
    if task == "regress":
        values = np.asarray(pair[1])
        if (
            values.dtype.kind not in "iuf"
            or values.ndim not in (1, 2)
            or not 0 < len(values) == len(pair[0])
            or not np.isfinite(values).all()
        ):
            raise PointNetError(
                f"{what} needs one finite number, or one row of them, for each of {len(pair[0])} clouds"
            )
        return pair[0], list(map(tuple, values.reshape(len(values), -1).astype(float).tolist()))
    if has_point_labels(pair):
        if len(pair[0]) != len(pair[1]):
            raise PointNetError(
                f"{what} has {len(pair[0])} clouds and {len(pair[1])} arrays of labels; expected one each"
            )
        return pair[0], list(map(np.asarray, pair[1]))
    clouds, labels = pair[0], np.asarray(pair[1])
    if labels.shape not in ((len(clouds),), (len(clouds), 1)) or not len(clouds):
        raise PointNetError(
            f"{what} has {len(clouds)} clouds and labels of shape {list(labels.shape)}; expected one each"
        )
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise PointNetError(
            f"{what} has labels that are not whole numbers or names; for measured values, give task='regress'"
        )
    labels = labels.ravel().astype(int if labels.dtype.kind in "iufb" else str)
    if bad := [
        name for name in set(labels.tolist()) if len(str(name).splitlines()) != 1 or str(name) != str(name).strip()
    ]:
        raise PointNetError(f"{what} has the label {bad[0]!r}; a name must be one line, with no blanks around it")
    return clouds, labels.tolist()


def list_arrays(source: Arrays, task: str) -> tuple[Listing, list[str], list[Any]]:
    """The entries, the class names, and each entry's cloud with any labels of its points.

    Integer labels keep their order, so label 2 is logit 2.
    """
    entries, clouds, classes, of_points = [], [], set(), task in POINT_TASKS
    for key, pair in source.items() if isinstance(source, Mapping) else [("train", source)]:
        if not split_of(key):
            raise PointNetError(f"the splits are train, val and test; got {key!r}")
        some, labels = labelled(pair, key, task)
        if isinstance(labels[0], np.ndarray) != of_points:
            raise PointNetError(
                f"{key} has a label for each {'cloud' if of_points else 'point'}, which is not the task"
            )
        clouds += [(cloud, label if of_points else None) for cloud, label in zip(some, labels, strict=True)]
        values = labels if task == "regress" else [()] * len(labels)
        labels = labels if task == "classify" else [""] * len(labels)
        entries += [
            Entry(f"{key}[{row}]", str(label), split_of(key), (), values[row]) for row, label in enumerate(labels)
        ]
        classes |= set(labels)
    if len(widths := {len(entry.values) for entry in entries}) > 1:
        raise PointNetError(f"the splits have {min(widths)} and {max(widths)} values a cloud")
    listing = Listing(entries, target_names=[f"value {at}" for at in range(max(widths))])
    settle_given_splits(listing)
    return (
        listing,
        list(dict.fromkeys(map(str, sorted(classes, key=lambda name: (isinstance(name, str), name))))),
        clouds,
    )
