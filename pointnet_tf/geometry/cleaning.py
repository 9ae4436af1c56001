"""Finds the points that a scanner wrote but the object does not have: empty pixels and strays.

It is plain array arithmetic, with no search tree, so exports run it too. Its time grows in proportion to the points.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pointnet_tf.geometry import dynamic
from pointnet_tf.geometry.dynamic import count_true, evenly, length, marked, nth_smallest, only_if, where_true
from pointnet_tf.geometry.patches import distance_factors, dot
from pointnet_tf.geometry.transforms import Array

NEIGHBOURS = 3  # so a clump of up to three points is still stray
REACH = 0.35  # of the cloud's radius: a point with that many neighbours within this is part of the object
SPACINGS = 3  # in a sparse cloud, the reach is at least this many times the usual distance to the third neighbour
FAR = 2.5  # radii from the centre
LARGEST_COORDINATE = 1e18  # its square still fits float32; larger ones are markers for no value
EXAMINED = 1 << 17  # of a larger scan, only this many points are cleaned and sampled
BEFORE_REPEATS = 1 << 19  # and this many are first searched for repeats
_REMOTE = 100  # radii, beyond which float32 cannot count a point's neighbours
_FEW_STRAYS = 30  # with more, strays are one another's neighbours by chance, so the reach shrinks
_LANDMARKS, _SUPPORT, _SPACED = 256, 4096, 128  # sample sizes: for the quick test, the close look and the spacing
_BLOCK = 1 << 17  # distances held at once


def zeros_are_empty_pixels(zeros: Array, others: Array, distinct_others: Array, xp: Any = np) -> Array:
    """Whether so many rows of 0 0 0 stand for missing points, rather than for a point of the object.

    A true point at the origin is stored about as often as any other point is.
    """
    return zeros * xp.maximum(distinct_others, 1) > NEIGHBOURS * xp.maximum(others, 1)


def scene_bounds(columns: Array, xp: Any = np, one_unit: bool = True) -> tuple[Array, Array]:
    """[3, N] -> the corners [3] of a box, beyond which a point is a whole scene's width from nearly all the others."""
    rank = (length(columns, xp, 1) + 875) // 500  # one in 500 lies beyond it, and at least one of 125
    low, high = nth_smallest(columns, rank, xp), -nth_smallest(-columns, rank, xp)
    reach = xp.max(high - low, axis=0) if one_unit else high - low
    return low - reach, high + reach


def strays(xyz: Array, xp: Any = np) -> Array:
    """[N, 3] distinct points -> [N] booleans: those far from the object, alone or in small clumps.

    A point that a chain of points links to the object is kept, so legs, masts and wires keep their ends.
    """
    xyz, count = _about_bulk(xyz, xp), length(xyz, xp)
    outwards = dynamic.smallest(squared_lengths(xyz, xp), count, xp)  # its samples do not depend on the rows' order
    xyz = xp.take(xyz, outwards, axis=0)
    rough = dynamic.cast(xp.minimum(xp.maximum(xyz, -1e6), 1e6), "float32", xp)  # which is quicker
    few = _neighbours(rough, evenly(rough, _LANDMARKS, xp), REACH, xp) <= NEIGHBOURS
    suspects = xp.flatnonzero(few | (squared_lengths(rough, xp) > _REMOTE**2))
    far = where_true(suspects, squared_lengths(xp.take(xyz, suspects, axis=0), xp) > FAR**2, xp)
    doubtful = _with_few_neighbours(xyz, suspects, evenly(xyz, 4 * _LANDMARKS, xp), _reach_among(suspects, xp), xp)
    in_doubt = (length(doubtful, xp) + length(far, xp) > 0) & (count > 2 * NEIGHBOURS)
    found = only_if(in_doubt, lambda: _close_look(xyz, suspects, far, xp), outwards < 0, xp)
    return marked(where_true(outwards, found, xp), count, xp)


