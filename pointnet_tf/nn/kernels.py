"""The arithmetic inside the layers, arranged so that XLA makes few passes over the points and keeps them in cache.

The gradients are written by hand where autodiff would store, or multiply by, another tensor the size of the batch.
Sizes from `ops.shape` may be numbers or tensors, so nothing here branches on one.
"""

from collections.abc import Callable
from typing import Any

from keras import ops, random, tree

from pointnet_tf.geometry import Array
from pointnet_tf.nn import replicas

Gradient = Callable[..., Array]

_TILE = 1024  # points multiplied at once: their 4 MB of products stay in cache
_GROUP = 32  # points that share one entry in the first round of the search for a winner


def rows(values: Array) -> Array:
    """[..., C] -> [M, C]."""
    return ops.reshape(values, (-1, values.shape[-1]))


def pointwise(points: Array, kernel: Array) -> Array:
    """[..., C] times [C, U], as one product."""
    return ops.reshape(ops.matmul(rows(points), kernel), (*ops.shape(points)[:-1], kernel.shape[1]))


def mean_and_variance(values: Array) -> tuple[Array, Array]:
    """[M, C] -> [C], [C]. The variance is the biased one."""

    @ops.custom_gradient
    def moments(values: Array) -> tuple[tuple[Array, Array], Gradient]:
        mean = ops.mean(values, axis=0)

        def gradient(*upstream: Array) -> Array:
            d_mean, d_variance = (part / _count(values) for part in tree.flatten(upstream))
            return values * (2 * d_variance) + (d_mean - 2 * d_variance * mean)

        return (mean, ops.mean(ops.square(values - mean), axis=0)), gradient

    return moments(values)


@replicas.compiled
def max_and_moments(points: Array, kernel: Array) -> tuple[Array, Array, Array]:
    """All that a wide layer needs of [B, N, C] points and its [C, U] kernel.

    Returns:
        [B, U], the max over the points of their product. Where points tie, one gets all of the gradient.
        [1, C] and [C, C], the mean and the covariance of all the points, in the kernel's precision.
    """

    @ops.custom_gradient
    def summary(points: Array, kernel: Array) -> tuple[tuple[Array, Array, Array], Gradient]:
        (batch, count, _), flat = ops.shape(points), ops.cast(rows(points), kernel.dtype)
        columns = ops.transpose(kernel)
        top, winners = search(ops.stop_gradient(points), ops.cast(ops.stop_gradient(columns), points.dtype))
        mean = ops.mean(flat, axis=0, keepdims=True)
        centred = flat - mean  # first, so that the covariance stays exact far from zero
        covariance = _sum_of_outer_products(centred, centred) / _count(flat)

        def gradient(*upstream: Array) -> tuple[Array, Array]:
            d_top, d_mean, d_covariance = tree.flatten(upstream)
            slope = (d_covariance + ops.transpose(d_covariance)) / _count(flat)

            def add_cloud(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
                places, weights = index * count + winners[index], d_top[index][:, None]
                return (
                    ops.scatter_update(sums[0], places[:, None], weights * columns, reduction="add"),
                    sums[1] + weights * ops.take(flat, places, axis=0),
                )

            d_flat, d_columns = ops.fori_loop(0, batch, add_cloud, (ops.matmul(flat, slope), ops.zeros_like(columns)))
            d_flat += d_mean / _count(flat) - ops.matmul(mean, slope)
            return ops.cast(ops.reshape(d_flat, ops.shape(points)), points.dtype), ops.transpose(d_columns)

        return (ops.cast(top, kernel.dtype), mean, covariance), gradient

    return summary(points, kernel)


def max_over_points(points: Array) -> Array:
    """[B, N, C] -> [B, C]. Where points tie, one gets all of the gradient."""

    @ops.custom_gradient
    def pooled(points: Array) -> tuple[Array, Gradient]:
        places = ops.arange(ops.shape(points)[1])[:, None]
        top, winners = _best(points, places)

        def gradient(*upstream: Array) -> Array:
            return ops.where(places == winners[:, None], upstream[0][:, None], 0)

        return top, gradient

    return pooled(points)


def hashed_dropout(values: Array, rate: float, seed: Any) -> Array:
    """Dropout that draws a random number for each row and each column, and hashes the two for each value.

    On a CPU, XLA takes longer to draw one for each value of every point than to multiply the points by a wide layer.
    """
    shapes = ((*ops.shape(values)[:-1], 1), values.shape[-1:])
    bits = ops.bitwise_xor(*(random.randint(shape, 0, 2**31 - 1, seed=seed) for shape in shapes))
    for shift, multiplier in ((16, 0x7FEB352D), (15, 0x31848BAB)):  # the products wrap around
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, shift)) * multiplier
    return ops.where(bits >= int(rate * 2**32) - 2**31, values / (1 - rate), 0)


