"""Predicted values against true ones."""

from collections.abc import Sequence
from pathlib import Path

from pointnet_tf.plots.canvas import BLUE, GREY, picture, shorten
from pointnet_tf.tasks.regress import ValueScores

_ACROSS, _MOST = 4, 24  # panels


def draw(scores: ValueScores, names: Sequence[str], path: Path) -> None:
    names = names[:_MOST]
    rows, columns = -(-len(names) // _ACROSS), min(len(names), _ACROSS)
    with picture(path, (4.2 * columns, 4.2 * rows), "evaluate") as figure:
        for at, name in enumerate(names):
            axes, true, found = figure.add_subplot(rows, columns, at + 1), scores.labels[:, at], scores.answers[:, at]
            ends = [min(true.min(), found.min()), max(true.max(), found.max())]
            axes.plot(ends, ends, c=GREY, lw=1, zorder=0)
            axes.scatter(true, found, s=10, c=BLUE, alpha=0.6, linewidths=0)
            r2 = "" if scores.r2[at] is None else f", R² {scores.r2[at]:.3f}"
            title = f"{shorten(name)}\nMAE {scores.mae[at]:.4g}{r2}"
            axes.set(title=title, xlabel="true", ylabel="predicted", aspect="equal")
            axes.locator_params(nbins=5)
            axes.ticklabel_format(scilimits=(-3, 5))
