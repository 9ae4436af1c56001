"""Chooses an even set of points from a scan or a surface.

The choice is made in axes that the points themselves define, so it does not depend on their order, unit, offset or
rotation. A longer choice starts with the shorter one.
"""

import math
from bisect import bisect
from collections.abc import Sequence

import numpy as np

from pointnet_tf.geometry.cleaning import squared_lengths
from pointnet_tf.geometry.patches import distance_factors
from pointnet_tf.geometry.transforms import unit_length

POOL = 8192  # candidates that are ordered by farthest point; any further ones follow in their random order
_BLOCK = 1 << 17  # rows handled at once, to keep temporary arrays in the cache
# Grids and CAD models are full of equal distances. Slightly unequal weights settle those ties, which rounding
# would otherwise settle differently for each unit and offset.
_TIE_BREAK = 0.01
_OBLIQUE = np.sqrt([0.5, 0.3, 0.2])  # a direction that no grid or axis of symmetry follows
_CELLS = 128  # to the root-mean-square radius, in the grid that `_shuffled` hashes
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


def own_coordinates(xyz: np.ndarray) -> np.ndarray:
    """[N, 3] points about their mean, in units of their root-mean-square radius, along axes that rotate with them.

    The first axis points to the farthest point, and the second to the point farthest from that line.
    """
    xyz = xyz - xyz[0]
    xyz = xyz - xyz.mean(axis=0)
    rest = xyz = xyz / (np.sqrt(np.vdot(xyz, xyz) / len(xyz)) or 1)
    # Equally far points are told apart by the shape's lopsidedness or, if it is symmetric, by the file's own axes.
    lean, axes = squared_lengths(xyz) @ xyz / len(xyz) + 1e-4 * _OBLIQUE, []
    for _ in range(2):
        squares = squared_lengths(rest)
        farthest = rest[squares >= squares.max() * (1 - 1e-5)]
        axes.append(unit_length(farthest[(farthest @ lean).argmax()]) * (squares.max() > 1e-10))  # a line has one axis
        rest = rest - np.outer(rest @ axes[-1], axes[-1])
    return xyz @ np.column_stack([*axes, np.cross(*axes)])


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
    which, radius, angle = np.random.default_rng(0).random((count, 3)).T
    radius = np.sqrt(radius)
    weights = np.stack([1 - radius, radius * (1 - angle), radius * angle], axis=1)
    return triangles[np.searchsorted(total, which * total[-1], side="right")], weights


def even_order(xyz: np.ndarray, count: int, leading: int | None = None) -> np.ndarray:
    """`count` indices into [N, 3] points: by farthest point, then in random order, then over again.

    Points beyond the `leading` ones, which must be in random order already, come last and change nothing before them.
    """
    total, xyz = len(xyz), own_coordinates(xyz[:leading])
    order = np.r_[_shuffled(xyz), len(xyz) : total]
    pool = order[: min(POOL, len(xyz))]
    return np.resize(
        np.concatenate([pool[_farthest_points(xyz[pool], min(count, len(pool)))], order[len(pool) :]]), count
    )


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


def _shuffled(xyz: np.ndarray) -> np.ndarray:
    """A random order of points in their own coordinates, from a hash of each one's grid cell and its rank in that cell.

    Rounding rarely moves a point to another cell, whereas it would change any hash of the coordinates themselves.
    """
    cells = _hash(np.floor(xyz.T * _CELLS + _OBLIQUE[:, None]).astype(np.int64).view(np.uint64))  # type: ignore[arg-type]
    order = np.lexsort([xyz @ _OBLIQUE, cells])
    cells = cells[order]
    ranks = np.arange(len(cells)) - np.searchsorted(cells, cells)
    return order[np.argsort(_hash([cells, ranks.astype(np.uint64)]))]


def _farthest_points(xyz: np.ndarray, count: int) -> np.ndarray:
    """Starts at the first point, and then always takes the one that is farthest from all those taken."""
    rows = np.argsort(xyz[:, 0])
    xyz = xyz[rows]
    left, right = distance_factors(xyz, xyz, np)
    right *= 1 + _TIE_BREAK * np.sin(xyz @ (20 * _OBLIQUE) + 1) ** 2
    along, nearest = xyz[:, 0].tolist(), np.full(len(xyz), np.inf)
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
