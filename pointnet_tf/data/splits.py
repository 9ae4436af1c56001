"""Draws the test split of a source that gives none, so that it stays put as the set grows and shares no shape."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pointnet_tf.data.ranges import to_unit_range
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.samples import Sample, coordinates
from pointnet_tf.data.sources import Entry
from pointnet_tf.geometry.sampling import gather
from pointnet_tf.geometry.spec import CloudSpec

_QUANTILES = np.linspace(0, 1, 17)
_ROUNDING = 5e-4  # of a shape's size: the least by which the fingerprints of copies may differ


def fingerprint(scan: Scan, sample: Sample, with_size: bool) -> np.ndarray:
    """Numbers that copies of a shape share, in any format, row order, offset and rotation, and unless `with_size` unit.

    They are the count of its points, their distances from the centre and from the farthest point, and the mean of each
    colour that is used, as the same points in another colour are another object. The first number is how far
    rounding may have moved the others.
    """
    shades = [
        to_unit_range(gather(scan.channels[name], sample.rows), kind, sample.extremes[kind], CloudSpec()).mean(axis=0)
        for name, kind in sample.kinds.items()
    ]
    xyz = coordinates(scan, sample.rows)
    steps = np.diff(np.sort(xyz[:, 0]))
    step = steps[steps > 0].min(initial=np.inf) if scan.triangles is None else 0  # of the stored coordinates
    xyz = xyz - xyz.mean(axis=0)
    radii = np.linalg.norm(xyz, axis=1)
    distances = np.quantile([radii, np.linalg.norm(xyz - xyz[radii.argmax()], axis=1)], _QUANTILES, axis=1)
    size = radii.max() or 1
    levels = np.log(np.hstack([size if with_size else 1, *(shade + 1e-6 for shade in shades)]))
    tolerance = max(min(1.5 * step / size, 0.3 / len(xyz) ** 0.5, 0.02), _ROUNDING)  # another scan differs by more
    return np.r_[tolerance, radii.mean() / size + np.log(len(xyz)) / 2, distances.ravel() / size, levels]


def exact_fingerprint(digest: bytes) -> np.ndarray:
    """One that only files with this digest share: a tolerance of a half, and whole numbers."""
    return np.r_[0.5, np.frombuffer(digest[:16], np.uint32)]


def group_copies(fingerprints: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """[S, K] -> [S]: a number for each shape, which its copies share, and any others with the same of `names`."""
    firsts: dict[str | int, int] = {}
    groups = np.array([firsts.setdefault(name or at, at) for at, name in enumerate(names)])
    order = np.argsort(fingerprints[:, 1])
    tolerances, numbers = fingerprints[order, 0], fingerprints[order, 1:]
    starts, stops = (np.searchsorted(numbers[:, 0], numbers[:, 0] + side * tolerances) for side in (-1, 1))
    for own, tolerance, start, stop in zip(numbers, tolerances, starts, stops, strict=True):
        same = groups[order[start:stop][np.abs(numbers[start:stop] - own).max(axis=1) <= tolerance]]
        if len(set(same)) > 1:
            groups[np.isin(groups, same)] = same[0]
    return groups


def draw_splits(
    entries: Sequence[Entry],
    digests: Sequence[bytes],
    groups: np.ndarray,
    earlier: Mapping[str, str],
    fraction: float,
    seed: int,
) -> list[str]:
    """Each entry's split. One that has none takes that of its copies, the `earlier` one of its name, or else a lot.

    The lot comes from the digest of the file's bytes, so other files and a new name do not change it. A class still
    gets a shape on each side where it can.
    """
    members = defaultdict(list)
    for at in sorted(range(len(entries)), key=lambda at: (len(entries[at].name), entries[at].name)):
        members[groups[at]].append(at)  # the original first: a copy's name is usually longer
    sides, lots = {}, {}
    for group, rows in members.items():
        if known := {entries[at].split or earlier.get(entries[at].name, "") for at in rows} - {""}:
            sides[group] = "train" if "train" in known else "test"
        else:
            lots[group] = int.from_bytes(hashlib.sha256(b"%d " % seed + digests[rows[0]]).digest()[:8]) / 2**64
            sides[group] = "test" if lots[group] < fraction else "train"
    by_class = defaultdict(set)
    for entry, group in zip(entries, groups, strict=True):
        by_class[entry.class_name].add(group)
    for _, own in sorted(by_class.items()):
        if free := sorted(own & lots.keys(), key=lots.__getitem__):
            if len(own) > 1 and all(sides[group] == "train" for group in own):
                sides[free[0]] = "test"
            elif all(sides[group] == "test" for group in own):
                sides[free[-1]] = "train"
    return [entry.split or sides[group] for entry, group in zip(entries, groups, strict=True)]
