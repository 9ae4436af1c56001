"""Chooses an even set of points from a scan or a surface.

The choice is made in axes that the points themselves define, so it does not depend on their order, unit, offset or
rotation. A longer choice starts with the shorter one.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf.geometry import dynamic
from pointnet_tf.geometry.cleaning import squared_lengths, weighted_mean
from pointnet_tf.geometry.dynamic import count_true, length
from pointnet_tf.geometry.patches import cross, distance_factors, dot, unit
from pointnet_tf.geometry.transforms import Array

POOL = 8192  # candidates that are ordered by farthest point; any further ones follow in their random order
SURFACE_POOL = 4096  # fewer do for a mesh, as they are spread evenly over its faces
_BLOCK = 1 << 17  # rows handled at once, to keep temporary arrays in the cache
# Grids and CAD models are full of equal distances. Slightly unequal weights settle those ties, which rounding
# would otherwise settle differently for each unit and offset.
_TIE_BREAK = 0.01
_OBLIQUE = np.sqrt([0.5, 0.3, 0.2], dtype=np.float32)  # a direction that no grid or axis of symmetry follows
_SHELLS = 128  # to the root-mean-square radius, in `_shuffled`
_SLAB = 1024  # points that NumPy updates together
_AT_ONCE = 128  # points that a round of `_farthest_points` considers
_CANDIDATES = 4  # for each point that `spread_first` keeps

Columns = Sequence[np.ndarray]  # one [N] array a coordinate


def gather(columns: Columns, rows: np.ndarray | slice) -> np.ndarray:
    """Those rows of the columns, as float64 [..., len(columns)]."""
    return np.stack([column[rows] for column in columns], axis=-1, dtype=np.float64)


def distinct_rows(columns: Columns, rows: np.ndarray) -> np.ndarray:
    """One of the `rows` for each position in the first three columns. Any further columns decide which."""
    keys = _hash([(column[rows].astype(np.float64) + 0.0).view(np.uint64) for column in columns[:3]])  # -0.0 is 0.0
    if np.diff(np.sort(keys)).all():  # sorting one hash is many times faster than sorting three columns
        return rows
    order = np.lexsort([*(column[rows] for column in columns[3:]), keys])
    keys = keys[order]
    return rows[np.sort(order[np.r_[True, keys[1:] != keys[:-1]]])]


def at_most(rows: np.ndarray, count: int) -> np.ndarray:
    """All the rows, or a seeded draw of `count` of them."""
    return rows if len(rows) <= count else rows[_one_from_each_run(len(rows), count)]


def about(usable: np.ndarray, count: int) -> np.ndarray:
    """The indices where `usable` is true, or a seeded draw of about `count` of them, without listing them all."""
    if (total := int(np.count_nonzero(usable))) <= count:
        return np.flatnonzero(usable)
    rows = _one_from_each_run(len(usable), count * len(usable) // total)
    return rows[usable[rows]]


def _one_from_each_run(total: int, runs: int) -> np.ndarray:
    edges = np.arange(runs + 1) * total // runs
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def own_coordinates(xyz: Array, xp: Any = np) -> Array:
    """[N, 3] points about their mean, in units of their root-mean-square radius, along axes that rotate with them.

    The first axis points to the farthest point, and the second to the point farthest from that line.
    """
    xyz = xyz - xyz[:1]
    xyz = xyz - weighted_mean(xyz, xp.ones_like(xyz[:, 0]), xp)
    rest = xyz = xyz / xp.maximum(xp.sqrt(xp.mean(squared_lengths(xyz, xp), axis=0)), 1e-30)
    # Equally far points are told apart by the shape's lopsidedness or, if it is symmetric, by the file's own axes.
    lean, axes = weighted_mean(xyz, squared_lengths(xyz, xp) + 1e-30, xp) + 1e-4 * _OBLIQUE, []
    for _ in range(2):
        squares = squared_lengths(rest, xp)
        top = xp.max(squares, axis=0)
        farthest = dynamic.where_true(rest, squares >= top * (1 - 1e-5), xp)
        axis = xp.take(farthest, xp.argmax(dot(farthest, lean, xp), axis=0), axis=0)
        axes.append(unit(axis, xp) * xp.where(top > 1e-10, 1.0, 0.0))  # a line has one axis
        rest = rest - dot(rest, axes[-1], xp) * axes[-1]
    return xp.matmul(xyz, xp.swapaxes(xp.concatenate([*axes, cross(axes[0], axes[1], xp)], axis=0), 0, 1))


def area_vectors(corners: np.ndarray) -> np.ndarray:
    """[T, 3, 3] corners -> [T, 3] normals, each twice as long as its triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def in_own_order(xyz: Columns, triangles: np.ndarray) -> np.ndarray:
    """[T, 3] triangles in an order, and each from a first corner, that follow from where they are."""
    places = (own_coordinates(gather(xyz, triangles.ravel())) @ _OBLIQUE).reshape(-1, 3)
    corners = (places.argmin(axis=1)[:, None] + np.arange(3)) % 3
    return np.take_along_axis(triangles, corners, axis=1)[np.argsort(np.sin(places + 1).sum(axis=1))]


