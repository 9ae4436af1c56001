"""Shapes beside their nearest matches."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.plots.canvas import ORANGE, picture, shorten
from pointnet_tf.plots.views import scatter, seen_from


class Panel(NamedTuple):
    file: str
    distance: float
    xyz: np.ndarray  # with y up


def draw(rows: Sequence[Sequence[Panel]], path: Path) -> None:
    """Each row starts with its query."""
    columns = max(map(len, rows))
    with picture(path, (2.2 * columns, 2.5 * len(rows)), "similar", dpi=100) as figure:
        figure.set_layout_engine("constrained", h_pad=0.12)
        for row, cells in zip(rows, figure.subplots(len(rows), columns, squeeze=False), strict=True):
            for at, (axes, (file, distance, xyz)) in enumerate(zip(cells, row, strict=False)):
                scatter(axes, seen_from(geometry.normalize(xyz, "sphere"), 35, 20), 1.03)
                title = f"{shorten(Path(file).name, 24)}\n{f'distance {distance:.3f}' if at else 'query'}"
                axes.set_title(title, size=10, c="black" if at else ORANGE)
            for axes in cells:
                axes.set_axis_off()
