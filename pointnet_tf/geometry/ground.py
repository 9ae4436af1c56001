"""The height of each point of a scene above its ground, which passes under roofs and trees and follows slopes.

The ground starts as a smooth surface through the lowest points of wide columns. Ever narrower columns then correct it,
unless their lowest points are higher above it than a slope would explain. Lengths are in cells.
"""

from typing import Any

from pointnet_tf.geometry import cells
from pointnet_tf.geometry.transforms import Array

_WIDTHS = (64, 32, 16, 8, 4, 2)
_SLOPE = 0.3  # a column whose lowest point is this many widths above the ground so far counts for a quarter
_NEAR = 0.15  # the same within a column, for a point above its lowest
_FAR = 1024.0
NAMES = [f"{name} at {width}" for name in ("ground", "lowest", "top", "filling") for width in _WIDTHS]


def heights(place: cells.Place, alone: Array, xp: Any) -> Array:
    """[M] points with y up -> [M, len(NAMES)]. Those that are `alone` (1, else 0) are noise, and no ground or top."""
    cloud_ids, x, y, z = place
    to_point = cells.number([cloud_ids, x * (1 / _WIDTHS[-1]), z * (1 / _WIDTHS[-1])], xp)
    sums = cells.total(_table([xp.ones_like(x), cloud_ids, x, z], xp), to_point, xp)
    count = xp.maximum(sums[:, 0], 1.0)
    cloud_ids, x, z = (sums[:, at] / count for at in (1, 2, 3))
    low, high = -cells.highest(-y - _FAR * alone, to_point, xp), cells.highest(y - _FAR * alone, to_point, xp)
    trust = xp.maximum(cells.highest(1 - alone, to_point, xp), 1e-9)

    grounds: list[Array] = []
    ground: Array = 0.0
    lowest, tops, fillings = [], [], []
    for width in _WIDTHS:
        grid = [cloud_ids, x * (1 / width), z * (1 / width)]
        numbers, rise = cells.number(grid, xp), low - ground
        least, top = (xp.take(cells.highest(values, numbers, xp), numbers, axis=0) for values in (-rise, high))
        weight = _falling((rise + least) * (1 / (_NEAR * width)))
        weight = trust * weight / xp.take(cells.total(weight[:, None], numbers, xp)[:, 0], numbers, axis=0)
        if grounds:
            weight = weight * _falling(xp.maximum(-least, 0.0) * (1 / (_SLOPE * width)))
        around = cells.nearby_total(_table([weight, weight * rise, trust, trust * top, count], xp), grid, xp)
        lowest.append(ground - least)
        ground = ground + around[:, 1] / (around[:, 0] + (0.02 if grounds else 1e-20))
        grounds.append(ground)
        tops.append(around[:, 3] / around[:, 2])
        fillings.append(0.5 * xp.log(around[:, 4] * (1 / width**2)))  # walls and trees fill their columns
    above = y[:, None] - xp.take(_table([*grounds, *lowest, *tops], xp), to_point, axis=0)
    above = xp.sign(above) * xp.log(1 + 3 * xp.abs(above)) * 0.4  # finest near the ground
    return xp.concatenate([above, xp.take(_table(fillings, xp), to_point, axis=0)], axis=-1)


def _falling(ratio: Array) -> Array:
    """1 at 0, and a quarter at 1."""
    root = 1 / (1 + ratio * ratio)
    return root * root


def _table(columns: list[Array], xp: Any) -> Array:
    return xp.concatenate([column[:, None] for column in columns], axis=-1)
