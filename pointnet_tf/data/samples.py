"""From everything that a file stores to an even sample of its object, and from that to a cloud."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import ranges
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import cleaning, sampling
from pointnet_tf.geometry.cleaning import BEFORE_REPEATS, EXAMINED, LARGEST_COORDINATE
from pointnet_tf.geometry.spec import MAX_NUM_POINT, CloudSpec, Ranges, check_count

_METRES_A_DEGREE = 111_195.0


@dataclass(frozen=True)
class Sample:
    """Points of one file, with what the file says about them. Their meaning is settled by a set or a model.

    Attributes:
        values: [num_point, width] float64 for each channel, as stored, but with one unit for x, y and z; and
            the points' `label`s, if the scan has any.
        kinds: For rgb and intensity, the name under which a set keeps their range.
        extremes: By that name, the file's lowest and highest value.
        up_axis, unit: As the file states them, if it does; the unit in metres.
        rows: The usable rows of the scan that the points, or the corners of their faces, were chosen from.
    """

    values: dict[str, np.ndarray]
    kinds: dict[str, str]
    extremes: Ranges
    up_axis: str | None
    unit: float | None
    rows: np.ndarray

    def to_cloud(self, spec: CloudSpec, up_axis: str | None = None) -> np.ndarray:
        """float32 [num_point, C], in the unit, ranges, normalisation and axes of `spec`. `up_axis` is the file's."""
        values = dict(self.values)
        if self.unit and spec.unit:
            values["xyz"] = values["xyz"] * (self.unit / spec.unit)
        for name in self.kinds.keys() & spec.channels:
            values[name] = ranges.to_unit_range(values[name], self.kinds[name], self.extremes[self.kinds[name]], spec)
        cloud = geometry.normalize(np.hstack([values[name] for name in spec.channels]), spec.normalize)
        cloud = geometry.change_up_axis(cloud, self.axis_under(spec, up_axis), spec.up_axis, spec.channels)
        return cloud.astype(np.float32, copy=False)

    def axis_under(self, spec: CloudSpec, given: str | None) -> str:
        """The file's up axis: the user's word, else the format's own, else that of the set."""
        stated = given or (self.up_axis if spec.format_axes else None)
        return stated if stated and spec.up_axis != geometry.UNKNOWN_AXIS else spec.up_axis


def draw_sample(
    scan: Scan, num_point: int, channels: Sequence[str], pool: int = sampling.SURFACE_POOL, in_order: bool = True
) -> Sample:
    """Cleans a scan and chooses `num_point` points: among its own, or among at least `pool` on its faces."""
    check_count("num_point", num_point, MAX_NUM_POINT)
    channels = geometry.xyz_first(geometry.parse_channels(channels))
    if surface := _surface_points(scan, channels, max(num_point, pool)):
        values, rows = surface
        kept = ~cleaning.strays(values["xyz"])
        values, leading = {name: column[kept] for name, column in values.items()}, int(kept[:pool].sum())
    else:
        rows, leading = clean_rows(scan, channels, max(num_point, EXAMINED))[0], None
        values = {name: sampling.gather(scan.channels[name], rows) for name in channels}
        values |= _labels(scan, rows)
        values["xyz"] = coordinates(scan, rows)
    chosen = sampling.even_order(values["xyz"], num_point, leading, in_order)
    return _sample(scan, {name: column[chosen] for name, column in values.items()}, rows, bool(surface))


