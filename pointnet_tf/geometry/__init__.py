"""Arithmetic on clouds: channels, cleaning, sampling, normalising and features. It knows no files and no Keras."""

from pointnet_tf.geometry.channels import (
    BRIGHTNESS_CHANNELS,
    CHANNEL_WIDTHS,
    brightness_columns,
    columns,
    parse_channels,
    width,
    xyz_first,
)
from pointnet_tf.geometry.transforms import (
    KEEPS_SIZE,
    NORMALIZATIONS,
    UNKNOWN_AXIS,
    UP_AXES,
    Array,
    bounding_ball,
    change_up_axis,
    normalize,
    rotate,
    rotation_about_y,
    unit_length,
)

__all__ = [
    "BRIGHTNESS_CHANNELS", "CHANNEL_WIDTHS", "KEEPS_SIZE", "NORMALIZATIONS", "UNKNOWN_AXIS", "UP_AXES", "Array",
    "bounding_ball", "brightness_columns", "change_up_axis", "columns", "normalize", "parse_channels", "rotate",
    "rotation_about_y", "unit_length", "width", "xyz_first",
]  # fmt: skip
