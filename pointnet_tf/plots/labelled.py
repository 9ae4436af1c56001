"""A cloud's true labels, the predicted ones and the errors, side by side."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.patches import Patch

from pointnet_tf.data.writers import colours
from pointnet_tf.geometry import sampling
from pointnet_tf.plots.canvas import ORANGE, picture, shorten
from pointnet_tf.plots.views import seen_from

_MOST_POINTS, _MOST_NAMED = 60_000, 30


def draw(
    xyz: np.ndarray, truth: np.ndarray, predicted: np.ndarray, names: Sequence[str], title: str, path: Path
) -> None:
    """Of [N, 3] points with y up. A room is drawn without its ceiling and its nearest walls."""
    wrong, labelled = (truth != predicted) & (truth >= 0), max(np.count_nonzero(truth >= 0), 1)
    rows = sampling.at_most(np.arange(len(xyz)), _MOST_POINTS)
    is_open = _inside_of_room(xyz[rows])
    rows = rows[is_open]
    view = seen_from(xyz[rows] - xyz[rows].mean(axis=0), 35, 35)
    rows, view = rows[view[:, 2].argsort()], view[view[:, 2].argsort()]
    palette = np.vstack([colours(len(names)) / 255, [0.85] * 3])  # the last is for no label
    panels = {
        "truth": palette[truth[rows]],
        "prediction": palette[predicted[rows]],
        f"errors: {wrong.sum() / labelled:.1%} of the labelled points": np.where(wrong[rows], ORANGE, "#d9d9d9"),
    }
    with picture(path, (13, 4.6), "evaluate", dpi=110) as figure:
        figure.suptitle(shorten("/".join(title.split("/")[-3:]), 90) + ("" if is_open.all() else " (cut open)"))
        for axes, (heading, shades) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            axes.scatter(view[:, 0], view[:, 1], c=shades, s=np.clip(80_000 / len(rows), 1.5, 12), linewidths=0)
            axes.set(title=heading, aspect="equal")
            axes.set_axis_off()
        shown = np.setdiff1d(np.union1d(truth[rows], predicted[rows]), [-1])[:_MOST_NAMED]
        legend = figure.legend(
            [Patch(color=palette[at]) for at in shown], [""] * len(shown), loc="outside lower center", ncols=7
        )
        for entry, at in zip(
            legend.get_texts(), shown, strict=True
        ):  # set here, as Matplotlib hides a label such as _a
            entry.set_text(shorten(names[at], 18))


def _inside_of_room(xyz: np.ndarray) -> np.ndarray:
    """[N] booleans. All are true unless a large cloud has a ceiling: a thin layer at its top that covers most of it."""
    low, high = np.quantile(xyz, [0.005, 0.995], axis=0)
    shares = (xyz - low) / np.maximum(high - low, 1e-9)
    squares = np.floor(shares[:, ::2] * 16) @ [1, 64]
    if len(xyz) < 5000 or len(np.unique(squares[shares[:, 1] > 0.85])) < 0.7 * len(np.unique(squares)):
        return np.ones(len(xyz), bool)
    towards_camera = np.sign(seen_from(np.eye(3), 35, 35)[:, 2])
    return ((shares - 0.5) * towards_camera < 0.42).all(axis=1)
