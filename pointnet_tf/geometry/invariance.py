"""Describing each point of a cloud in a way that no rotation changes.

A point is described by its place along the cloud's principal axes, and by the shape of the surface around it at two
scales, along the same axes. Principal axes have no direction, which leaves four right-handed poses: the network is
trained on any one, and its logits are averaged over all four.

Two axes with the same variance, as a bottle has, are arbitrary. So each axis fades out as its variance nears
another's, and what is left is the lengths and angles that need no axes. So the result is continuous in the points.

Stored models depend on every constant and on the order of the features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.geometry import Array, cells, shape_features
from pointnet_tf.geometry.patches import COLUMN, IDENTITY, ROW, UPPER, cross, dot, is_largest, outer, pick, root, unit

POSES = 4
RADII = (0.2, 0.45)  # of the neighbourhoods, in the unit sphere
_VECTORS, _MATRICES, _SCALARS = 1 + len(RADII), 2 * len(RADII), 5 + 9 * len(RADII)
WIDTH = 3 * _VECTORS + 6 * _MATRICES + _SCALARS  # features from xyz; other channels follow them
_FADE = (2e-4, 5e-3)  # an axis goes from absent to whole as its gap in variance, over the total, crosses this range
_SQUARINGS = 17  # separates eigenvalues whose gap is at the bottom of that range

_EYE = np.eye(3, dtype=np.float32)
_SIGNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], np.float32)  # of the axes, in each pose


def describe(clouds: Array, channels: Sequence[str], xp: Any = np, count: int | None = None, most: int = 0) -> Array:
    """[B, N, C] -> [B, N, F] in one pose, starting with the rotated xyz. `count` keeps only the first so many points.

    Neighbours are looked for among so many points at `most`, or `SUPPORT` if that is more.
    """
    clouds = geometry.normalize(clouds, "sphere", xp)
    support = cells.evenly(clouds[..., :3], max(most, shape_features.SUPPORT), xp)
    found = shape_features.surface(clouds[:, :count, :3], support, RADII, xp, own_weight=1e-6)
    parts = along_axes(*principal_axes(found.spread, xp), clouds[:, :count], found, channels, xp)
    return xp.concatenate(parts, axis=-1)


def along_axes(
    axes: Array, variances: Array, points: Array, found: shape_features.Surface, channels: Sequence[str], xp: Any
) -> list[Array]:
    """The `WIDTH` features of [B, N, C] points, and then their other channels, along the columns of `axes`."""
    xyz, (vectors, matrices, scalars, _) = points[..., :3], found
    scalars = [*scalars[:2], 2 * root(variances, xp) * xp.ones_like(scalars[0]), *scalars[2:]]
    flat_axes = xp.reshape(axes, (-1, 9))
    pair_axes = pick(flat_axes, 3 * ROW[:, None] + ROW[UPPER], xp)
    pair_axes = pair_axes * pick(flat_axes, 3 * COLUMN[:, None] + COLUMN[UPPER], xp)  # [B, 9, 6]: M -> A'MA
    rotated = [xp.matmul(vector, axes) for vector in (xyz, *vectors)] + [xp.matmul(one, pair_axes) for one in matrices]
    return rotated + scalars + ([geometry.rotate(points, axes, channels, xp)[..., 3:]] if len(channels) > 1 else [])


def in_every_pose(features: Array, channels: Sequence[str], one_more_vector: bool, xp: Any = np) -> Array:
    """[B, N, F] -> [4 * B, N, F]: the whole batch in each pose in turn. `one_more_vector` follows the channels."""
    signs = np.hstack([_pose_signs(channels), *[_SIGNS] * one_more_vector])
    signs = np.pad(signs, [(0, 0), (0, features.shape[-1] - signs.shape[1])], constant_values=1)
    return xp.concatenate([features * of_pose for of_pose in signs], axis=0)


def mean_over_poses(values: Array, xp: Any = np) -> Array:
    """[4 * B, ..., U] -> [B, ..., U]."""
    return xp.mean(xp.reshape(values, (POSES, -1, *xp.shape(values)[1:-1], values.shape[-1])), axis=0)


def principal_axes(spread: Array, xp: Any = np) -> tuple[Array, Array]:
    """Covariances [B, 1, 9] -> the faded axes as columns [B, 3, 3], longest first, and their variances [B, 1, 3]."""
    total = dot(spread, IDENTITY, xp) + 1e-12
    shares = spread / total
    first, last = _dominant(shares + 1e-6 * IDENTITY, xp), _dominant(IDENTITY - shares, xp)
    middle = cross(last, first, xp)
    most, least = (dot(outer(axis, axis, xp), shares, xp) for axis in (first, last))
    between = dot(shares, IDENTITY, xp) - most - least
    keep_first, keep_last = (
        xp.minimum(xp.maximum((gap - _FADE[0]) / (_FADE[1] - _FADE[0]), 0.0), 1.0)
        for gap in (most - between, between - least)
    )
    axes = xp.concatenate([first * keep_first, middle * keep_first * keep_last, last * keep_last], axis=1)
    return xp.swapaxes(axes, 1, 2), xp.concatenate([most, between, least], axis=-1) * total


def _pose_signs(channels: Sequence[str]) -> np.ndarray:
    """[4, F]: what each pose multiplies each feature by."""
    pairs, same = _SIGNS[:, ROW[UPPER]] * _SIGNS[:, COLUMN[UPPER]], np.ones((POSES, 1), np.float32)
    others = [_SIGNS if name == "normal" else np.tile(same, geometry.width([name])) for name in channels[1:]]
    return np.hstack([_SIGNS] * _VECTORS + [pairs] * _MATRICES + [same] * _SCALARS + others)


def _dominant(matrix: Array, xp: Any) -> Array:
    """[B, 1, 9] -> the unit eigenvector [B, 1, 3] of the largest eigenvalue, in either direction."""
    matrix = xp.reshape(matrix, (-1, 3, 3))
    for _ in range(_SQUARINGS):
        matrix = xp.matmul(matrix, matrix)
        matrix = matrix / xp.max(matrix, axis=(1, 2), keepdims=True)
    # The matrix is now vv', so each row is a multiple of v. The longest row has the largest diagonal entry.
    diagonal = xp.sum(matrix * _EYE, axis=1, keepdims=True) * np.array([1, 1.01, 1.02], np.float32)
    return unit(xp.matmul(is_largest(diagonal, xp), matrix), xp)
