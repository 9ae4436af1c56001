"""Cleans and samples a batch inside an export, as `predict` does a file. A quick test lets clean clouds pass."""

from typing import Any, NamedTuple

import numpy as np

from pointnet_tf.geometry import Array, cleaning, dynamic, sampling
from pointnet_tf.geometry.cleaning import BEFORE_REPEATS, EXAMINED, NEIGHBOURS
from pointnet_tf.geometry.dynamic import count_true, evenly, length, nth_smallest, where_true
from pointnet_tf.geometry.patches import distance_factors
from pointnet_tf.geometry.spec import ModelSpec

_LANDMARKS, _LONELIEST = 24, 8  # points of a cloud whose neighbours the quick test counts
_RADIUS = 1.25  # mean distances from the centre: a little under the radius of `cleaning`, and quicker to find
_FAR = 1.1 * cleaning.FAR  # in such radii
_SPARSE_REACH = 80  # over the number of points, it is about the squared reach that `cleaning` gives a sparse surface
_SAME_PLACE = 2e-6  # a squared distance that float32 cannot tell from zero
_NEAREST_OF = 4096  # points, among which a dropped one finds its answer
_ALL = 1 << 30


class Cleaned(NamedTuple):
    clouds: Array  # [B, M, C]; M is N for a model that labels points, and otherwise at most `num_point`
    places: Array  # [B, N]: for a model that labels points, the row that answers for each raw point
    is_empty: Array  # [B] booleans: a cloud with no usable point


def clean(clouds: Array, spec: ModelSpec, xp: Any = np) -> Cleaned:
    """Of [B, N, C] clouds. Time and memory are in proportion to N, and no cloud affects another."""
    magnitudes = xp.matmul(xp.abs(clouds), np.ones((spec.input_width, 1), np.float32))
    usable = xp.squeeze(magnitudes, 2) < cleaning.LARGEST_COORDINATE  # which NaN is not
    usual = clouds if spec.labels_points else clouds[:, : spec.num_point]
    size, found = length(usual, xp, 1), count_true(usable, xp)
    waiting = numbers = xp.arange(0, length(clouds, xp))
    if spec.task != "scenes":
        waiting = xp.flatnonzero((found < size) | (length(clouds, xp, 1) > size) | _may_be_raw(usual[..., :3], xp))

    def clean_next(waiting: Array, result: Array, places: Array) -> tuple[Array, Array, Array]:
        cloud, is_usable = (xp.take(values, waiting[0], axis=0) for values in (clouds, usable))
        cloud = xp.where(xp.expand_dims(is_usable, 1), cloud, 0.0)
        is_usable = is_usable | (count_true(is_usable, xp) < 1)  # an empty cloud goes on as zeros
        xyz, here = cloud[:, :3], xp.expand_dims(xp.equal(numbers, waiting[0]), 1)
        kept = _in_scene(xyz, is_usable, xp) if spec.task == "scenes" else _in_object(xyz, is_usable, spec, xp)
        cloud = where_true(cloud, kept, xp)
        if spec.labels_points:  # all that are kept come first
            places = xp.where(here, _places(xyz, kept, xp), places)
            repeats = sampling.even_order(cloud[:, :3], size - length(cloud, xp), in_order=False, xp=xp)
            cloud = xp.concatenate([cloud, xp.take(cloud, repeats, axis=0)], axis=0)
        else:
            cloud = xp.take(cloud, sampling.even_order(cloud[:, :3], size, in_order=False, xp=xp), axis=0)
        return waiting[1:], xp.where(xp.expand_dims(here, 1), cloud, result), places

    own_places = xp.expand_dims(xp.minimum(numbers, 0), 1) + xp.arange(0, length(clouds, xp, 1))  # 0 to N - 1 for each
    start = (waiting, usual, own_places)
    _, result, places = dynamic.loop(lambda waiting, *_: length(waiting, xp) > 0, clean_next, start, xp)
    return Cleaned(result, places, found < 1)


