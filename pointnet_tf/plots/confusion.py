"""Which classes are taken for which."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.ticker import PercentFormatter

from pointnet_tf.plots.canvas import picture, shorten

MOST_NAMED = 100  # beyond this many classes, names and counts cannot be read


def draw(counts: np.ndarray, names: Sequence[str], path: Path) -> None:
    """`counts` is by [true class, predicted class]."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    labels = [shorten(name) for name in names]
    side = min(2.8 + 0.07 * max(map(len, labels)) + 0.22 * len(names), 24)
    with picture(path, (side + 1, side), "evaluate") as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, label="share of the true class", shrink=0.6, format=PercentFormatter(1))
        title = f"{np.trace(counts):,} of {counts.sum():,} correct ({np.trace(counts) / counts.sum():.1%})"
        axes.set(xlabel="predicted class", ylabel="true class", title=title)
        if len(names) <= MOST_NAMED:
            axes.set_xticks(range(len(names)), labels, rotation=90)
            axes.set_yticks(range(len(names)), labels)
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.55 else "black"
                axes.text(column, row, counts[row, column], ha="center", va="center", size=7, c=colour, in_layout=False)