def whole_sample(scan: Scan, channels: Sequence[str], fewest: int = 1) -> Sample:
    """All the usable points of a scene, as float32 from its lowest corner. Only those far outside it are strays."""
    usable = usable_points(scan, stored := [name for name in channels if name != "room" or name in scan.channels])
    usable &= sane_points(scan) & (True if scan.flagged is None else ~scan.flagged)
    zeros = np.logical_and.reduce([column == 0 for column in scan.channels["xyz"]])
    usable &= ~zeros if np.count_nonzero(zeros) > cleaning.NEIGHBOURS else True
    if np.count_nonzero(usable) < fewest:
        raise PointNetError(f"has fewer than {fewest} point(s) that are not withheld, invalid or 0 0 0")
    bounds = cleaning.scene_bounds(
        sampling.gather(scan.channels["xyz"], sampling.about(usable, EXAMINED)).T, np, not scan.degrees
    )
    for column, start, end in zip(scan.channels["xyz"], *bounds, strict=True):
        usable &= (column >= start) & (column <= end)
    rows = np.flatnonzero(usable)
    values = {name: np.empty((len(rows), geometry.width([name])), np.float32) for name in stored}
    for name, table in values.items():
        for at, column in enumerate(scan.channels[name]):
            column = column[rows]
            table[:, at] = (
                np.subtract(column, column.min(), dtype=float) * _unit_lengths(scan)[at] if name == "xyz" else column
            )
    if "room" in channels and "room" not in values:
        values["room"] = values["xyz"] / np.maximum(values["xyz"].max(axis=0), 1e-9)
    return _sample(scan, values | _labels(scan, rows), rows)


def _labels(scan: Scan, rows: np.ndarray) -> dict[str, np.ndarray]:
    return {"label": scan.channels["label"][0][rows]} if "label" in scan.channels else {}


def _sample(scan: Scan, values: dict[str, np.ndarray], rows: np.ndarray, on_faces: bool = False) -> Sample:
    if "normal" in values:
        if not on_faces and values["normal"].min() >= 0 and values["normal"].max() > 16:
            raise PointNetError(f"its normals run from 0 to {values['normal'].max():g}. Are these columns colours?")
        values["normal"] = geometry.unit_length(values["normal"])
    found = {
        name: stored_extremes(scan, name, sampling.at_most(rows, 4 * EXAMINED))
        for name in values
        if name in geometry.BRIGHTNESS_CHANNELS
    }
    unit = 1.0 if scan.degrees else scan.units[0] if scan.units else None
    kinds = {name: kind for name, (kind, _) in found.items()}
    return Sample(values, kinds, dict(found.values()), scan.up_axis, unit, rows)


def clean_rows(scan: Scan, channels: Sequence[str], most: int = EXAMINED) -> tuple[np.ndarray, dict[str, int]]:
    """At most `most` rows that hold points of the object, and how many were dropped, by cause."""
    usable = usable_points(scan, channels)
    dropped = {"flagged": 0}
    for flagged in (flags for flags in (scan.flagged, scan.noise) if flags is not None):
        dropped["flagged"] += int(np.count_nonzero(usable & flagged))
        usable &= ~flagged
        if not usable.any():
            raise PointNetError("has only points that it marks as withheld, noise or invalid")

    zeros = np.flatnonzero(usable & (scan.channels["xyz"][0] == 0))
    zeros = zeros[~sampling.gather(scan.channels["xyz"], zeros).any(axis=1)]
    usable[zeros] = False
    columns = [column for name in geometry.xyz_first(channels) for column in scan.channels[name]]
    drawn = sampling.about(usable, max(most, BEFORE_REPEATS))
    rows = sampling.distinct_rows(columns, drawn)
    dropped |= {"empty_pixels": len(zeros), "repeats": len(drawn) - len(rows)}
    if len(zeros) and not cleaning.zeros_are_empty_pixels(len(zeros), len(drawn), len(rows)):
        rows = np.append(rows, sampling.distinct_rows(columns, zeros))
        dropped |= {"empty_pixels": 0, "repeats": dropped["repeats"] + len(zeros) - 1}
    if not len(rows):
        raise PointNetError("has only empty pixels: every point is 0 0 0")

    examined = sampling.at_most(rows, most)
    sane = np.abs(sampling.gather(scan.channels["xyz"], examined)).max(axis=1) < LARGEST_COORDINATE
    rows = examined[sane] if sane.mean() > 0.9 else examined  # a few are markers for no value; more are damage
    rows = rows[~cleaning.strays(coordinates(scan, rows))]
    return rows, {**dropped, "strays": len(examined) - len(rows)}


