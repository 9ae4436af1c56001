"""The ranges that colours and intensities are stored in."""

from collections.abc import Sequence

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.errors import PointNetError


def usual_range(channel: str, low: float, high: float, whole: bool = False) -> tuple[int, int]:
    """The narrowest usual range that holds these values. Those of a `whole` number type are never 0..1."""
    ranges = [(0, 1), (0, 255), (0, 65535)][whole:]
    if channel == "intensity" and low <= -2:
        ranges.append((-2048, 2047))  # Leica's, in .pts files
    for bottom, top in ranges:
        if bottom - 0.01 <= low and high <= top + 0.01:
            return bottom, top
    raise PointNetError(
        f"its {channel} values run from {low:g} to {high:g}; expected 0..1, 0..255 or 0..65535. "
        "Are these columns something else?"
    )


def to_unit_range(values: np.ndarray, low: int, high: int) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)


def to_model_ranges(clouds: np.ndarray, channels: Sequence[str]) -> None:
    """Scales the colours, intensities and normals of each of [S, N, C] clouds in place, as reading a file does."""
    for name, span in geometry.columns(channels).items():
        values = clouds[..., span]
        if name == "normal":
            values[:] = geometry.unit_length(values)
        elif name != "xyz":
            for cloud in values:
                cloud[:] = to_unit_range(cloud, *usual_range(name, cloud.min(), cloud.max()))