def pad_to_tiles(points: Array, multiple: int) -> tuple[Array, Array]:
    """Lengthens [B, N, C] to a whole number of cache-sized tiles, whose size is a `multiple`, and returns that size.

    The padding repeats the last point, which no max can see.
    """
    batch, count, width = ops.shape(points)
    tiles = (count - 1) // _TILE + 1
    size = ((count - 1) // (tiles * multiple) + 1) * multiple
    padding = ops.broadcast_to(points[:, -1:], (batch, tiles * size - count, width))
    return ops.concatenate([points, padding], axis=1), size


def largest(points: Array, columns: Array) -> Array:
    """[B, N, C], [U, C] -> each unit's largest product in each cloud: [B, U]."""
    return ops.max(_by_tile(lambda products, _: ops.max(products, axis=1), points, columns), axis=1)


def search(points: Array, columns: Array) -> tuple[Array, Array]:
    """Returns each unit's largest product [B, U], and the index of a point that attains it."""
    units = columns.shape[0]

    def search_tile(products: Array, first: Array) -> tuple[Array, Array]:
        # argmax is slow, so it meets only each group's max. The winning group, a run of memory, is then looked into.
        # A max of those maxes would be no quicker: XLA merges the two, and reads all the products again.
        groups = ops.reshape(products, (units, -1, _GROUP))
        group = ops.argmax(ops.max(groups, axis=-1), axis=1)
        members = ops.take(rows(groups), ops.arange(units) * ops.shape(groups)[1] + group, axis=0)
        top, member = _best(members, ops.arange(_GROUP))
        return top, first + group * _GROUP + member

    tops, places = _by_tile(search_tile, points, columns)
    return _best(tops, ops.minimum(places, ops.shape(points)[1] - 1))


def _by_tile(reduce: Callable[[Array, Array], Array], points: Array, columns: Array) -> Array:
    """Gives `reduce` each tile's [U, size] products and first point's index, and stacks its [U] as [B, tiles, U]."""
    (batch, _, _), (units, width) = ops.shape(points), columns.shape
    points, size = pad_to_tiles(points, _GROUP)
    flat, tiles = rows(points), ops.shape(points)[1] // size

    def one(index: Array) -> Array:
        tile = ops.slice(flat, (index * size, 0), (size, width))
        return reduce(ops.matmul(columns, ops.transpose(tile)), index % tiles * size)

    found = ops.map(one, ops.arange(batch * tiles))
    return tree.map_structure(lambda part: ops.reshape(part, (batch, tiles, units)), found)


def _best(values: Array, labels: Array) -> tuple[Array, Array]:
    """The max over axis 1, and the label of a place that has it. On a CPU two maxes are much quicker than argmax."""
    top = ops.max(values, axis=1)
    # The labels stay integers: on a float max that feeds an index, LLVM's vectoriser takes exponential time.
    return top, ops.max(ops.where(values == top[:, None], labels, 0), axis=1)


def _sum_of_outer_products(left: Array, right: Array) -> Array:
    """[M, C], [M, U] -> [C, U]. XLA's CPU kernel is quicker on two halves of so long a sum than on the whole."""
    parts = 2 - ops.shape(left)[0] % 2
    left, right = (ops.reshape(side, (parts, -1, side.shape[1])) for side in (left, right))
    return ops.sum(ops.matmul(ops.swapaxes(left, 1, 2), right), axis=0)


def _count(values: Array) -> Array:
    return ops.cast(ops.shape(values)[0], values.dtype)
