"""Finds the points that a scanner wrote but the object does not have: empty pixels and strays.

It is plain array arithmetic, with no search tree, and its time grows in proportion to the number of points.
"""

from collections.abc import Iterator

import numpy as np

from pointnet_tf.geometry.patches import distance_factors

NEIGHBOURS = 3  # so a clump of up to three points is still stray
REACH = 0.35  # of the cloud's radius: a point with that many neighbours within this is part of the object
SPACINGS = 3  # in a sparse cloud, the reach is at least this many times the usual distance to the third neighbour
_BULK = 0.9  # the share of the points that decides the radius and the spacing; the rest may be strays
_FAR = 2.5  # radii from the centre
_FEW_STRAYS = 30  # with more, strays are one another's neighbours by chance, so the reach shrinks
_LANDMARKS, _SUPPORT = 256, 4096  # sample sizes: for the first, quick test, and for the close look
_BLOCK = 1 << 16  # distances held at once


def zeros_are_empty_pixels(zeros: int, others: int, distinct_others: int) -> bool:
    """Whether so many rows of 0 0 0 stand for missing points, rather than for a point of the object.

    A true point at the origin is stored about as often as any other point is.
    """
    return zeros * max(distinct_others, 1) > NEIGHBOURS * max(others, 1)


def bulk(xyz: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and the radius of the ball that holds most of [N, 3] points. Neither depends on strays or rotation."""
    inside = np.ones(len(xyz))
    for _ in range(3):
        centre = inside @ xyz / inside.sum()
        squares = squared_lengths(xyz - centre)
        limit = _bulk_limit(squares) * (1 + 1e-5)  # equal distances stay equal under rounding
        inside = (squares <= limit).astype(float)
    return centre, float(np.sqrt(limit)) or 1.0


def strays(xyz: np.ndarray) -> np.ndarray:
    """[N, 3] distinct points -> [N] booleans: those far from the object, alone or in small clumps.

    A point that a chain of points links to the object is kept, so legs, masts and wires keep their ends.
    """
    stray = np.zeros(len(xyz), bool)
    if len(xyz) <= 2 * NEIGHBOURS:
        return stray
    centre, radius = bulk(xyz)
    xyz = (xyz - centre) / radius
    outwards = np.argsort(squared_lengths(xyz))  # samples of this order do not depend on the order of the rows
    landmarks = xyz[_evenly(outwards, _LANDMARKS)]
    suspects = outwards[_neighbours(xyz, landmarks, REACH)[outwards] <= NEIGHBOURS]  # a landmark counts itself
    if not len(suspects):
        return stray

    sample = _evenly(outwards, _SUPPORT)
    least = SPACINGS * _bulk_limit(_nth_nearest(landmarks, xyz[sample], NEIGHBOURS + 1))
    support = np.flatnonzero(np.bincount(np.r_[sample, _evenly(suspects, _SUPPORT)]))
    gaps = _nth_nearest(xyz[suspects], xyz[support], NEIGHBOURS + 1)
    crowding = max(np.count_nonzero(gaps > least) / _FEW_STRAYS, 1)
    reach = max(least, REACH / np.cbrt(crowding))
    stray[suspects[gaps > reach]] = True
    if len(
        far := suspects[squared_lengths(xyz[suspects]) > _FAR**2]
    ):  # a larger clump too, if it is compact and far out
        stray[far] |= _neighbours(xyz[far], xyz[support], reach) == _neighbours(xyz[far], xyz[support], 2 * reach)

    linked = support[~stray[support]]
    while len(linked) and len(rest := np.flatnonzero(stray)):
        linked = rest[_nth_nearest(xyz[rest], xyz[linked], 1) <= reach]
        stray[linked] = False
    return stray


def _bulk_limit(values: np.ndarray) -> float:
    """The quantile `_BULK`. `np.quantile` would import masked arrays, which a cold start notices."""
    place = int(_BULK * (len(values) - 1))
    return np.partition(values, place)[place]


def _evenly(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...c,...c->...", vectors, vectors)


def _distances(points: np.ndarray, others: np.ndarray) -> Iterator[np.ndarray]:
    """The squared distances from each point to each of the others, a few rows at a time."""
    (left, right), step = distance_factors(points, others, np), _BLOCK // len(others) + 1
    for start in range(0, len(points), step):
        yield left[start : start + step] @ right


def _neighbours(points: np.ndarray, others: np.ndarray, reach: float) -> np.ndarray:
    """How many of the others are within reach of each point."""
    return np.concatenate(
        [(block < reach**2).view(np.uint8).sum(axis=1, dtype=np.uint16) for block in _distances(points, others)]
    )


def _nth_nearest(points: np.ndarray, others: np.ndarray, n: int) -> np.ndarray:
    """Each point's distance to the nth nearest of the others, among which it may be itself."""
    squares = [np.partition(block, n - 1, axis=1)[:, n - 1].copy() for block in _distances(points, others)]
    return np.sqrt(np.abs(np.concatenate(squares)))
