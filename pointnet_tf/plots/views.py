"""Flat views of a cloud whose up axis is y."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from pointnet_tf import geometry
from pointnet_tf.plots.canvas import picture


def seen_from(xyz: np.ndarray, azimuth: float, elevation: float) -> np.ndarray:
    """[N, 3] -> right, up and nearness, for a camera at these angles in degrees."""
    tilt = geometry.rotation_about_y(np.radians(elevation))[[1, 0, 2]][:, [1, 0, 2]]  # the same rotation, about x
    return xyz @ geometry.rotation_about_y(np.radians(azimuth)) @ tilt


def scatter(axes: Axes, view: np.ndarray, reach: float) -> None:
    """Draws the nearer points darker and on top, on equal axes from -reach to reach."""
    x, y, near = view[np.argsort(view[:, 2])].T
    spread = max(float(np.abs(near).max()), 1e-9)
    axes.scatter(x, y, c=near, s=7, cmap="Blues", vmin=-2.2 * spread, vmax=spread, linewidths=0)
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")


def draw_three(xyz: np.ndarray, title: str, path: Path) -> None:
    xyz = geometry.normalize(xyz, "sphere")
    with picture(path, (9, 3.5), "evaluate", dpi=100) as figure:
        figure.set_layout_engine("none")  # a layout takes longer than the drawing, and there may be hundreds
        figure.suptitle(title)
        for place, angles in enumerate(((35, 20), (125, 20), (35, 70))):
            axes = figure.add_axes((place / 3, 0, 1 / 3, 0.86))
            scatter(axes, seen_from(xyz, *angles), 1.03)
            axes.set_axis_off()
