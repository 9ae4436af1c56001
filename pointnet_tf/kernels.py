"""The arithmetic inside the layers, arranged so that XLA makes few passes over the points and keeps them in cache.

The gradients are written by hand where autodiff would store, or multiply by, another tensor the size of the batch.
Sizes from `ops.shape` may be numbers or tensors, so nothing here branches on one.
"""

from collections.abc import Callable

from keras import ops

from pointnet_tf.geometry import Array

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
    def moments(values: Array) -> tuple[Array, Gradient]:
        mean = ops.mean(values, axis=0)

        def gradient(upstream: Array) -> Array:
            d_mean, d_variance = ops.unstack(upstream / _count(values), 2)
            return values * (2 * d_variance) + (d_mean - 2 * d_variance * mean)

        return ops.stack([mean, ops.mean(ops.square(values - mean), axis=0)]), gradient

    both = moments(values)
    return both[0], both[1]


def mean_and_covariance(values: Array) -> tuple[Array, Array]:
    """[M, C] -> [C], [C, C]. The values are centred first, so that it stays exact far from zero."""

    @ops.custom_gradient
    def moments(values: Array) -> tuple[Array, Gradient]:
        mean = ops.mean(values, axis=0, keepdims=True)
        centred = values - mean

        def gradient(upstream: Array) -> Array:
            upstream /= _count(values)
            slope = upstream[1:] + ops.transpose(upstream[1:])
            return ops.matmul(values, slope) + (upstream[:1] - ops.matmul(mean, slope))

        return ops.concatenate([mean, ops.matmul(ops.transpose(centred), centred) / _count(values)]), gradient

    both = moments(values)
    return both[0], both[1:]


def max_product(points: Array, kernel: Array) -> Array:
    """The max over the points of [B, N, C] times [C, U], as [B, U]. Where points tie, one gets all of the gradient."""

    @ops.custom_gradient
    def pooled(points: Array, kernel: Array) -> tuple[Array, Gradient]:
        top, winners = _search(ops.stop_gradient(points), ops.stop_gradient(kernel))

        def gradient(upstream: Array) -> tuple[Array, Array]:
            batch, count, _ = ops.shape(points)
            flat, columns = rows(points), ops.transpose(kernel)

            def add_cloud(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
                places, weights = index * count + winners[index], upstream[index][:, None]
                return (
                    ops.scatter_update(sums[0], places[:, None], weights * columns, reduction="add"),
                    sums[1] + ops.cast(weights * ops.take(flat, places, axis=0), "float32"),
                )

            zeros = ops.zeros_like(flat), ops.zeros_like(columns, "float32")
            d_points, d_columns = ops.fori_loop(0, batch, add_cloud, zeros)
            return ops.reshape(d_points, ops.shape(points)), ops.cast(ops.transpose(d_columns), kernel.dtype)

        return top, gradient

    return pooled(points, kernel)


def _search(points: Array, kernel: Array) -> tuple[Array, Array]:
    """Each unit's largest product in each cloud, and the index of a point that has it: [B, U] twice."""
    batch, count, _ = ops.shape(points)
    flat, units = rows(points), kernel.shape[1]
    tiles = (count - 1) // _TILE + 1
    groups = (count - 1) // (tiles * _GROUP) + 1

    def search_tile(tile: Array) -> tuple[Array, Array]:
        start = tile % tiles * groups * _GROUP
        places = ops.minimum(start + ops.arange(groups * _GROUP), count - 1)  # the last point pads the last tile
        products = ops.matmul(ops.take(flat, tile // tiles * count + places, axis=0), kernel)
        # One pass finds each group's best. Only the winning group is then looked into.
        top, group = _best(ops.max(ops.reshape(products, (-1, _GROUP, units)), axis=1), ops.arange(groups)[:, None])
        members = group * _GROUP + ops.arange(_GROUP)[:, None]
        _, winner = _best(ops.take(ops.reshape(products, (-1,)), members * units + ops.arange(units), axis=0), members)
        return top, ops.minimum(start + winner, count - 1)

    tops, winners = ops.map(search_tile, ops.arange(batch * tiles))
    return _best(ops.reshape(tops, (batch, tiles, units)), ops.reshape(winners, (batch, tiles, units)))


def _best(values: Array, labels: Array) -> tuple[Array, Array]:
    """The max over axis -2, and the label of a place that has it. On a CPU two maxes are much quicker than argmax."""
    top = ops.max(values, axis=-2)
    # The labels stay integers: on a float max that feeds an index, LLVM's vectoriser takes exponential time.
    return top, ops.max(ops.where(values == top[..., None, :], labels, 0), axis=-2)


def _count(values: Array) -> Array:
    return ops.cast(ops.shape(values)[0], values.dtype)
