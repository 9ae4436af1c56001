"""Finds each unit's largest product with the points of a cloud, which is most of a PointNet's work.

Points are [B, N, C] and a layer's `columns` [U, C]. Sizes from `ops.shape` may be numbers or tensors.
"""

from collections.abc import Callable

import numpy as np
from keras import ops, tree

from pointnet_tf.geometry import Array
from pointnet_tf.nn import backend

_TILE = 1024  # points of a cloud that are multiplied at once: their 4 MB of products stay in a CPU's cache
_GROUP = 32  # points that share one entry in the first round of the search for a winner
_RANK = 32  # of the products that propose winners on a CPU


def largest(points: Array, columns: Array, clouds: Array = 1) -> Array:
    """Returns each unit's largest product [B, U], from so many `clouds` at once."""
    return ops.max(_by_tile(lambda products, _: ops.max(products, axis=1), points, columns, clouds), axis=1)


def exact(points: Array, columns: Array) -> tuple[Array, Array]:
    """Returns each unit's largest product [B, U], and the index of a point that attains it."""

    def search_tile(products: Array, first: Array) -> tuple[Array, Array]:
        # argmax is slow, so it meets only each group's max. The winning group, a run of memory, is then looked into.
        # A max of those maxes would be no quicker: XLA merges the two, and reads all the products again.
        units = ops.shape(products)[0]
        groups = ops.reshape(products, (units, -1, _GROUP))
        group = ops.argmax(ops.max(groups, axis=-1), axis=1)
        members = ops.take(ops.reshape(groups, (-1, _GROUP)), ops.arange(units) * ops.shape(groups)[1] + group, axis=0)
        top, member = best(members, ops.arange(_GROUP))
        return top, first + group * _GROUP + member

    tops, places = _by_tile(search_tile, points, columns, backend.clouds_at_once(ops.shape(points)[0]))
    return best(tops, ops.minimum(places, ops.shape(points)[1] - 1))


def propose(points: Array, columns: Array, covariance: Array) -> tuple[Array, Array]:
    """As `exact`, but cheaper products pick the winners. Each value is exact for its point, and at times the runner-up.

    A GPU's cheap products are 16-bit. A CPU's are of low rank, since a cloud's features lie close to a small subspace.
    """
    batch, count, width = ops.shape(points)
    if backend.gpus():
        cheap = ops.cast(points - points[:, :1], "float16"), columns
    elif width >= 2 * _RANK:
        cheap = _low_rank(ops.cast(points, columns.dtype), columns, covariance)
    else:
        return exact(points, columns)
    winners = exact(*cheap)[1]
    chosen = ops.take(ops.reshape(points, (-1, width)), winners + ops.arange(batch)[:, None] * count, axis=0)
    return ops.sum(ops.cast(chosen, columns.dtype) * columns, axis=-1), winners


def best(values: Array, labels: Array) -> tuple[Array, Array]:
    """The max over axis 1, and the label of a place that has it. On a CPU two maxes are much quicker than argmax."""
    top = ops.max(values, axis=1)
    # The labels stay integers: on a float max that feeds an index, LLVM's vectoriser takes exponential time.
    return top, ops.max(ops.where(values == top[:, None], labels, 0), axis=1)


def pad_to_tiles(points: Array, multiple: int) -> tuple[Array, Array]:
    """Lengthens [B, N, C] to a whole number of cache-sized tiles, whose size is a `multiple`, and returns that size.

    The padding repeats the last point, which no max can see.
    """
    batch, count, width = ops.shape(points)
    tiles = (count - 1) // _TILE + 1
    size = ((count - 1) // (tiles * multiple) + 1) * multiple
    padding = ops.broadcast_to(points[:, -1:], (batch, tiles * size - count, width))
    return ops.concatenate([points, padding], axis=1), size


def _by_tile(reduce: Callable[[Array, Array], Array], points: Array, columns: Array, clouds: Array) -> Array:
    """Gives `reduce` a tile's [U * clouds, size] products and first index, and stacks its results as [B, tiles, U]."""
    (batch, _, _), (units, width) = ops.shape(points), columns.shape
    points, size = pad_to_tiles(points, _GROUP)
    tiles, columns = ops.shape(points)[1] // size, ops.cast(columns, points.dtype)

    def one(index: Array) -> Array:
        first = index % tiles * size
        tile = ops.reshape(ops.slice(points, (index // tiles * clouds, first, 0), (clouds, size, width)), (-1, width))
        return reduce(ops.reshape(ops.matmul(columns, ops.transpose(tile)), (-1, size)), first)

    def by_cloud(found: Array) -> Array:
        found = ops.transpose(ops.reshape(found, (-1, tiles, units, clouds)), (0, 3, 1, 2))
        return ops.reshape(found, (batch, tiles, units))

    return tree.map_structure(by_cloud, ops.map(one, ops.arange(batch // clouds * tiles)))


def _low_rank(points: Array, columns: Array, covariance: Array) -> tuple[Array, Array]:
    """[B, N, R] and [U, R], whose products differ within a cloud nearly as those of the points and columns do.

    It is a reduced-rank regression of all the units, at equal variance, by two rounds of subspace iteration.
    """
    width = columns.shape[1]
    spread = ops.matmul(columns, covariance)
    variances = ops.sum(spread * columns, axis=1, keepdims=True)
    gram = ops.matmul(ops.transpose(columns / (ops.abs(variances) + 1e-12)), columns)
    basis = ops.matmul(gram, np.random.default_rng(0).standard_normal((width, _RANK), np.float32))
    for _ in range(2):
        basis = ops.matmul(gram, ops.matmul(covariance, basis))
        inner = ops.matmul(ops.transpose(basis), ops.matmul(covariance, basis))
        lower = ops.cholesky(inner + (1e-6 * ops.trace(inner) + 1e-20) * ops.eye(_RANK))
        basis = ops.transpose(ops.solve_triangular(lower, ops.transpose(basis), lower=True))
    reduced = ops.matmul(ops.reshape(points, (-1, width)), basis)
    return ops.reshape(reduced, (*ops.shape(points)[:2], _RANK)), ops.matmul(spread, basis)