def draw_surface(xyz: Columns, triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Uniform points on a mesh, as [count, 3] vertex indices and their weights. None if it has no area."""
    areas = np.empty(len(triangles))
    for start in range(0, len(triangles), _BLOCK):
        corners = gather(xyz, triangles[start : start + _BLOCK])
        areas[start : start + _BLOCK] = np.linalg.norm(area_vectors(corners), axis=1)
    if not areas.any():
        return None
    total = np.cumsum(areas, out=areas)
    radius, angle = np.random.default_rng(0).random((count, 2)).T
    which = (np.arange(count) + 0.5) * 0.6180339887 % 1  # by the golden ratio, so that each face gets its due
    radius = np.sqrt(radius)
    weights = np.stack([1 - radius, radius * (1 - angle), radius * angle], axis=1)
    return triangles[np.searchsorted(total, which * total[-1], side="right")], weights


def even_order(xyz: Array, count: Array, leading: int | None = None, in_order: bool = True, xp: Any = np) -> Array:
    """`count` indices into [N, 3] points: by farthest point, then in random order, then over again.

    Points beyond the `leading` ones, which must be in random order already, come last and change nothing before them.
    Without `in_order` the same indices come in any order, which is much quicker where all the points are taken.
    """
    total = length(xyz, xp)
    needed = count if in_order else count % total

    def ordered() -> Array:
        own = own_coordinates(xyz[:leading], xp)
        order = xp.concatenate([_shuffled(own, xp), xp.arange(length(own, xp), total)], axis=0)
        pool = order[: min(POOL, leading or POOL)]
        first = _farthest_points(xp.take(own, pool, axis=0), xp.minimum(needed, length(pool, xp)), xp)
        return xp.concatenate([xp.take(pool, first, axis=0), order[min(POOL, leading or POOL) :]], axis=0)

    order = dynamic.only_if(needed > 0, ordered, xp.arange(0, total), xp)
    return xp.take(order, xp.arange(0, count) % total, axis=0)


def spread_first(clouds: np.ndarray, count: int) -> np.ndarray:
    """Brings `count` of the first few points of each of [B, N, C] normalised clouds to the front, by farthest point.

    A few such points show a shape, and the extremes that a max finds, as well as many more random ones do. All the
    clouds advance together, as this runs at every training step.
    """
    clouds, each = clouds.copy(), np.arange(len(clouds))
    candidates = clouds[:, : _CANDIDATES * count, :3] - clouds[:, :1, :3]
    left, right = distance_factors(candidates, candidates, np)
    nearest = np.full(left.shape[:2], np.inf, clouds.dtype)
    for _ in range(count):
        chosen = nearest.argmax(axis=1)
        np.minimum(nearest, (left[each, chosen, None] @ right)[:, 0], out=nearest)
        nearest[each, chosen] = -np.inf
    clouds[:, : left.shape[1]] = clouds[each[:, None], np.argsort(nearest > -np.inf, axis=1, kind="stable")]
    return clouds


def _hash(columns: Columns) -> np.ndarray:
    """Columns of uint64 -> [N] uint64, by SplitMix64's mixing."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= column
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            keys ^= keys >> np.uint64(31)
            keys *= np.uint64(multiplier)
    return keys


def _shuffled(xyz: Array, xp: Any) -> Array:
    """A random order of points in their own coordinates: by where each lies across one of many thin shells.

    Rounding hardly moves a point in this order, whereas it would change any hash of the coordinates.
    """
    shells = _SHELLS * xp.sqrt(squared_lengths(xyz - 3 * _OBLIQUE, xp))
    return dynamic.smallest(shells - xp.floor(shells), length(xyz, xp), xp)


def _farthest_points(xyz: Array, count: Array, xp: Any) -> Array:
    """An order whose first `count` points are each the farthest from all before it, starting at the greatest x.

    A round takes many points: each of the farthest few that no farther one is near would be taken sooner or later,
    at the distance that it has now. So those distances give the order.
    """
    total = length(xyz, xp)
    by_x = dynamic.smallest(-xyz[:, 0], total, xp)
    xyz = xp.take(xyz, by_x, axis=0)
    left, right = distance_factors(xyz, xyz, xp)
    right = right * (1 + _TIE_BREAK * xp.abs(xp.sin(5 * squared_lengths(xyz - 3 * _OBLIQUE * [1, -1, 1], xp))))

    def take(rows: Array, nearest: Array, taken_at: Array) -> tuple[Array, Array]:
        """`nearest` is each point's squared distance to those taken, or -1; `taken_at` is what it was then, or -2."""
        if xp is not np:
            taken, distances = xp.marked(rows, total), xp.min(xp.matmul(xp.take(left, rows, axis=0), right), axis=0)
            return xp.where(taken, -1.0, xp.minimum(nearest, xp.abs(distances))), xp.where(taken, nearest, taken_at)
        # No point is farther from those taken than these were, so only a slab around each can come any closer.
        taken_at[rows], reach, rows = nearest[rows], nearest[rows[0]] ** 0.5, np.sort(rows)
        own, edges = left[rows], np.r_[0:total:_SLAB, total]
        firsts = np.searchsorted(-xyz[rows, 0], -xyz[edges[:-1], 0] - reach).tolist()
        lasts = np.searchsorted(-xyz[rows, 0], -xyz[edges[1:] - 1, 0] + reach, "right").tolist()
        for start, first, last in zip(range(0, total, _SLAB), firsts, lasts, strict=True):
            if first < last:
                within = nearest[start : start + _SLAB]
                np.minimum(within, np.abs((own[first:last] @ right[:, start : start + _SLAB]).min(axis=0)), out=within)
        nearest[rows] = -1
        return nearest, taken_at

    def one_round(nearest: Array, taken_at: Array) -> tuple[Array, Array]:
        rows = dynamic.smallest(-nearest, xp.minimum(total, _AT_ONCE), xp)
        gaps, ranks = xp.take(nearest, rows, axis=0), xp.arange(0, length(rows, xp))
        near = xp.matmul(xp.take(left, rows, axis=0), xp.take(right, rows, axis=1)) < gaps * (1 + _TIE_BREAK)
        alone = count_true(near & (ranks < xp.expand_dims(ranks, 1)), xp) < 1
        return take(dynamic.where_true(rows, alone & (gaps >= 0), xp), nearest, taken_at)

    def too_few(nearest: Array, taken_at: Array) -> Array:
        return count_true(taken_at < xp.max(nearest, axis=0), xp) > total - count  # so that a NaN ends the loop

    ones = xp.ones_like(xyz[:, 0])
    start = take(xp.arange(0, 1), 1e30 * ones, -2 * ones)
    return xp.take(by_x, dynamic.smallest(-dynamic.loop(too_few, one_round, start, xp)[1], total, xp), axis=0)
