"""Chooses an even set of points from a scan or a surface.

Every draw is seeded, and a longer draw starts with the shorter one. So a file always gives the same cloud, and the
first n points of a cloud are the cloud of n points.
"""

import math
from bisect import bisect
from collections.abc import Sequence

import numpy as np

POOL = 8192  # candidates that are ordered by farthest point; any further ones follow in their random order
_BLOCK = 1 << 17  # rows handled at once, to keep temporary arrays in the cache
# Grids and CAD models are full of equal distances. Slightly unequal weights settle those ties, which rounding
# would otherwise settle differently for each unit and offset.
_TIE_BREAK = 0.01

Columns = Sequence[np.ndarray]  # one [N] array a coordinate


def gather(columns: Columns, rows: np.ndarray | slice) -> np.ndarray:
    """Those rows of the columns, as float64 [..., len(columns)]."""
    return np.stack([column[rows] for column in columns], axis=-1, dtype=np.float64)


def distinct_rows(xyz: Columns, usable: np.ndarray) -> np.ndarray:
    """The indices of the usable points, in file order, without those that repeat an earlier one."""
    rows = np.flatnonzero(usable)
    keys = np.zeros(len(rows), np.uint64)
    for start in range(0, len(rows), _BLOCK):  # sorting one hash is many times faster than sorting three columns
        key = keys[start : start + _BLOCK]
        for column in xyz:
            key ^= (column[rows[start : start + _BLOCK]].astype(np.float64) + 0.0).view(np.uint64)  # -0.0 is 0.0
            for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
                key ^= key >> np.uint64(31)
                key *= np.uint64(multiplier)
    if np.diff(np.sort(keys)).all():
        return rows
    order = np.argsort(keys)
    keys = keys[order]
    firsts = np.minimum.reduceat(order, np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]]))
    firsts.sort()
    return rows[firsts]


def draw_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the rows, at random and without repeats."""
    keys = np.random.default_rng(0).random(len(rows))
    lowest = np.flatnonzero(keys < (2 * count + 100) / len(rows))  # holds `count` keys, by 20 standard deviations
    return rows[lowest[np.argsort(keys[lowest], kind="stable")[:count]]]


def area_vectors(corners: np.ndarray) -> np.ndarray:
    """[T, 3, 3] corners -> [T, 3] normals, each twice as long as its triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def draw_surface(xyz: Columns, triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Uniform points on a mesh, as [count, 3] vertex indices and their weights. None if it has no area."""
    areas = np.empty(len(triangles))
    for start in range(0, len(triangles), _BLOCK):
        corners = gather(xyz, triangles[start : start + _BLOCK])
        areas[start : start + _BLOCK] = np.linalg.norm(area_vectors(corners), axis=1)
    if not areas.any():
        return None
    total = np.cumsum(areas, out=areas)
    which, radius, angle = np.random.default_rng(0).random((count, 3)).T
    radius = np.sqrt(radius)
    weights = np.stack([1 - radius, radius * (1 - angle), radius * angle], axis=1)
    return triangles[np.searchsorted(total, which * total[-1], side="right")], weights


def even_order(xyz: np.ndarray, count: int) -> np.ndarray:
    """`count` indices into [N, 3] candidates: by farthest point, then in order, then over again."""
    ordered = _farthest_points(xyz[:POOL], min(count, len(xyz), POOL))
    return np.resize(np.concatenate([ordered, np.arange(POOL, len(xyz))]), count)


def _farthest_points(xyz: np.ndarray, count: int) -> np.ndarray:
    """Starts at the first point, and then always takes the one that is farthest from all those taken."""
    xyz = xyz - np.median(xyz, axis=0)  # the median keeps the digits of the bulk when a stray point lies far off
    axis = np.abs(xyz).mean(axis=0).argmax()
    rows = np.argsort(xyz[:, axis])
    xyz, weights = xyz[rows], 1 + _TIE_BREAK * np.random.default_rng(1).random(len(xyz))[rows]
    along, squares = xyz[:, axis].tolist(), np.einsum("nc,nc->n", xyz, xyz)
    # |p - q|^2 = (-2q, |q|^2, 1) . (p, 1, |p|^2), so each step is one vector-matrix product.
    left = np.column_stack([-2 * xyz, squares, np.ones(len(xyz))])
    right = np.ascontiguousarray(np.vstack([xyz.T, np.ones(len(xyz)), squares]) * weights)
    nearest = np.full(len(xyz), np.inf)
    order, chosen = [], int(rows.argmin())
    for _ in range(count):
        order.append(chosen)
        # No point is farther from those taken than this one was, so only a slab around it can come any closer.
        reach = math.sqrt(abs(nearest.item(chosen)))
        slab = slice(bisect(along, along[chosen] - reach), bisect(along, along[chosen] + reach))
        within = nearest[slab]
        np.minimum(within, left[chosen] @ right[:, slab], out=within)
        nearest[chosen] = -np.inf
        chosen = int(nearest.argmax())
    return rows[order]
