"""One cloud before and after the model's transform, its critical points, and its likeliest classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from pointnet_tf.plots.canvas import BLUE, GREY, ORANGE, picture, shorten
from pointnet_tf.plots.views import scatter, seen_from
from pointnet_tf.prediction.explain import Explanation

_CAMERA = (35, 20)


def draw(explanation: Explanation, top: Sequence[tuple[str, float]], title: str, path: Path) -> None:
    before = explanation.before
    after = before @ explanation.matrix
    reach = 1.05 * max(np.linalg.norm(before, axis=1).max(), np.linalg.norm(after, axis=1).max(), 1e-6)
    names = [shorten(name) for name, _ in top]
    with picture(path, (11, 6), "visualize") as figure:
        figure.suptitle(title, size=13)
        panels = figure.subplot_mosaic(
            [["before", "after", "critical"], ["top", "matrix", "legend"]], height_ratios=(3, 1.15)
        )
        after_title = f"after the {explanation.matrix_name}" if explanation.matrix_name else "after: no input T-Net"
        for key, points, heading in (
            ("before", before, f"before: {explanation.preparation}"),
            ("after", after, after_title),
        ):
            scatter(panels[key], seen_from(points, *_CAMERA), reach)
            _draw_axes(panels[key], reach)
            panels[key].set_title(heading)

        view, critical = seen_from(before, *_CAMERA), explanation.critical
        near = 1.05 * max(np.linalg.norm(before, axis=1).max(), 1e-6)
        groups = (
            ("not critical", np.setdiff1d(explanation.distinct, critical), "#c8c8c8", 4),
            ("critical to a T-Net only", np.setdiff1d(critical, explanation.winners), "#56b4e9", 5),
            ("critical to the global feature", explanation.winners, ORANGE, 9),
        )
        dots = [
            panels["critical"].scatter(
                view[at, 0], view[at, 1], s=size, c=colour, linewidths=0, label=f"{name} ({len(at):,})"
            )
            for name, at, colour, size in groups
            if len(at)
        ]
        panels["legend"].legend(handles=dots[::-1], loc="upper center", markerscale=2.5)
        panels["legend"].set_axis_off()
        heading = f"{len(critical):,} critical points of {len(explanation.distinct):,}"
        panels["critical"].set(xlim=(-near, near), ylim=(-near, near), aspect="equal", title=heading)

        _write_matrix(panels["matrix"], explanation)
        if not top:
            panels["top"].set_axis_off()
            return
        bars = panels["top"].barh(range(len(top)), [chance for _, chance in top], color=BLUE)
        panels["top"].bar_label(bars, fmt="{:.1%}", padding=3)
        panels["top"].set_yticks(range(len(top)), names)
        panels["top"].set(xlim=(0, 1.2), ylim=(len(top) - 0.4, -0.6), xticks=(0, 0.5, 1), title="likeliest classes")
        panels["top"].xaxis.set_major_formatter(PercentFormatter(1))


def _draw_axes(axes: Axes, reach: float) -> None:
    """Small x, y and z arrows in a corner, as the camera sees them."""
    corner = np.array([-0.78, -0.8]) * reach
    for name, direction in zip("xyz", seen_from(np.eye(3), *_CAMERA)[:, :2] * reach / 6, strict=True):
        axes.annotate(
            name, corner, corner + direction, arrowprops={"arrowstyle": "<-", "color": GREY}, c=GREY, ha="center"
        )


def _write_matrix(axes: Axes, explanation: Explanation) -> None:
    rows = "\n".join(" ".join(f"{value:7.3f}" for value in row) for row in explanation.matrix)
    stretches = ", ".join(f"{value:.2f}" for value in np.linalg.svd(explanation.matrix, compute_uv=False))
    mirrors = ", and mirrors" if np.linalg.det(explanation.matrix) < 0 else ""
    axes.text(0.5, 0.95, rows, family="DejaVu Sans Mono", ha="center", va="top", size=11)
    text = f"distance from a rotation: {explanation.distance_from_rotation:.2f}\nit stretches by {stretches}{mirrors}"
    axes.text(0.5, 0.4, text, ha="center", va="top")
    axes.set_title("after = before @ this matrix")
    axes.set_axis_off()
