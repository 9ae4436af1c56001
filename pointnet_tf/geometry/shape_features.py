"""Describing each point of an object by the surface around it, at several scales.

Stored models depend on every constant and on the order of the features.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pointnet_tf.geometry import cells
from pointnet_tf.geometry.patches import (
    POWERS,
    UPPER,
    distance_factors,
    dot,
    each_cloud,
    outer,
    patch,
    pick,
    powers,
    root,
)
from pointnet_tf.geometry.transforms import Array, normalize

RADII = (0.05, 0.12, 0.35)  # of the neighbourhoods, in the unit sphere
SUPPORT = 2048  # the most points that neighbours are looked for among, which keeps the cost linear in N
WIDTH = 24 * len(RADII) + 2


class Surface(NamedTuple):
    """Features by how they rotate with the cloud: lists of [B, N, 3], [B, N, 9] and [B, N, 1]."""

    vectors: list[Array]
    matrices: list[Array]
    scalars: list[Array]
    spread: Array  # [B, 1, 9], the whole cloud's covariance


def upright(clouds: Array, xp: Any, count: int | None) -> Array:
    """[B, N, C] -> [B, N, C + WIDTH], in the cloud's own axes. `count` keeps only the first so many points."""
    xyz = normalize(clouds[..., :3], "sphere", xp)
    found = surface(xyz[:, :count], cells.evenly(xyz, SUPPORT, xp), RADII, xp, own_weight=0.1, blur=1e-2)
    matrices = [pick(matrix, UPPER, xp) for matrix in found.matrices]
    return xp.concatenate([clouds[:, :count], *found.vectors, *matrices, *found.scalars], axis=-1)


def surface(
    xyz: Array, support: Array, radii: Sequence[float], xp: Any, own_weight: Array = 0.0, blur: float = 1e-3
) -> Surface:
    """Around [B, N, 3] points, among the [B, M, 3] `support`, both in the unit sphere.

    A point that may not be in the support needs an `own_weight`, or its neighbourhood could be empty.
    """
    rows = xp.swapaxes(support, 1, 2)  # `powers`, along the points, which is several times quicker for so many
    rows = xp.concatenate([xp.ones_like(rows[:, :1]), rows, *(rows * rows[:, at : at + 1] for at in range(3))], axis=1)
    spread, own, lengths = xp.expand_dims(xp.mean(rows[:, 4:], axis=2), 1), outer(xyz, xyz, xp), dot(xyz, xyz, xp)
    count = xp.sum(xp.ones_like(support[..., :1]), axis=1, keepdims=True)
    found = Surface([], [], [root(lengths, xp), 2 * root(dot(own, spread, xp), xp)], spread)

    def sums_by_radius(xp: Any, left: Array, right: Array, table: Array) -> Array:
        negated = xp.matmul(-left, right)
        closeness = (xp.maximum(negated + reach**2, 0.0) for reach in radii)
        return xp.concatenate([xp.matmul(weights * weights, table) for weights in closeness], axis=-1)

    every = each_cloud(sums_by_radius, [*distance_factors(xyz, support, xp), xp.swapaxes(rows, 1, 2)], xp)
    for number, reach in enumerate(radii):
        sums = every[..., number * POWERS : (number + 1) * POWERS] * (1 / reach**4) + own_weight * powers(xyz, xp)
        offset, shape, normal, size, breadth, thickness = patch(sums / sums[..., :1], xyz, reach, xp, blur)
        found.vectors.append(3 * offset)
        found.matrices.extend([normal, shape])
        found.scalars.extend(
            [
                0.5 * xp.log(sums[..., :1] / count / reach**2),  # the density
                3 * root(dot(offset, offset, xp), xp),
                3 * dot(offset, xyz, xp),
                3 * size,
                breadth,
                thickness,
                root(dot(normal, own, xp), xp),  # how far the patch's plane passes from the middle
                2 * root(dot(normal, spread, xp), xp),  # how thick the cloud is across that plane
                2 * dot(normal, xp.mean(normal, axis=1, keepdims=True), xp),  # how much of the surface is parallel
            ]
        )
    return found
