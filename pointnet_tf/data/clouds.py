"""The one path from a file or an array to the cloud that a model sees."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import readers, sampling
from pointnet_tf.data.ranges import to_unit_range, usual_range
from pointnet_tf.data.readers import arrays, fields
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import PointNetError

Source = str | os.PathLike | np.ndarray

_METRES_A_DEGREE = 111_195.0
_LARGEST_COORDINATE = 1e18  # its square still fits float32


def load_cloud(
    source: Source,
    num_point: int,
    channels: Sequence[str] = ("xyz",),
    normalize: str = "sphere",
    columns: Sequence[str] | None = None,
) -> np.ndarray:
    """A file or an [N, C] array -> float32 [num_point, C], in farthest-point order, with its axes as they were.

    The result holds `channels`, xyz first, with rgb and intensity in 0..1 and unit normals. `columns`, by default
    `channels`, names the columns of a source that has no header.
    """
    with naming(source):
        return to_cloud(read_scan(source, layout_for(channels, columns)), num_point, channels, normalize)


def layout_for(channels: Sequence[str], columns: Sequence[str] | None) -> fields.Layout:
    """What the user has said about unnamed columns. Asking for xyz alone says nothing."""
    if columns is not None:
        return fields.parse_layout(columns)
    names = geometry.parse_channels(channels)
    return () if names == ("xyz",) else names


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Puts the name of the source before the cause of an error."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "array"
    try:
        with np.errstate(all="ignore"):  # files hold NaN and worse; what matters is checked, not warned of
            yield
    except PointNetError as error:
        raise PointNetError(f"{name}: {error}") from None
    except OSError as error:
        raise PointNetError(f"{name}: {error.strerror or error}") from None
    except MemoryError:
        raise PointNetError(f"{name}: does not fit in memory; thin or crop it first") from None


def read_scan(source: Source, layout: fields.Layout = ()) -> Scan:
    """Everything that a file or array holds, as stored."""
    if not isinstance(source, str | os.PathLike):
        return arrays.from_array(np.asarray(source), layout)
    with open_file(Path(source)) as file:
        return readers.read(file, Path(source).name, layout)


def open_file(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise PointNetError("is not a file")
    return path.open("rb")


def to_cloud(
    scan: Scan, num_point: int, channels: Sequence[str], normalize: str, pool: int = sampling.POOL
) -> np.ndarray:
    """Cleans, samples and normalises a scan; see `load_cloud`."""
    if num_point < 1 or normalize not in geometry.NORMALIZATIONS:
        raise PointNetError(
            f"num_point must be positive and normalize one of {geometry.NORMALIZATIONS}; got {num_point}, {normalize!r}"
        )
    return geometry.normalize(choose_points(scan, num_point, channels, pool), normalize).astype(np.float32)


def choose_points(scan: Scan, num_point: int, channels: Sequence[str], pool: int = sampling.POOL) -> np.ndarray:
    """float64 [num_point, C] in the scan's own coordinates, chosen among at least `pool` candidates."""
    channels = geometry.xyz_first(geometry.parse_channels(channels))
    count = max(num_point, pool)
    candidates = _surface_points(scan, channels, count) or _stored_points(scan, channels, count)
    xyz = candidates["xyz"]
    if not np.abs(xyz).max() < _LARGEST_COORDINATE:
        raise PointNetError(f"has a coordinate of {np.abs(xyz).max():.3g}, so it is probably damaged")
    if scan.degrees:
        xyz[:, :2] *= [_METRES_A_DEGREE * np.cos(np.radians(xyz[0, 1])), _METRES_A_DEGREE]
    for name in channels[1:]:
        if name == "normal":
            candidates[name] = geometry.unit_length(candidates[name])
        else:
            candidates[name] = to_unit_range(candidates[name], *value_range(scan, name))
    return np.hstack([candidates[name] for name in channels])[sampling.even_order(xyz, num_point)]


def value_range(scan: Scan, channel: str) -> tuple[int, int]:
    """The stored values that stand for 0 and 1 in rgb or intensity."""
    columns, finite = scan.channels[channel], scan.finite(channel)
    if not finite.any():
        raise PointNetError(f"has no finite {channel} values")
    low = min(float(column[finite].min()) for column in columns)
    high = max(float(column[finite].max()) for column in columns)
    return usual_range(channel, low, high, whole=columns[0].dtype.kind != "f")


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


def _stored_points(scan: Scan, channels: Sequence[str], count: int) -> dict[str, np.ndarray]:
    rows = sampling.draw_rows(sampling.distinct_rows(scan.channels["xyz"], usable_points(scan, channels)), count)
    points = {name: sampling.gather(scan.channels[name], rows) for name in channels}
    if "normal" in points and points["normal"].min() >= 0 and points["normal"].max() > 16:
        raise PointNetError(f"its normals run from 0 to {points['normal'].max():g}. Are these columns colours?")
    return points


def _surface_points(scan: Scan, channels: Sequence[str], count: int) -> dict[str, np.ndarray] | None:
    if scan.triangles is None:
        return None
    stored = [name for name in channels if name != "normal"]
    usable = usable_points(scan, stored)
    triangles = scan.triangles if usable.all() else scan.triangles[usable[scan.triangles].all(axis=1)]
    if max(np.abs(column[usable]).max() for column in scan.channels["xyz"]) >= np.float64(_LARGEST_COORDINATE):
        raise PointNetError(f"has a coordinate beyond {_LARGEST_COORDINATE:g}, so it is probably damaged")
    drawn = sampling.draw_surface(scan.channels["xyz"], triangles, count)
    if drawn is None:
        return None
    corners = {name: sampling.gather(scan.channels[name], drawn[0]) for name in stored}  # [count, 3, width]
    points = {name: np.einsum("nk,nkc->nc", drawn[1], values) for name, values in corners.items()}
    if "normal" in channels:
        points["normal"] = sampling.area_vectors(corners["xyz"])
    return points
