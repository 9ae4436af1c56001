"""Describing each point of a cloud in a way that no rotation changes.

A point is described by its place along the cloud's principal axes, and by the shape of the surface around it at two
scales, along the same axes. Principal axes have no direction, which leaves four right-handed poses: the network is
trained on any one, and its logits are averaged over all four.

Two axes with the same variance, as a bottle has, are arbitrary. So each axis fades out as its variance nears
another's, and what is left is the lengths and angles that need no axes. Nothing here sorts, picks a neighbour or
calls an eigensolver. The result is continuous in the points, and is plain arithmetic that any runtime has.

A 3x3 matrix is held as 9 values in a row. Stored models depend on every constant and on the order of the features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.geometry import Array

POSES = 4
_RADII = (0.2, 0.45)  # of the neighbourhoods, in the unit sphere
_VECTORS, _MATRICES, _SCALARS = 1 + len(_RADII), 2 * len(_RADII), 5 + 9 * len(_RADII)
WIDTH = 3 * _VECTORS + 6 * _MATRICES + _SCALARS  # features from xyz; other channels follow them
_FADE = (2e-4, 5e-3)  # an axis goes from absent to whole as its gap in variance, over the total, crosses this range
_SQUARINGS = 17  # separates eigenvalues whose gap is at the bottom of that range

_EYE = np.eye(3, dtype=np.float32)
_IDENTITY = _EYE.ravel()
_ROW, _COLUMN = np.divmod(np.arange(9), 3)
_UPPER = np.flatnonzero(_ROW <= _COLUMN)
_SIGNS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]], np.float32)  # of the axes, in each pose


def describe(clouds: Array, channels: Sequence[str], xp: Any = np, count: int | None = None) -> Array:
    """[B, N, C] -> [B, N, F] in one pose, starting with the rotated xyz. `count` keeps only the first so many points.

    Time and memory grow with N squared.
    """
    clouds = geometry.normalize(clouds, "sphere", xp)
    everywhere, clouds = clouds[..., :3], clouds[:, :count]
    xyz = clouds[..., :3]
    spread = xp.mean(_outer(everywhere, everywhere, xp), axis=1, keepdims=True)  # [B, 1, 9]
    axes, variances = principal_axes(spread, xp)
    flat_axes = xp.reshape(axes, (-1, 9))
    pair_axes = _pick(flat_axes, 3 * _ROW[:, None] + _ROW[_UPPER], xp)
    pair_axes = pair_axes * _pick(flat_axes, 3 * _COLUMN[:, None] + _COLUMN[_UPPER], xp)  # [B, 9, 6]: M -> A'MA

    own = _outer(xyz, xyz, xp)
    radius = _root(_dot(xyz, xyz, xp), xp)
    vectors, matrices = [xyz], []
    scalars = [radius, 2 * _root(_dot(own, spread, xp), xp), 2 * _root(variances, xp) * xp.ones_like(radius)]

    lengths, ones = _dot(everywhere, everywhere, xp), xp.ones_like(everywhere[..., :1])
    left = xp.concatenate([-2 * everywhere, lengths, ones], axis=-1)[:, :count]
    distances = xp.matmul(left, xp.swapaxes(xp.concatenate([everywhere, ones, lengths], axis=-1), 1, 2))  # squared
    powers = xp.concatenate([ones, everywhere, _outer(everywhere, everywhere, xp)], axis=-1)
    for reach in _RADII:
        closeness = xp.maximum(1 - distances * (1 / reach**2), 0.0)
        sums = xp.matmul(closeness * closeness, powers)
        centre = sums[..., 1:4] / sums[..., :1]
        offset = (centre - xyz) / reach  # large at an edge or a corner
        shape = (sums[..., 4:] / sums[..., :1] - _outer(centre, centre, xp)) / reach**2 + 1e-3 * _IDENTITY
        size, adjugate = _dot(shape, _IDENTITY, xp), _adjugate(shape, xp)
        area = _dot(adjugate, _IDENTITY, xp)
        normal = adjugate / area  # nn' for a flat patch with the normal n, and I / 3 inside a blob
        density = sums[..., :1] / xp.sum(ones, axis=1, keepdims=True) / reach**2
        vectors += [3 * offset]
        matrices += [normal, shape / size]
        scalars += [
            0.5 * xp.log(density),
            3 * _root(_dot(offset, offset, xp), xp),
            3 * _dot(offset, xyz, xp),
            3 * size,
            3 * area / (size * size),  # 0 on a line
            _root(3 * _dot(normal, shape, xp) / size, xp),  # 0 on a plane
            _root(_dot(normal, own, xp), xp),  # how far the patch's plane passes from the middle
            2 * _root(_dot(normal, spread, xp), xp),  # how thick the cloud is across that plane
            2 * _dot(normal, xp.mean(normal, axis=1, keepdims=True), xp),  # how much of the surface is parallel to it
        ]

    rotated = [xp.matmul(vector, axes) for vector in vectors] + [xp.matmul(matrix, pair_axes) for matrix in matrices]
    others = [geometry.rotate(clouds, axes, channels, xp)[..., 3:]] if len(channels) > 1 else []
    return xp.concatenate(rotated + scalars + others, axis=-1)


def in_every_pose(features: Array, channels: Sequence[str], xp: Any = np) -> Array:
    """[B, N, F] -> [4 * B, N, F]: the whole batch in each pose in turn."""
    return xp.concatenate([features * signs for signs in _pose_signs(channels)], axis=0)


def mean_over_poses(values: Array, xp: Any = np) -> Array:
    """[4 * B, U] -> [B, U]."""
    return xp.mean(xp.reshape(values, (POSES, -1, values.shape[-1])), axis=0)


def principal_axes(spread: Array, xp: Any = np) -> tuple[Array, Array]:
    """Covariances [B, 1, 9] -> the faded axes as columns [B, 3, 3], longest first, and their variances [B, 1, 3]."""
    total = _dot(spread, _IDENTITY, xp) + 1e-12
    shares = spread / total
    first, last = _dominant(shares + 1e-6 * _IDENTITY, xp), _dominant(_IDENTITY - shares, xp)
    middle = _pick(last, [1, 2, 0], xp) * _pick(first, [2, 0, 1], xp)
    middle = middle - _pick(last, [2, 0, 1], xp) * _pick(first, [1, 2, 0], xp)
    most, least = (_dot(_outer(axis, axis, xp), shares, xp) for axis in (first, last))
    between = _dot(shares, _IDENTITY, xp) - most - least
    keep_first, keep_last = (
        xp.minimum(xp.maximum((gap - _FADE[0]) / (_FADE[1] - _FADE[0]), 0.0), 1.0)
        for gap in (most - between, between - least)
    )
    axes = xp.concatenate([first * keep_first, middle * keep_first * keep_last, last * keep_last], axis=1)
    return xp.swapaxes(axes, 1, 2), xp.concatenate([most, between, least], axis=-1) * total


def _pose_signs(channels: Sequence[str]) -> np.ndarray:
    """[4, F]: what each pose multiplies each feature by."""
    pairs, same = _SIGNS[:, _ROW[_UPPER]] * _SIGNS[:, _COLUMN[_UPPER]], np.ones((POSES, 1), np.float32)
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
    vector = xp.matmul(1 + xp.sign(diagonal - xp.max(diagonal, axis=-1, keepdims=True)), matrix)
    return vector / xp.sqrt(_dot(vector, vector, xp) + 1e-20)


def _pick(values: Array, places: Any, xp: Any) -> Array:
    """`values[..., places]`, as a product, which is quicker than a gather. Places with two axes need [B, K] values."""
    places = np.asarray(places)
    picked = xp.matmul(values, np.eye(values.shape[-1], dtype=np.float32)[:, places.ravel()])
    return xp.reshape(picked, (-1, *places.shape)) if places.ndim > 1 else picked


def _outer(left: Array, right: Array, xp: Any) -> Array:
    return _pick(left, _ROW, xp) * _pick(right, _COLUMN, xp)


def _adjugate(symmetric: Array, xp: Any) -> Array:
    def shifted(down: int, right: int) -> Array:
        return _pick(symmetric, 3 * ((_ROW + down) % 3) + (_COLUMN + right) % 3, xp)

    return shifted(1, 1) * shifted(2, 2) - shifted(1, 2) * shifted(2, 1)


def _dot(left: Array, right: Array, xp: Any) -> Array:
    return xp.sum(left * right, axis=-1, keepdims=True)


def _root(values: Array, xp: Any) -> Array:
    """A square root whose slope is finite at zero, where it would otherwise magnify rounding."""
    return xp.sqrt(xp.maximum(values, 0.0) + 1e-4)
