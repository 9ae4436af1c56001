"""Sums and extremes over the cells of a grid that has no bounds. Only the cells that hold points exist.

Points are rows, and a place is one [M] array for each axis, in cells. The first axis says which cloud a point is of.
NumPy and SciPy have quick forms of their own. Any other `xp` keeps a row for every cell that there could be, as XLA
needs sizes that do not depend on values; the spare rows hold zeros, and belong to no cloud.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf.geometry.transforms import Array

Place = Sequence[Array]


def number(place: Place, xp: Any = np) -> Array:
    """[M]: the number of each point's cell, counted from 0 in an order that does not depend on the points' own."""
    return _ranks(_keys(place, xp)[0], xp)


def one_of_each(numbers: np.ndarray) -> np.ndarray:
    """[cells]: the row of a point in each."""
    rows = np.empty(numbers.max() + 1, np.int64)
    rows[numbers] = np.arange(len(numbers))
    return rows


def total(values: Array, numbers: Array, xp: Any = np) -> Array:
    """[M, F] -> [cells, F]."""
    if xp is np:
        return _matrix(np.ones(len(numbers), values.dtype), numbers, 1).T @ values
    return xp.segment_sum(values, numbers, xp.shape(numbers)[0])


def mean(values: Array, numbers: Array, xp: Any = np) -> Array:
    """[M, F] -> [cells, F]."""
    return total(values, numbers, xp) / xp.maximum(total(xp.ones_like(values[:, :1]), numbers, xp), 1.0)


def highest(values: Array, numbers: Array, xp: Any = np) -> Array:
    """[M] -> [cells]."""
    if xp is np:
        np.maximum.at(tops := np.full(numbers.max() + 1, -np.inf, values.dtype), numbers, values)
        return tops
    return xp.maximum(xp.segment_max(values, numbers, xp.shape(numbers)[0]), -1e6)


def nearby_total(values: Array, place: Place, xp: Any = np) -> Array:
    """[M, F] -> [M, F]: the sum over each point's neighbours, with weights that fall to nothing within two cells.

    Each point shares its values among the corners of its cell, and then collects from them in the same proportions.
    """
    keys, strides = _keys(place, xp)
    corners, weights = [keys], [xp.ones_like(place[0])]
    for along, stride in zip(place[1:], strides, strict=True):
        beyond = along - xp.floor(along)
        corners += [corner + stride for corner in corners]
        weights = [weight * share for share in (1 - beyond, beyond) for weight in weights]
    if xp is np:
        shares = _matrix(np.stack(weights, 1).ravel(), _ranks(np.stack(corners, 1).ravel(), xp), len(corners))
        return shares @ (shares.T @ values)
    numbers, shares = _ranks(xp.concatenate(corners, axis=0), xp), xp.concatenate(weights, axis=0)[:, None]
    sums = total(xp.concatenate([values] * len(corners), axis=0) * shares, numbers, xp)  # LiteRT would lose a `tile`
    return xp.sum(xp.reshape(xp.take(sums, numbers, axis=0) * shares, (len(corners), -1, values.shape[-1])), axis=0)


def evenly(clouds: Array, most: int, xp: Any = np) -> Array:
    """[B, N, C] -> [B, min(N, most), C]: points at equal steps through each cloud."""
    if xp is np and clouds.shape[1] <= most:
        return clouds
    ones = xp.ones_like(clouds[0, :, 0])
    step = xp.sum(ones, axis=0) / xp.sum(ones[:most], axis=0)
    return xp.take(clouds, _whole((xp.cumsum(ones[:most], axis=0) - 0.5) * step, xp), axis=1)


def _whole(values: Array, xp: Any) -> Array:
    """Of values that are not negative."""
    return values.astype(np.int64) if xp is np else xp.cast(values, "int32")


def _keys(place: Place, xp: Any) -> tuple[Array, list[Array]]:
    """An integer for each point's cell, and what a step to the next cell adds to it, along each axis but the first."""
    keys = _whole(place[0] + 0.5, xp)
    strides: list[Array] = []
    for along in map(xp.floor, place[1:]):
        along = along - xp.min(along, axis=0)
        length = _whole(xp.max(along, axis=0) + 2, xp)
        keys, strides = keys * length + _whole(along, xp), [*(stride * length for stride in strides), xp.sign(length)]
    return keys, strides


def _ranks(keys: Array, xp: Any) -> Array:
    """Equal keys get one number."""
    if xp is np:
        if (span := int(keys.max() - keys.min()) + 1) > 8 * len(keys):
            return np.unique_inverse(keys)[1]
        keys, used = keys - keys.min(), np.zeros(span, bool)  # few enough for a table, which needs no sorting
        used[keys] = True
        return (used.cumsum(dtype=np.int32) - 1)[keys]
    order = xp.argsort(keys, axis=0)
    keys = xp.take(keys, order, axis=0)
    steps = xp.sign(keys - xp.concatenate([keys[:1], keys[:-1]], axis=0))
    return xp.take(xp.cumsum(steps, axis=0), xp.argsort(order, axis=0), axis=0)


def _matrix(weights: np.ndarray, numbers: np.ndarray, each: int) -> Any:
    """Sparse [M, cells], from so many weights for each point."""
    from scipy import sparse  # late, as a classifier starts in less time than this import takes

    starts = np.arange(0, len(numbers) + 1, each, dtype=np.int32)
    return sparse.csr_array(
        (weights, numbers.astype(np.int32, copy=False), starts), (len(starts) - 1, numbers.max() + 1)
    )
