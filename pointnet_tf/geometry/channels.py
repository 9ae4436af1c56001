"""What the columns of a cloud mean. A cloud is [..., N, C]: xyz first, then its other channels."""

from collections.abc import Sequence

import numpy as np

from pointnet_tf.errors import PointNetError

CHANNEL_WIDTHS = {"xyz": 3, "rgb": 3, "intensity": 1, "normal": 3, "room": 3}  # room: xyz as shares of a scene's box
BRIGHTNESS_CHANNELS = ("rgb", "intensity")  # which files store in various ranges


def parse_channels(channels: str | Sequence[str]) -> tuple[str, ...]:
    """Checks a list such as "xyz,rgb" and returns its names in the order given."""
    listed = channels.split(",") if isinstance(channels, str) else channels
    names = tuple(name.strip().lower() for name in listed)
    if "xyz" not in names or len(set(names)) < len(names) or not set(names) <= set(CHANNEL_WIDTHS):
        raise PointNetError(
            f"channels must be xyz and any of rgb, intensity and normal, each once; got {','.join(names)!r}"
        )
    return names


def xyz_first(channels: Sequence[str]) -> tuple[str, ...]:
    """The order of a cloud's columns, whatever their order was in a file."""
    return ("xyz", *(name for name in channels if name != "xyz"))


def columns(channels: Sequence[str]) -> dict[str, slice]:
    """Where each channel lies in a table that has these channels in this order."""
    ends = np.cumsum([CHANNEL_WIDTHS[name] for name in channels]).tolist()
    return {name: slice(end - CHANNEL_WIDTHS[name], end) for name, end in zip(channels, ends, strict=True)}


def brightness_columns(channels: Sequence[str]) -> dict[str, slice]:
    """The `columns` of colour and intensity."""
    return {name: span for name, span in columns(channels).items() if name in BRIGHTNESS_CHANNELS}


def width(channels: Sequence[str]) -> int:
    return sum(CHANNEL_WIDTHS[name] for name in channels)