def _may_be_raw(xyz: Array, xp: Any) -> Array:
    """[B, N, 3] -> [B] booleans: whether a few likely points of each cloud are stray, far out or often repeated."""
    count, columns = length(xyz, xp, 1), xp.swapaxes(xyz, 1, 2)  # which is much quicker to work along
    columns = columns - columns[:, :, :1]
    columns = columns - xp.mean(columns, axis=2, keepdims=True)
    squares = xp.sum(columns * columns, axis=1, keepdims=True)
    radius = _RADIUS * xp.mean(xp.sqrt(squares), axis=2, keepdims=True) + 1e-15
    columns, squares = columns / radius, squares / (radius * radius)
    right, xyz = xp.concatenate([columns, xp.ones_like(squares), squares], axis=1), xp.swapaxes(columns, 1, 2)

    def to_all(points: Array) -> Array:
        return xp.matmul(distance_factors(points, points, xp)[0], right)

    landmarks = to_all(xp.take(xyz, evenly(xp.arange(0, count), _LANDMARKS, xp), axis=1))
    loneliest = dynamic.smallest(-xp.min(landmarks, axis=1), xp.minimum(count, _LONELIEST), xp)
    rank = xp.minimum(count, NEIGHBOURS + 1)  # a point is its own nearest
    gaps = [nth_smallest(some, rank, xp) for some in (landmarks, to_all(dynamic.take_rows(xyz, loneliest, xp)))]
    gap = xp.concatenate(gaps, axis=1)  # squared, as are the limits
    reach = xp.maximum(_SPARSE_REACH / dynamic.cast(count, "float32", xp), cleaning.REACH**2)
    is_far = xp.max(squares, axis=(1, 2)) > _FAR**2
    return (xp.max(gap, axis=1) > reach) | (xp.min(gap, axis=1) < _SAME_PLACE) | is_far


def _in_object(xyz: Array, usable: Array, spec: ModelSpec, xp: Any) -> Array:
    """[N, 3] -> [N] booleans: the points that are no repeats, empty pixels or strays; or some of very many."""
    searched, examined = (_ALL, _ALL) if spec.labels_points else (BEFORE_REPEATS, EXAMINED)
    drawn = rows = evenly(xp.flatnonzero(usable), searched, xp)

    def at(rows: Array) -> Array:
        return xp.take(xyz, rows, axis=0)

    for axis in range(3):  # a stable sort puts repeats side by side
        rows = xp.take(rows, xp.argsort(at(rows)[:, axis], axis=0, stable=True), axis=0)
    differs = count_true(xp.equal(at(rows)[1:], at(rows)[:-1]), xp) < 3
    kept = dynamic.marked(xp.concatenate([rows[:1], where_true(rows[1:], differs, xp)], axis=0), length(xyz, xp), xp)
    is_zero = _is_zero(xyz, xp)
    counts = [count_true(xp.take(mask, drawn, axis=0), xp) for mask in (is_zero, ~is_zero, kept & ~is_zero)]
    zeros, others, distinct = (dynamic.cast(count, "float32", xp) for count in counts)
    kept = kept & ~(is_zero & cleaning.zeros_are_empty_pixels(zeros, others, distinct, xp) & (others > 0))
    rows = evenly(xp.flatnonzero(kept), examined, xp)
    return dynamic.marked(where_true(rows, ~cleaning.strays(at(rows), xp), xp), length(xyz, xp), xp)


def _in_scene(xyz: Array, usable: Array, xp: Any) -> Array:
    """[N, 3] -> [N] booleans: the points that are neither empty pixels nor far outside it."""
    zeros = count_true(is_zero := usable & _is_zero(xyz, xp), xp)
    usable = usable & ~(is_zero & (zeros > NEIGHBOURS) & (zeros < count_true(usable, xp)))
    low, high = cleaning.scene_bounds(xp.swapaxes(evenly(where_true(xyz, usable, xp), EXAMINED, xp), 0, 1), xp)
    return usable & (count_true((xyz < low) | (xyz > high), xp) < 1)


def _places(xyz: Array, kept: Array, xp: Any) -> Array:
    """[N]: the place of each point among those that are kept or, if it is not, of one nearby."""
    among_kept, among_dropped = (
        xp.maximum(xp.cumsum(count_true(xp.expand_dims(mask, 1), xp), axis=0) - 1, 0) for mask in (kept, ~kept)
    )

    def with_nearest() -> Array:
        rows = evenly(xp.flatnonzero(kept), _NEAREST_OF, xp)
        centred = xyz - xp.take(xyz, rows[:1], axis=0)
        dropped, others = where_true(centred, ~kept, xp), xp.take(centred, rows, axis=0)
        nearest = cleaning.of_distances(lambda squares: xp.argmin(squares, axis=1), dropped, others, xp)
        nearest = xp.take(xp.take(among_kept, rows, axis=0), dynamic.cast(nearest, "int32", xp), axis=0)
        return xp.where(kept, among_kept, xp.take(nearest, among_dropped, axis=0))

    return dynamic.only_if(count_true(~kept, xp) > 0, with_nearest, among_kept, xp)


def _is_zero(xyz: Array, xp: Any) -> Array:
    return xp.max(xp.abs(xyz), axis=1) <= 0
