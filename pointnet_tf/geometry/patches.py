"""The shape of the surface around a point, from the weighted sums of its neighbours' coordinates.

All local features start here. Nothing picks a neighbour or calls an eigensolver, so the result is continuous in the
points, and is plain arithmetic that any runtime has. A 3x3 matrix is held as 9 values in a row.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pointnet_tf.geometry.transforms import Array

IDENTITY = np.eye(3, dtype=np.float32).ravel()
ROW, COLUMN = np.divmod(np.arange(9), 3)
UPPER = np.flatnonzero(ROW <= COLUMN)  # the six entries that make up a symmetric matrix
POWERS = 13  # the width of `powers`


class Patch(NamedTuple):
    """A neighbourhood, with lengths in units of its reach."""

    offset: Array  # [..., 3] from the point to its centre; large at an edge or a corner
    shape: Array  # [..., 9] its covariance, with a trace of 1
    normal: Array  # [..., 9] nn' for a flat patch with the normal n, and I / 3 inside a blob
    size: Array  # [..., 1] the trace that the covariance had
    breadth: Array  # [..., 1] 0 on a line
    thickness: Array  # [..., 1] 0 on a plane


def powers(xyz: Array, xp: Any) -> Array:
    """[..., 3] -> [..., 13]: one, the coordinates and their products, which is what `patch` needs summed."""
    return xp.concatenate([xp.ones_like(xyz[..., :1]), xyz, outer(xyz, xyz, xp)], axis=-1)


def patch(means: Array, xyz: Array, reach: float, xp: Any, blur: float) -> Patch:
    """From the mean of the neighbours' `powers` around each point. `blur` is a variance that is added to each axis."""
    centre = means[..., 1:4]
    shape = (means[..., 4:POWERS] - outer(centre, centre, xp)) / reach**2 + blur * IDENTITY
    size, adjugate = dot(shape, IDENTITY, xp), _adjugate(shape, xp)
    area = dot(adjugate, IDENTITY, xp)
    normal, shape = adjugate / area, shape / size
    return Patch(
        (centre - xyz) / reach, shape, normal, size, 3 * area / (size * size), root(3 * dot(normal, shape, xp), xp)
    )


def distance_factors(xyz: Array, others: Array, xp: Any, added: float = 0.0) -> tuple[Array, Array]:
    """[..., N, 3], [..., M, 3] -> [..., N, 5], [..., 5, M], whose product is the squared distances plus `added`.

    |p - q|^2 = (-2p, |p|^2, 1) . (q, 1, |q|^2).
    """
    left = xp.concatenate([-2 * xyz, dot(xyz, xyz, xp) + added, xp.ones_like(xyz[..., :1])], axis=-1)
    rows = xp.swapaxes(others, len(others.shape) - 2, len(others.shape) - 1)
    rows = np.ascontiguousarray(rows) if xp is np else rows
    squares = xp.sum(rows * rows, axis=-2, keepdims=True)
    return left, xp.concatenate([rows, xp.ones_like(squares), squares], axis=-2)


def each_cloud(function: Callable[..., Array], batches: Sequence[Array], xp: Any) -> Array:
    """`function(xp, *batches)`, a cloud at a time where `xp` can loop, so that its point pairs stay in the cache."""
    if xp is np:
        return np.stack([function(np, *parts) for parts in zip(*batches, strict=True)])
    if hasattr(xp, "each_cloud"):
        return xp.each_cloud(function, batches)
    return xp.map(lambda parts: function(xp, *parts), list(batches))


def pick(values: Array, places: Any, xp: Any) -> Array:
    """`values[..., places]`, as a product, which is quicker than a gather. Places with two axes need [B, K] values."""
    places = np.asarray(places)
    picked = xp.matmul(values, np.eye(values.shape[-1], dtype=np.float32)[:, places.ravel()])
    return xp.reshape(picked, (-1, *places.shape)) if places.ndim > 1 else picked


def outer(left: Array, right: Array, xp: Any) -> Array:
    return pick(left, ROW, xp) * pick(right, COLUMN, xp)


def is_largest(values: Array, xp: Any) -> Array:
    """1 where positive values equal their max over the last axis, else 0.

    It needs a margin: XLA computes the values twice, and may round them differently for the max.
    """
    return xp.maximum(xp.sign(values - (1 - 1e-6) * xp.max(values, axis=-1, keepdims=True)), 0.0)


def cross(left: Array, right: Array, xp: Any) -> Array:
    ahead, behind = [1, 2, 0], [2, 0, 1]
    return pick(left, ahead, xp) * pick(right, behind, xp) - pick(left, behind, xp) * pick(right, ahead, xp)


def unit(vectors: Array, xp: Any, least_square: float = 1e-20) -> Array:
    return vectors / xp.sqrt(dot(vectors, vectors, xp) + least_square)


def dot(left: Array, right: Array, xp: Any) -> Array:
    if xp is np:  # whose sum over a short axis is slow
        return np.einsum("...c,...c->...", left, right)[..., None]
    return xp.sum(left * right, axis=-1, keepdims=True)


def root(values: Array, xp: Any) -> Array:
    """A square root whose slope is finite at zero, where it would otherwise magnify rounding."""
    return xp.sqrt(xp.maximum(values, 0.0) + 1e-4)


def _adjugate(symmetric: Array, xp: Any) -> Array:
    def shifted(down: int, right: int) -> Array:
        return pick(symmetric, 3 * ((ROW + down) % 3) + (COLUMN + right) % 3, xp)

    return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)
