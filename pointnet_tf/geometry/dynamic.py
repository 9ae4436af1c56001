"""Loops, and arrays whose lengths depend on values, for code that runs both in NumPy and inside an export.

An export's namespace `xp` has `length`, `loop`, `smallest`, `marked` and `take_rows` besides NumPy's functions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pointnet_tf.geometry.transforms import Array


def length(values: Array, xp: Any, axis: int = 0) -> Array:
    return values.shape[axis] if xp is np else xp.length(values, axis)


def cast(values: Array, dtype: str, xp: Any) -> Array:
    return np.asarray(values, dtype) if xp is np else xp.cast(values, dtype)


def count_true(mask: Array, xp: Any) -> Array:
    """Along the last axis."""
    if xp is np:  # whose sum of booleans is slow
        return mask.view(np.uint8).sum(axis=-1, dtype=np.min_scalar_type(mask.shape[-1])).astype(int)
    return xp.sum(xp.cast(mask, xp.integer), axis=-1)


def smallest(values: Array, count: Array, xp: Any) -> Array:
    """The places of the `count` smallest values along the last axis, in rising order."""
    if xp is not np:
        return xp.smallest(values, count)[1]
    if count == values.shape[-1]:
        return values.argsort()
    some = np.argpartition(values, count - 1)[..., :count]
    return np.take_along_axis(some, np.take_along_axis(values, some, -1).argsort(), -1)


def nth_smallest(values: Array, n: Array, xp: Any) -> Array:
    """Along the last axis, counted from 1."""
    return np.partition(values, n - 1)[..., n - 1].copy() if xp is np else xp.max(xp.smallest(values, n)[0], axis=-1)


def marked(rows: Array, count: Array, xp: Any) -> Array:
    """[count] booleans that are true at these rows."""
    if xp is not np:
        return xp.marked(rows, count)
    (mask := np.zeros(count, bool))[rows] = True
    return mask


def where_true(values: Array, mask: Array, xp: Any) -> Array:
    """`values[mask]`."""
    return xp.take(values, xp.flatnonzero(mask), axis=0)


def take_rows(batch: Array, rows: Array, xp: Any) -> Array:
    """[B, N, C] and [B, K] -> [B, K, C]."""
    return np.take_along_axis(batch, rows[..., None], 1) if xp is np else xp.take_rows(batch, rows)


def evenly(values: Array, most: int, xp: Any) -> Array:
    """At most so many rows, at equal steps."""
    count = length(values, xp)
    return xp.take(values, xp.arange(0, count, (count + (most - 1)) // most), axis=0)


def loop(condition: Callable[..., Array], step: Callable[..., Sequence[Array]], state: Sequence[Array], xp: Any) -> Any:
    """Replaces `state` by `step(*state)` while `condition(*state)`. Its arrays may change in length."""
    if xp is not np:
        return xp.loop(condition, step, state)
    while condition(*state):
        state = step(*state)
    return state


def only_if(condition: Array, compute: Callable[[], Array], otherwise: Array, xp: Any) -> Array:
    """In an export it is a loop of one round at most."""
    if xp is np:
        return compute() if condition else otherwise
    return loop(lambda due, _: due, lambda due, _: (~due, compute()), (condition, otherwise), xp)[1]


def in_blocks(compute: Callable[[Array], Array], values: Array, size: Array, xp: Any) -> Array:
    """`compute` of `size` rows at a time, which bounds its memory. It gives one value for each row."""
    count = length(values, xp)
    if xp is np:
        return np.concatenate([compute(values[start : start + size]) for start in range(0, count or 1, size)])

    def step(done: Array) -> list[Array]:
        rows = xp.arange(length(done, xp), xp.minimum(length(done, xp) + size, count))
        return [xp.concatenate([done, xp.cast(compute(xp.take(values, rows, axis=0)), "float32")], axis=0)]

    return loop(lambda done: length(done, xp) < count, step, [np.zeros(0, np.float32)], xp)[0]