def _close_look(xyz: Array, suspects: Array, far: Array, xp: Any) -> Array:
    """[N] booleans: which of these rows are stray. The points are in order from the centre outwards."""
    count = length(xyz, xp)
    sample = evenly(xp.arange(0, count), _SUPPORT, xp)
    in_support = marked(xp.concatenate([sample, evenly(suspects, _SUPPORT, xp)], axis=0), count, xp)
    support = where_true(xyz, in_support, xp)
    spacings = _nth_nearest(evenly(xyz, _SPACED, xp), xp.take(xyz, sample, axis=0), NEIGHBOURS + 1, xp)
    least, lonely = SPACINGS * _bulk_limit(spacings, xp), suspects
    for others in (evenly(support, 2 * _LANDMARKS, xp), support):  # the first rules most out cheaply
        lonely = _with_few_neighbours(xyz, lonely, others, least, xp)
    reach = xp.maximum(least, _reach_among(lonely, xp))
    # A larger clump is stray too, if it is compact and far out.
    apart = xp.equal(*(_neighbours(xp.take(xyz, far, axis=0), support, times * reach, xp) for times in (1, 2)))
    rows = xp.concatenate([_with_few_neighbours(xyz, lonely, support, reach, xp), where_true(far, apart, xp)], axis=0)
    found = marked(rows, count, xp)

    def follow_chains(stray: Array, linked: Array) -> tuple[Array, Array]:
        near = _nth_nearest(where_true(xyz, stray, xp), where_true(xyz, linked, xp), 1, xp) <= reach
        linked = marked(where_true(xp.flatnonzero(stray), near, xp), count, xp)
        return stray & ~linked, linked

    def both_left(stray: Array, linked: Array) -> Array:
        return (count_true(stray, xp) > 0) & (count_true(linked, xp) > 0)

    return dynamic.loop(both_left, follow_chains, (found, in_support & ~found), xp)[0]


def _reach_among(lonely: Array, xp: Any) -> Array:
    crowding = xp.maximum(dynamic.cast(length(lonely, xp), "float32", xp) / _FEW_STRAYS, 1.0)
    return REACH * xp.power(crowding, -1 / 3)


def _neighbours(points: Array, others: Array, reach: Array, xp: Any) -> Array:
    """How many of the others are within reach of each point, which may be among them."""
    return of_distances(lambda squares: count_true(squares < reach * reach, xp), points, others, xp)


def _with_few_neighbours(xyz: Array, rows: Array, others: Array, reach: Array, xp: Any) -> Array:
    return where_true(rows, _neighbours(xp.take(xyz, rows, axis=0), others, reach, xp) <= NEIGHBOURS, xp)


def _nth_nearest(points: Array, others: Array, n: int, xp: Any) -> Array:
    return xp.sqrt(xp.abs(of_distances(lambda squares: nth_smallest(squares, n, xp), points, others, xp)))


def squared_lengths(vectors: Array, xp: Any = np) -> Array:
    return xp.squeeze(dot(vectors, vectors, xp), -1)


def weighted_mean(xyz: Array, weights: Array, xp: Any) -> Array:
    """[N, 3], [N] -> [1, 3]."""
    return xp.matmul(xp.reshape(weights, (1, -1)), xyz) / xp.sum(weights, axis=0)


def of_distances(reduce: Callable[[Array], Array], points: Array, others: Array, xp: Any) -> Array:
    """A number for each point, which `reduce` finds in the squared distances from a few points to all the others."""
    left, right = distance_factors(points, others, xp)
    return dynamic.in_blocks(lambda some: reduce(xp.matmul(some, right)), left, _BLOCK // length(others, xp) + 1, xp)


def _about_bulk(xyz: Array, xp: Any) -> Array:
    """Makes the unit ball the one that holds most of the points, which depends on neither strays nor rotation."""
    some = xp.swapaxes(evenly(xyz, _LANDMARKS, xp), 0, 1)
    xyz = xyz - nth_smallest(some, length(some, xp, 1) // 2 + 1, xp)  # their median keeps a far-off cloud's digits
    inside = xp.ones_like(xyz[:, 0])
    for _ in range(3):
        centred = xyz - weighted_mean(xyz, inside, xp)
        squares = squared_lengths(centred, xp)
        limit = _bulk_limit(squares, xp) * (1 + 1e-5)  # equal distances stay equal under rounding
        inside = xp.where(squares <= limit, 1.0, 0.0)
    return centred / xp.where(limit > 0, xp.sqrt(limit), 1.0)


def _bulk_limit(values: Array, xp: Any) -> Array:
    """What nine tenths of the values reach. The rest may be of strays."""
    return nth_smallest(values, (length(values, xp) - 1) * 9 // 10 + 1, xp)