def usable_points(scan: Scan, channels: Sequence[str]) -> np.ndarray:
    """[N] booleans: the points that have a value in each of these channels."""
    usable = np.ones(len(scan), bool)
    for name in channels:
        if name not in scan.channels:
            raise PointNetError(f"has no {name}. {scan.hint or 'It holds ' + ', '.join(scan.fields)}")
        usable &= scan.finite(name)
        if name == "normal":
            usable &= np.logical_or.reduce([column != 0 for column in scan.channels[name]])
        if not usable.any():
            raise PointNetError(f"has no point with a valid {name}: all are NaN, infinite or missing")
    return usable


def coordinates(scan: Scan, rows: np.ndarray) -> np.ndarray:
    """Those rows' xyz as float64 [..., 3], all in the unit of x. Longitude and latitude become metres."""
    xyz = sampling.gather(scan.channels["xyz"], rows)
    if not np.abs(xyz).max() < LARGEST_COORDINATE:
        raise PointNetError(f"has a coordinate of {np.abs(xyz).max():.3g}, so it is probably damaged")
    return xyz * _unit_lengths(scan)


def sane_points(scan: Scan) -> np.ndarray:
    """[N] booleans: the points whose coordinates are numbers, and not markers for no value."""
    return np.logical_and.reduce([np.abs(column) < np.float64(LARGEST_COORDINATE) for column in scan.channels["xyz"]])


def _unit_lengths(scan: Scan) -> np.ndarray:
    units = np.array(scan.units or (1.0, 1.0, 1.0))
    if not scan.degrees:
        return units / units[0]
    latitude = np.nanmedian(sampling.at_most(scan.channels["xyz"][1], EXAMINED))
    return np.array([_METRES_A_DEGREE * np.cos(np.radians(latitude)), _METRES_A_DEGREE, units[2]])


def stored_extremes(scan: Scan, channel: str, rows: np.ndarray) -> tuple[str, tuple[float, float]]:
    """The kind of values that rgb or intensity has in those rows, and the lowest and highest, if they are plausible."""
    values = sampling.gather(scan.channels[channel], rows)
    kind = ranges.kind_of(channel, values, scan.channels[channel][0].dtype)
    ranges.range_of(kind, values.min(), values.max())
    return kind, (float(values.min()), float(values.max()))


def _surface_points(scan: Scan, channels: Sequence[str], count: int) -> tuple[dict[str, np.ndarray], np.ndarray] | None:
    """Points on a mesh by channel, and rows of its vertices. None if there are no faces with an area."""
    if scan.triangles is None:
        return None
    stored = [name for name in channels if name != "normal"]
    usable, xyz = usable_points(scan, stored), scan.channels["xyz"]
    triangles = scan.triangles if usable.all() else scan.triangles[usable[scan.triangles].all(axis=1)]
    if max(np.abs(column[usable]).max() for column in xyz) >= np.float64(LARGEST_COORDINATE):
        raise PointNetError(f"has a coordinate beyond {LARGEST_COORDINATE:g}, so it is probably damaged")
    if 0 < len(triangles) <= 2 * EXAMINED:
        triangles = sampling.in_own_order(xyz, triangles)
    if not (drawn := sampling.draw_surface(xyz, triangles, count)):
        return None
    corners = {name: sampling.gather(scan.channels[name], drawn[0]) for name in stored}  # [count, 3, width]
    corners["xyz"] = coordinates(scan, drawn[0])
    points = {name: np.einsum("nk,nkc->nc", drawn[1], values) for name, values in corners.items()}
    points |= _labels(scan, drawn[0][np.arange(count), drawn[1].argmax(axis=1)])  # of the nearest corner
    if "normal" in channels:
        points["normal"] = sampling.area_vectors(corners["xyz"])
    rows = sampling.distinct_rows(xyz, sampling.at_most(triangles, 2 * EXAMINED).ravel())
    return points, rows
