"""Headerless float32 rows, as KITTI, nuScenes, ScanObjectNN and mmdetection3d store them.

The size of such a file does not tell its width, and a wrong width gives plausible nonsense. But columns differ in
their values, so the stream has a period, and a width that disagrees with it is refused.
"""

from typing import IO

import numpy as np

from pointnet_tf.data.readers import binary, fields
from pointnet_tf.data.readers.scan import Scan, check_count
from pointnet_tf.errors import PointNetError

_KITTI = ("xyz", "intensity")
_NUSCENES = ("xyz", "intensity", "skip")  # the last is the laser's ring
_SCANOBJECTNN = ("xyz", "normal", "rgb", "skip", "skip")  # after a count; the last two are labels
_FEW_VALUES = 2000  # fewer may show a period by chance, or fail to show one
_FEWEST_FOR_PERIOD = 48  # values; in fewer, three columns can pass for four, and four for three
_WIDER_MARGIN = 4  # how much nearer rows of 8 or 12 must lie to each other than rows of 4
_SAMPLE, _BINS, _LONGEST_PERIOD = 12_000, 8, 12
_ADVICE = (
    "Name all its columns with --channels, such as xyz,intensity or xyz,rgb (`skip` drops one), or save it as .npy"
)


def read_nuscenes(file: IO[bytes], layout: fields.Layout) -> Scan:
    scan = read(file, layout if fields.layout_width(layout) - ("label" in layout) > 4 else _NUSCENES)
    scan.up_axis = "z"
    return scan


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    size = binary.remaining(file)
    sample = np.frombuffer(file.read(4 * min(_SAMPLE, size // 4)), "<f4")
    magnitudes = np.abs(sample[np.isfinite(sample) & (sample != 0)])
    if magnitudes.size and np.mean((magnitudes > 1e12) | (magnitudes < 1e-30)) > 0.05:
        raise PointNetError("does not hold little-endian float32 numbers; save it as float32, or as .npy")
    if size % 44 == 4 and sample[0] == size // 44 > 0:
        return _read_rows(file, 4, _SCANOBJECTNN, "y")
    period = _period(sample) if len(sample) >= _FEW_VALUES else _short_period(sample, size, layout)
    if "label" in layout and (fields.layout_width(layout) % period or size % (4 * fields.layout_width(layout))):
        layout = fields.fitted(layout, fields.layout_width(layout) - 1)
    if layout in ((), ("xyz",)):
        layout = _plain_layout(sample, period, size, said_xyz=bool(layout))
    width = fields.layout_width(layout)
    if width % period:
        raise PointNetError(f"its values repeat in kind every {period} columns, not every {width}. {_ADVICE}")
    if size % (4 * width):
        raise PointNetError(f"its {size:,} bytes are not rows of {width} float32; it is cut short or wider. {_ADVICE}")
    return _read_rows(file, 0, layout, "z" if width == 4 else None)


def _read_rows(file: IO[bytes], start: int, layout: fields.Layout, up_axis: str | None) -> Scan:
    file.seek(start)
    count, width = binary.remaining(file) // 4, fields.layout_width(layout)
    check_count(count // width)
    table = binary.records(file, np.dtype("<f4"), count, "values").reshape(-1, width)
    scan = fields.from_unnamed(list(table.T), layout)
    scan.up_axis = up_axis
    return scan


def _plain_layout(sample: np.ndarray, period: int, size: int, said_xyz: bool) -> fields.Layout:
    """Chooses between bare xyz and KITTI's four columns."""
    if size % 48 == 0 and period in (1, 3, 4):  # the size fits both widths
        unclear = period == 1 or len(sample) < _FEWEST_FOR_PERIOD
        may_be_four = period == 4 or not (sample[3::4] < 0).any()  # intensity is not negative
        if (period == 1 and not said_xyz) or (unclear and may_be_four and not _has_reflectance(sample)):
            raise PointNetError(f"could have 3, 4 or more columns, and its values do not show which. {_ADVICE}")
    if period == 4 or (period == 1 and not said_xyz and size % 12):
        return _KITTI
    lengths = np.linalg.norm(sample[: len(sample) // 6 * 6].reshape(-1, 2, 3), axis=2)
    unit = (np.abs(lengths - 1) < 1e-3).all(axis=0)
    if period > 3 or period == 2 or (unit[1] and not unit[0]):  # normals resemble coordinates, but for their length
        raise PointNetError(f"seems to have {period if period > 3 else 6} columns, not 3 or KITTI's 4. {_ADVICE}")
    return ("xyz",)


def _short_period(sample: np.ndarray, size: int, layout: fields.Layout) -> int:
    """As `_period` for a crop of a few points, where the distance between rows says more than the quantiles do."""
    count, stated = len(sample), fields.layout_width(layout)
    fitting = [width for width in range(3, _LONGEST_PERIOD + 1) if size % (4 * width) == 0]
    steps = {width: np.nanmean(np.abs(sample[width:] - sample[:-width])) for width in fitting if 2 * width <= count}
    fractions = (sample >= 0) & (sample <= 1)
    if 4 in fitting and stated <= 4 and fractions[3::4].all():
        certain = _has_reflectance(sample)
        margins = {width: 1 if width % 4 else _WIDER_MARGIN for width in steps if width % 4 == 0 or not certain}
        if (certain or not fractions.all()) and all(steps[4] <= margins[width] * steps[width] for width in margins):
            return 4
    period = _period(sample)
    if period > 1 or not steps:
        return period
    nearest = min(steps, key=lambda width: steps[width] * (1 if width <= 4 else 2))
    return nearest if nearest > 4 else 1


def _has_reflectance(sample: np.ndarray) -> bool:
    """Whether every fourth value is in 0..1, and stands out from the others in a way that chance does not explain."""
    rows = sample.reshape(-1, 4).astype(np.float64)
    fractions = (rows >= 0) & (rows <= 1)
    # KITTI stores hundredths, and other sensors a byte.
    rounded = np.any([np.isclose(rows, np.round(rows * top) / top, rtol=0, atol=1e-7) for top in (100, 255)], axis=0)
    chance = ((fractions[:, :3].sum() + 1) / (3 * len(rows) + 2)) ** len(rows)
    return bool(fractions[:, 3].all() and (chance < 1e-5 or (rounded[:, 3].all() and rounded[:, :3].mean() < 0.5)))


def _period(sample: np.ndarray) -> int:
    """The number of columns that best predicts which quantile each value is in; 1 if none does."""
    if not np.isfinite(sample).any():
        return 1
    edges = np.quantile(sample[np.isfinite(sample)], np.arange(1, _BINS) / _BINS, method="lower")
    bins, position = np.searchsorted(edges, sample), np.arange(len(sample))

    def score(width: int) -> float:  # the Bayesian information criterion
        counts = np.bincount(position % width * _BINS + bins, minlength=width * _BINS).reshape(width, _BINS)
        shares = np.maximum(counts, 1) / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        return (counts * np.log(shares)).sum() - width * (_BINS - 1) / 2 * np.log(len(sample))

    return max(range(1, _LONGEST_PERIOD + 1), key=score)
