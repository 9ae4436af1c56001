"""The arithmetic inside the layers, arranged so that XLA makes few passes over the points and keeps them in cache.

The gradients are written by hand where autodiff would store, or multiply by, another tensor the size of the batch.
Sizes from `ops.shape` may be numbers or tensors, so nothing here branches on one.
"""

import math
from collections.abc import Callable
from typing import Any

from keras import ops, random, tree

from pointnet_tf.geometry import Array
from pointnet_tf.nn import backend, replicas, search

Gradient = Callable[..., Array]

_WORTH_APPROXIMATING = 256  # points a cloud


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
def max_and_moments(points: Array, kernel: Array, approximate: bool = False) -> tuple[Array, Array, Array]:
    """All that a wide layer needs of [B, N, C] points and its [C, U] kernel.

    Where it saves time, `approximate` takes the winners from `search.propose`, and the moments from every fourth point.

    Returns:
        [B, U], the max over the points of their product. Where points tie, one gets all of the gradient.
        [1, C] and [C, C], the mean and the covariance of all the points, in the kernel's precision.
    """
    approximate = approximate and (points.shape[1] or 0) >= _WORTH_APPROXIMATING
    stride = math.gcd(points.shape[1], 4) if approximate else 1

    @ops.custom_gradient
    def summary(points: Array, kernel: Array) -> tuple[tuple[Array, Array, Array], Gradient]:
        (batch, count, width), flat = ops.shape(points), ops.cast(rows(points), kernel.dtype)
        columns, sample = ops.transpose(kernel), flat[::stride]
        mean = ops.mean(sample, axis=0, keepdims=True)
        centred = sample - mean  # first, so that the covariance stays exact far from zero
        covariance = _sum_of_outer_products(centred, centred) / _count(sample)
        held = [ops.stop_gradient(values) for values in (points, columns, covariance)]
        top, winners = search.propose(*held) if approximate else search.exact(*held[:2])
        places, group = winners + ops.arange(batch)[:, None] * count, backend.clouds_at_once(batch)

        def gradient(*upstream: Array) -> tuple[Array, Array]:
            d_top, d_mean, d_covariance = tree.flatten(upstream)
            slope = (d_covariance + ops.transpose(d_covariance)) / _count(sample)

            def in_place(d_sample: Array) -> Array:
                """With zeros for the points that are not in the sample."""
                return rows(ops.pad(d_sample[:, None], [(0, 0), (0, stride - 1), (0, 0)]))

            def add_clouds(index: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
                at, weights = (ops.reshape(part, (-1, group, part.shape[1], 1))[index] for part in (places, d_top))
                return (
                    backend.add_to_rows(sums[0], rows(at), rows(weights * columns)),
                    sums[1] + ops.sum(weights * ops.take(flat, at[..., 0], axis=0), axis=0),
                )

            start = (in_place(ops.matmul(sample, slope)), ops.zeros_like(columns))
            d_flat, d_columns = ops.fori_loop(0, batch // group, add_clouds, start)
            d_flat += in_place(ops.ones_like(sample) * (d_mean / _count(sample) - ops.matmul(mean, slope)))
            return ops.cast(ops.reshape(d_flat, (batch, count, width)), points.dtype), ops.transpose(d_columns)

        return (ops.cast(top, kernel.dtype), mean, covariance), gradient

    return summary(points, kernel)


def max_over_points(points: Array) -> Array:
    """[B, N, C] -> [B, C]. Where points tie, one gets all of the gradient."""

    @ops.custom_gradient
    def pooled(points: Array) -> tuple[Array, Gradient]:
        places = ops.arange(ops.shape(points)[1])[:, None]
        top, winners = search.best(points, places)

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


def _sum_of_outer_products(left: Array, right: Array) -> Array:
    """[M, C], [M, U] -> [C, U]. XLA's CPU kernel is quicker on two halves of so long a sum than on the whole."""
    parts = 2 - ops.shape(left)[0] % 2
    left, right = (ops.reshape(side, (parts, -1, side.shape[1])) for side in (left, right))
    return ops.sum(ops.matmul(ops.swapaxes(left, 1, 2), right), axis=0)


def _count(values: Array) -> Array:
    return ops.cast(ops.shape(values)[0], values.dtype)
