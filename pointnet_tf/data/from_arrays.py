"""Labelled clouds in memory as a source of shards."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pointnet_tf.data.sources import Entry, Listing, settle_given_splits, split_of
from pointnet_tf.errors import PointNetError

Labelled = tuple[Any, Any]  # clouds, [S, N, C] or a list of [N, C], and a name or integer for each
Arrays = Mapping[str, Labelled] | Labelled  # by split, or to be split


def labelled(pair: Labelled, what: str = "the data") -> tuple[Sequence[Any], list[Any]]:
    """The clouds, and their labels as Python's text or integers."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise PointNetError(f"{what} must be a pair (clouds, labels)")
    clouds, labels = pair[0], np.asarray(pair[1])
    if labels.shape not in ((len(clouds),), (len(clouds), 1)) or not len(clouds):
        raise PointNetError(
            f"{what} has {len(clouds)} clouds and labels of shape {list(labels.shape)}; expected one each"
        )
    if labels.dtype.kind == "f" and (labels % 1 != 0).any():
        raise PointNetError(f"{what} has labels that are not whole numbers or names")
    labels = labels.ravel().astype(int if labels.dtype.kind in "iufb" else str)
    if bad := [
        name for name in set(labels.tolist()) if len(str(name).splitlines()) != 1 or str(name) != str(name).strip()
    ]:
        raise PointNetError(f"{what} has the label {bad[0]!r}; a name must be one line, with no blanks around it")
    return clouds, labels.tolist()


def list_arrays(source: Arrays) -> tuple[Listing, list[str], list[Any]]:
    """The entries, the class names, and each entry's cloud. Integer labels keep their order, so label 2 is logit 2."""
    entries, clouds, classes = [], [], set()
    for key, pair in source.items() if isinstance(source, Mapping) else [("train", source)]:
        if not split_of(key):
            raise PointNetError(f"the splits are train, val and test; got {key!r}")
        some, labels = labelled(pair, key)
        entries += [Entry(f"{key}[{row}]", str(label), split_of(key)) for row, label in enumerate(labels)]
        clouds += list(some)
        classes |= set(labels)
    listing = Listing(entries)
    settle_given_splits(listing)
    return (
        listing,
        list(dict.fromkeys(map(str, sorted(classes, key=lambda name: (isinstance(name, str), name))))),
        clouds,
    )
