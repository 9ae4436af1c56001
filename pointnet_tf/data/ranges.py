"""The ranges that colours and intensities are stored in. A set has one, so a dark scan stays darker than a bright one.

Intensity has one range for all files. Colour has one for each type of number that it is stored as, because a set may
mix formats: bytes in PLY, 16 bits in LAS and fractions in OBJ.
"""

import math
from collections.abc import Iterable

import numpy as np

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import Ranges

_LEICA = (-2048, 2047)
_SLACK = 0.01  # of rounding
_OTHER_SCALE = 16  # values this many times beyond a set's range were not stored as the set's were


def kind_of(channel: str, values: np.ndarray, dtype: np.dtype) -> str:
    """The name under which a set keeps the range of such values."""
    if channel == "intensity":
        return channel
    if dtype.kind != "f":
        return f"rgb {8 * dtype.itemsize}-bit"
    return "rgb fractions" if values.max() <= 1 + _SLACK and (values % 1).any() else "rgb"


def range_of(kind: str, low: float, high: float) -> tuple[int, int]:
    """The narrowest usual range that holds these values: 0..1, 0..255, 0..65535, or for intensity a power of two."""
    for top in (255, 65535) if kind.endswith("-bit") else (1, 255, 65535):
        if low >= -_SLACK and high <= top + _SLACK:
            return 0, top
    if kind != "intensity":
        raise PointNetError(
            f"its rgb values run from {low:g} to {high:g}; expected 0..1, 0..255 or 0..65535. "
            "Are these columns something else?"
        )
    top = 2 ** max(math.ceil(math.log2(max(-low, high))), 0)
    return -top if low < -_SLACK else 0, top


def ranges_of_set(extremes: Iterable[Ranges]) -> Ranges:
    """From the lowest and highest values of each file, by kind."""
    every = list(extremes)
    by_kind = {kind: [one[kind] for one in every if kind in one] for kind in sorted(set().union(*every))}
    return {kind: range_of(kind, np.min(pairs), np.max(pairs)) for kind, pairs in by_kind.items()}


def to_unit_range(values: np.ndarray, kind: str, extremes: Iterable[float], ranges: Ranges) -> np.ndarray:
    """Scales stored values to 0..1 by the range that their set has for this `kind`, or else by their own `extremes`."""
    lowest, highest = extremes
    if kind in ranges:
        low, high = ranges[kind]
        if np.median(np.abs(values)) <= _OTHER_SCALE * high:
            return np.clip((values - low) / (high - low), 0, 1)
        if kind == "intensity":
            raise PointNetError(
                f"its intensities run from {lowest:g} to {highest:g}, and the training files had {low}..{high}; "
                "store them on that scale"
            )
    leica = kind == "intensity" and _LEICA[0] <= lowest <= -2 and highest <= _LEICA[1]  # as in its .pts files
    low, high = _LEICA if leica else range_of(kind, lowest, highest)
    return np.clip((values - low) / (high - low), 0, 1)
