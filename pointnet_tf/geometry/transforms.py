"""Centring, scaling and rotating clouds [..., N, C].

Functions that take `xp` run on any namespace with NumPy's functions, so that files, training and exported models
share one definition.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf.geometry.channels import columns, width

Array = Any  # a NumPy array, or a tensor of the namespace `xp`

NORMALIZATIONS = ("sphere", "box", "center", "none")
KEEPS_SIZE = ("center", "none")
UP_AXES = ("x", "y", "z")
UNKNOWN_AXIS = "unknown"  # the up axis of a set that does not show one; such clouds are never rotated upright


def normalize(clouds: Array, mode: str, xp: Any = np) -> Array:
    """Centres and scales the xyz of [..., N, C] clouds, in their own precision.

    `sphere` puts the mean at the origin and the farthest point at distance 1.
    `box` puts the middle of the bounding box there and makes its longest side 2.
    `center` puts the mean there and keeps the size.
    """
    if mode == "none":
        return clouds
    xyz = clouds[..., :3] - clouds[..., :1, :3]  # exact for a far-off cloud, where a sum of coordinates is not
    if mode == "box":
        xyz = xyz - (xp.max(xyz, axis=-2, keepdims=True) + xp.min(xyz, axis=-2, keepdims=True)) / 2
        size = xp.max(xp.max(xp.abs(xyz), axis=-1, keepdims=True), axis=-2, keepdims=True)
    else:
        xyz = xyz - xp.mean(xyz, axis=-2, keepdims=True)
        size = xp.sqrt(xp.max(xp.sum(xyz * xyz, axis=-1, keepdims=True), axis=-2, keepdims=True))
    if mode != "center":
        xyz = xyz / xp.maximum(size, 1e-30)  # one repeated point has no size, and stays at the origin
    return xyz if clouds.shape[-1] == 3 else xp.concatenate([xyz, clouds[..., 3:]], axis=-1)


def bounding_ball(cloud: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean of an [N, C] cloud's points, and the distance from there to the farthest."""
    centre = cloud[:, :3].mean(axis=0)
    return centre, float(np.linalg.norm(cloud[:, :3] - centre, axis=1).max())


def is_other_unit(size: float, usual: float) -> bool:
    """Whether a shape is so much larger or smaller than usual that it is likely in metres beside millimetres."""
    return not usual / 100 <= size <= usual * 100


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """[..., 3] directions at length 1. Zeros stay."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths, lengths, 1)


def rotate(clouds: Array, rotation: Array, channels: Sequence[str], xp: Any = np) -> Array:
    """Multiplies the points and the normals of [..., N, C] clouds by [3, 3] or [..., 3, 3] rotations."""
    parts = [
        xp.matmul(clouds[..., span], rotation) if name in ("xyz", "normal") else clouds[..., span]
        for name, span in columns(channels).items()
    ]
    if clouds.shape[-1] > width(channels):  # a category or a label
        parts.append(clouds[..., width(channels) :])
    return parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=-1)


def change_up_axis(clouds: Array, source: str, target: str, channels: Sequence[str], xp: Any = np) -> Array:
    """Rotates clouds whose up axis is `source` so that it is `target`. Between y and z, x stays where it is."""
    if source == target or UNKNOWN_AXIS in (source, target):
        return clouds
    to_y = {
        "x": np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], np.float32),
        "y": np.eye(3, dtype=np.float32),
        "z": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], np.float32),
    }
    return rotate(clouds, to_y[source] @ to_y[target].T, channels, xp)


def rotation_about_y(angles: Array) -> np.ndarray:
    """[...] angles in radians -> [..., 3, 3] float32 matrices."""
    cos, sin = np.cos(angles), np.sin(angles)
    zero, one = np.zeros_like(cos), np.ones_like(cos)
    rows = np.stack([cos, zero, sin, zero, one, zero, -sin, zero, cos], axis=-1)
    return rows.reshape(*np.shape(angles), 3, 3).astype(np.float32)


def transform_leading(points: Array, transforms: Array, xp: Any = np) -> Array:
    """Multiplies the first K channels of [B, N, C] by [B, K, K]. Colours and other channels pass by."""
    size = transforms.shape[-1]
    if points.shape[-1] == size:
        return xp.matmul(points, transforms)
    return xp.concatenate([xp.matmul(points[..., :size], transforms), points[..., size:]], axis=-1)
