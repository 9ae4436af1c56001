"""Describing each point of an object by the surface around it, at several scales.

Stored models depend on every constant and on the order of the features.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pointnet_tf.geometry import cells
from pointnet_tf.geometry.patches import UPPER, dot, outer, patch, pick, powers, root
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
    xyz: Array, support: Array, radii: Sequence[float], xp: Any, own_weight: float = 0.0, blur: float = 1e-3
) -> Surface:
    """Around [B, N, 3] points, among the [B, M, 3] `support`, both in the unit sphere.

    A point that may not be in the support needs an `own_weight`, or its neighbourhood could be empty.
    """
    spread, own = xp.mean(outer(support, support, xp), axis=1, keepdims=True), outer(xyz, xyz, xp)
    lengths, ones = dot(xyz, xyz, xp), xp.ones_like(support[..., :1])
    found = Surface([], [], [root(lengths, xp), 2 * root(dot(own, spread, xp), xp)], spread)

    left = xp.concatenate([-2 * xyz, lengths, xp.ones_like(lengths)], axis=-1)
    right = xp.concatenate([support, ones, dot(support, support, xp)], axis=-1)
    distances = xp.matmul(left, xp.swapaxes(right, 1, 2))  # squared
    for reach in radii:
        closeness = xp.maximum(1 - distances * (1 / reach**2), 0.0)
        sums = xp.matmul(closeness * closeness, powers(support, xp))
        sums = sums + own_weight * powers(xyz, xp) if own_weight else sums
        offset, shape, normal, size, breadth, thickness = patch(sums / sums[..., :1], xyz, reach, xp, blur)
        found.vectors.append(3 * offset)
        found.matrices.extend([normal, shape])
        found.scalars.extend(
            [
                0.5 * xp.log(sums[..., :1] / xp.sum(ones, axis=1, keepdims=True) / reach**2),  # the density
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
