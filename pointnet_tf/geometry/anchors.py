"""Describing a whole object by the surface around a fixed number of places on it, its anchors.

Seeds that fill the object's ellipsoid each move to the mean of the points nearest to them, which spreads them over the
surface much as farthest-point sampling would. But no point is picked, so the result does not depend on the points'
order or on repeating them all, and takes time in proportion to N. Upright anchors are continuous in the points.
Rotation-invariant ones are drawn afresh when another point becomes the farthest.

Stored models depend on every constant and on the order of the features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.geometry import Array, invariance, shape_features
from pointnet_tf.geometry.patches import IDENTITY, cross, distance_factors, dot, each_cloud, is_largest, unit

_BLUR = 0.002  # a squared distance within which all points are about as near
_OWN_WEIGHT = 1e-4  # of an anchor in its own neighbourhood, as a share of the cloud
_X, _Y, _Z = np.eye(3, dtype=np.float32)
BOX_WIDTH = 12


def describe(clouds: Array, channels: Sequence[str], count: int, invariant: bool, xp: Any = np) -> Array:
    """[B, N, C] -> [B, count, F]: `invariance.along_axes`'s features, `BOX_WIDTH` more and, if upright, the plain xyz.

    The axes are the principal ones if `invariant`, and otherwise the up axis and the directions of the object's sides.
    """
    xyz = geometry.normalize(clouds[..., :3], "sphere", xp)
    anchors = place(xyz, clouds, count, invariant, xp)
    own_weight = _OWN_WEIGHT * xp.sum(xp.ones_like(xyz[..., :1]), axis=1, keepdims=True)
    found = shape_features.surface(anchors[..., :3], xyz, invariance.RADII, xp, own_weight, blur=1e-2)
    axes, variances = invariance.principal_axes(found.spread, xp) if invariant else _square_axes(found, xp)
    points = xp.concatenate([anchors[..., :3], anchors[..., 6:]], axis=-1) if len(channels) > 1 else anchors[..., :3]
    rotated, rows = xp.matmul(anchors[..., :3], axes), xp.matmul(xp.swapaxes(axes, 1, 2), xp.swapaxes(xyz, 1, 2))
    low, high = (xp.expand_dims(extreme(rows, axis=2), 1) for extreme in (xp.min, xp.max))
    in_box = (2 * rotated - (low + high)) / (high - low + 0.05)
    parts = invariance.along_axes(axes, variances, points, found, channels, xp)
    parts += [in_box, xp.abs(in_box), xp.abs(rotated), (high - low) * xp.ones_like(rotated)]
    return xp.concatenate(parts if invariant else [*parts, anchors[..., 3:6]], axis=-1)  # with the size and heading


def with_extents(features: Array, clouds: Array, xp: Any = np) -> Array:
    """Adds the cloud's length along x, y and z, and their logarithms. Anchors lie inside, and blur those."""
    columns = xp.swapaxes(clouds[..., :3], 1, 2)
    extents = xp.expand_dims(xp.max(columns, axis=2) - xp.min(columns, axis=2), 1) * xp.ones_like(features[..., :1])
    return xp.concatenate([features, extents, xp.log(extents + 1e-3)], axis=-1)


def place(xyz: Array, values: Array, count: int, invariant: bool, xp: Any = np) -> Array:
    """[B, N, 3] in the unit sphere, and any [B, N, C] -> [B, count, 3 + C]: both at the anchors."""
    spread = xp.matmul(xp.swapaxes(xyz, 1, 2), xyz) / xp.sum(xp.ones_like(xyz[..., :1]), axis=1, keepdims=True)
    total = dot(xp.reshape(spread, (-1, 1, 9)), IDENTITY, xp) + 1e-12
    stretch = (spread / total + 0.2 * IDENTITY.reshape(3, 3)) * (2.2 * xp.sqrt(total))  # near twice its square root
    seeds = xp.matmul(_seeds(count, invariant), xp.matmul(_own_axes(xyz, xp), stretch) if invariant else stretch)

    def soft_assign(xp: Any, left: Array, right: Array, values: Array) -> Array:
        nearness = 0.1 / xp.matmul(left, right)
        for _ in range(2):
            nearness = nearness * nearness
        return xp.matmul(nearness, values / xp.expand_dims(xp.sum(nearness, axis=-2), -1))

    table = xp.concatenate([xp.ones_like(xyz[..., :1]), xyz, values], axis=-1)
    sums = each_cloud(soft_assign, [*distance_factors(seeds, xyz, xp, _BLUR), table], xp)
    return sums[..., 1:] / sums[..., :1]


def _seeds(count: int, mirrored: bool) -> np.ndarray:
    """[count, 3], evenly through the unit ball, by the additive sequence of the plastic number.

    If they are `mirrored` in y and z, it does not matter which of a symmetric shape's farthest points `_own_axes`
    takes. Upright ones are not, or a symmetric shape would get each anchor twice.
    """
    copies = 4 if mirrored else 1
    steps, quadrants = np.arange(count) // copies + 0.5, np.arange(count) % copies
    along, angle = 2 * (steps * 0.7548776662 % 1) - 1, 2 * np.pi / copies * (steps * 0.5698402910 % 1)
    across = np.sqrt(1 - along**2) * [np.cos(angle) * (-1) ** quadrants, np.sin(angle) * (-1) ** (quadrants // 2)]
    return (np.vstack([along, across]) * np.cbrt(copies * steps / count)).T.astype(np.float32)


def _own_axes(xyz: Array, xp: Any) -> Array:
    """[B, 3, 3] rows that rotate with the cloud: to its farthest point, and to the point farthest from that line.

    Principal axes would not do: a round shape has none, whereas its farthest points are all alike.
    """
    rest, axes = xp.swapaxes(xyz, 1, 2), []
    numbers = xp.cumsum(xp.ones_like(rest[:, :1]), axis=2)
    for _ in range(2):
        rank = is_largest(xp.sum(rest * rest, axis=1, keepdims=True), xp) * numbers
        rank = 1 + xp.sign(rank - xp.max(rank, axis=2, keepdims=True))  # the last of them; whole numbers are exact
        axes.append(unit(xp.expand_dims(xp.sum(rank * rest, axis=2), 1), xp, 1e-6))  # a line's second one fades
        rest = rest - xp.swapaxes(axes[-1], 1, 2) * xp.matmul(axes[-1], rest)
    return xp.concatenate([*axes, cross(axes[0], axes[1], xp)], axis=1)


def _square_axes(found: shape_features.Surface, xp: Any) -> tuple[Array, Array]:
    """As `principal_axes`: the least rotation about y that squares most upright faces with x and z.

    As a complex number, a level direction's fourth power is the same for all four sides of a box.
    """
    normal = found.matrices[0]
    real, imaginary = normal[..., :1] - normal[..., 8:], 2 * normal[..., 2:3]  # its square
    powers = (real * real - imaginary * imaginary + 1e-3) * _X + (2 * real * imaginary + 1e-6) * _Z
    direction = xp.mean(powers, axis=1, keepdims=True)
    for _ in range(2):
        direction = unit(unit(direction, xp) + _X, xp)  # at half the angle
    axes = xp.concatenate(
        [direction, xp.ones_like(direction) * _Y, xp.matmul(direction, np.outer(_X, _Z) - np.outer(_Z, _X))], axis=1
    )
    spread = xp.matmul(axes, xp.reshape(found.spread, (-1, 3, 3)))
    return xp.swapaxes(axes, 1, 2), xp.swapaxes(dot(spread, axes, xp), 1, 2)
