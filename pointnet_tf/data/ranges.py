"""The ranges that colours and intensities are stored in. A set has one, so a dark scan stays darker than a bright one.

A set may mix formats, so values that cannot be on one scale are different kinds, each with its own range: colours as
bytes, 16-bit integers, fractions or other numbers; and intensities as fractions of one beside a sensor's integers.
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import CloudSpec, Ranges

_LEICA = (-2048, 2047)
_SLACK = 0.01  # of rounding
_OTHER_SCALE = 16  # values this many times beyond a set's range were not stored as the set's were


def kind_of(channel: str, values: np.ndarray, dtype: np.dtype) -> str:
    """The name under which a set keeps the range of such values."""
    if channel == "rgb" and dtype.kind != "f":
        return f"rgb {8 * dtype.itemsize}-bit"
    if not (values % 1).any():
        return channel
    return f"{channel} fractions" if values.min() >= -_SLACK and values.max() <= 1 + _SLACK else f"{channel} decimals"


def range_of(kind: str, low: float, high: float) -> tuple[int, int]:
    """The narrowest usual range that holds these values: 0..1, 0..255, 0..65535, or for intensity a power of two."""
    for top in (255, 65535) if kind.endswith("-bit") else (1, 255, 65535):
        if low >= -_SLACK and high <= top + _SLACK:
            return 0, top
    if kind.startswith("rgb"):
        raise PointNetError(
            f"its rgb values run from {low:g} to {high:g}; expected 0..1, 0..255 or 0..65535. "
            "Are these columns something else?"
        )
    top = 2 ** max(math.ceil(math.log2(max(-low, high))), 0)
    return -top if low < -_SLACK else 0, top


def ranges_of_set(extremes: Iterable[Ranges]) -> Ranges:
    """From the lowest and highest values of each file, by kind."""
    by_kind: dict[str, list[float]] = defaultdict(list)
    for one in extremes:
        for kind, pair in one.items():
            by_kind[_shared_kind(kind)] += pair
            by_kind[kind] += pair
    # Measurements with decimals, or with no large integers, may be under one because they are dark.
    if "intensity" in by_kind and ("intensity decimals" in by_kind or max(by_kind["intensity"]) < _OTHER_SCALE):
        by_kind["intensity"] = by_kind["intensity fractions"] = by_kind["intensity"] + by_kind["intensity fractions"]
    return {kind: range_of(kind, min(ends), max(ends)) for kind, ends in by_kind.items() if kind == _shared_kind(kind)}


def to_unit_range(values: np.ndarray, kind: str, extremes: Iterable[float], spec: CloudSpec) -> np.ndarray:
    """Scales stored values to 0..1: by the set's range for this `kind`, else by the file's own `extremes`.

    A range is passed over if it would put the values far beyond those that the model was trained on.
    """
    (lowest, highest), kind, channel = extremes, _shared_kind(kind), kind.split()[0]
    of_set = {name: ends for name, ends in spec.value_ranges.items() if name.startswith(channel)}
    leica = channel == "intensity" and _LEICA[0] <= lowest <= -2 and highest <= _LEICA[1]  # as in its .pts files
    own = _LEICA if leica else range_of(kind, lowest, highest)
    candidates = [of_set.get(kind, own), own, *of_set.values()]
    if kind == "intensity" and of_set:  # a sensor's scale cannot be told from one file
        candidates = [of_set.get(kind) or of_set["intensity fractions"]]
    most = _OTHER_SCALE * (
        1 if kind in of_set or channel == "intensity" else spec.typical_ranges.get(channel, (0, 1))[1]
    )
    plausible = [
        (low, high) for low, high in candidates if np.median(np.abs(values[:: len(values) // 2**20 + 1])) <= most * high
    ]
    if not plausible and kind == "intensity":
        raise PointNetError(
            f"its intensities run from {lowest:g} to {highest:g}, and the training files had "
            f"{candidates[0][0]}..{candidates[0][1]}; store them on that scale"
        )
    low, high = (plausible or candidates)[0]
    return np.clip((values - low) / (high - low), 0, 1)


def _shared_kind(kind: str) -> str:
    return kind.removesuffix(" decimals")
