"""Describing each point of a scene by its surroundings, at several scales. Rotation about the up axis changes nothing.

Scenes have y up, and the unit of `blocks`. Each scale works on the sums of cells twice as large as the one before, so
all of them together cost little more than the first. Stored models depend on every constant and on the order of the
features.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.geometry import Array, cells, ground
from pointnet_tf.geometry.blocks import CELL
from pointnet_tf.geometry.patches import POWERS, dot, outer, patch, powers, root

_SCALES = (1, 2, 4, 8, 16)  # in cells: of the cubes whose points are summed
_REACH = 1.5  # in such cubes: the grid over which they are neighbours
_UP = 4  # the place of yy in a matrix


def names(channels: Sequence[str]) -> list[str]:
    """Of the values that `describe` adds."""
    shades = [f"{kind} {shade}" for kind in ("mean", "deviation") for shade in _shades(channels)]
    around = [f"{name} at {scale}" for scale in _SCALES for name in (*range(10), *shades, "height")]
    return around + ground.NAMES


def describe(clouds: Array, channels: Sequence[str], xp: Any = np) -> Array:
    """[B, N, C] -> [B, N, C + width]. The points of one cell get the same values, their channels included."""
    cloud_ids = xp.cumsum(xp.ones_like(clouds[..., :1]), axis=0)
    middles = xp.mean(clouds[..., :3], axis=1, keepdims=True) * xp.ones_like(cloud_ids)
    rows = xp.reshape(xp.concatenate([clouds, middles, cloud_ids], axis=-1), (-1, clouds.shape[-1] + 4))
    numbers = cells.number([rows[:, -1], *(rows[:, axis] * (1 / CELL) for axis in range(3))], xp)
    rows = cells.mean(rows, numbers, xp)
    described = describe_cells(rows[:, :-4], channels, xp, rows[:, -4:-1], rows[:, -1:])
    return xp.reshape(xp.take(described, numbers, axis=0), (-1, xp.shape(clouds)[1], described.shape[-1]))


def describe_cells(points: Array, channels: Sequence[str], xp: Any, middles: Array, cloud_ids: Array) -> Array:
    """[M, C], a point for each cell -> [M, C + width]. `cloud_ids` [M, 1] numbers each point's cloud from 1.

    A covariance is a difference of large products. So these are taken about the `middles` of the clouds and, in NumPy,
    which gets whole scenes, in float64.
    """
    exact = points.astype(np.float64) if xp is np else points
    shades = [exact[:, column : column + 1] for column in _shades(channels).values()]
    values = [powers(exact[:, :3] - middles, xp), *shades, *(shade * shade for shade in shades)]
    sums = xp.concatenate([*values, points[:, :3], cloud_ids], axis=-1)
    heights, features, to_point = points[:, 1:2], [points], None
    place = [cloud_ids[:, 0], *(points[:, axis] * (1 / CELL) for axis in range(3))]

    def at_points(values: Array) -> Array:
        return _single(values, xp) if to_point is None else xp.take(_single(values, xp), to_point, axis=0)

    for scale in _SCALES:
        if scale > 1:
            numbers = cells.number(_place(sums, scale * CELL, xp), xp)
            sums = cells.total(sums, numbers, xp)
            to_point = numbers if to_point is None else xp.take(numbers, to_point, axis=0)
        reach = _REACH * scale * CELL
        around = cells.nearby_total(sums[:, :-4], _place(sums, reach, xp), xp)
        described = at_points(_surroundings(around, sums, reach, xp))
        features += [described[:, 1:], (heights - middles[:, 1:2] - described[:, :1]) * (1 / reach)]
        if scale == 4:
            alone = xp.maximum(xp.sign(1.2 - at_points(around[:, :1])), 0.0)[:, 0]
    return xp.concatenate([*features, ground.heights(place, alone, xp)], axis=-1)


def _shades(channels: Sequence[str]) -> dict[str, int]:
    """The columns of colour and intensity, by name."""
    spans = geometry.brightness_columns(channels)
    return {f"{name} {at - span.start}": at for name, span in spans.items() for at in range(span.start, span.stop)}


def _place(sums: Array, size: float, xp: Any) -> cells.Place:
    """Of the mean of the points in each row of sums, in cells of this size."""
    count = xp.maximum(sums[:, 0], 1.0)
    return [sums[:, -1] / count, *(sums[:, axis] / count * (1 / size) for axis in (-4, -3, -2))]


def _surroundings(around: Array, own: Array, reach: float, xp: Any) -> Array:
    """From the sums over each cube's neighbours and over its own points. The first value is the neighbours' height."""
    count, shades = xp.maximum(around[:, :1], 1e-6), (around.shape[-1] - POWERS) // 2
    means, middle = around / count, own[:, 1:4] / xp.maximum(own[:, :1], 1.0)
    offset, shape, normal, size, breadth, thickness = patch(means, middle, reach, xp, blur=1e-2)
    along_normal = dot(normal, outer(offset, offset, xp), xp)
    described = [
        means[:, 2:3],
        0.5 * xp.log(count * (CELL / reach) ** 2),  # the density
        2 * size,
        breadth,
        thickness,
        normal[:, _UP : _UP + 1],
        2 * shape[:, _UP : _UP + 1],
        root(shape[:, _UP : _UP + 1] * size, xp),
        dot(normal, normal, xp),
        2 * root(dot(offset, offset * np.array([1, 0, 1], np.float32), xp), xp),
        2 * root(along_normal, xp),
    ]
    if shades:
        shade = means[:, POWERS : POWERS + shades]
        described += [shade, 3 * root(means[:, POWERS + shades :] - shade * shade, xp)]
    return xp.concatenate(described, axis=-1)


def _single(values: Array, xp: Any) -> Array:
    return values.astype(np.float32) if xp is np else values
