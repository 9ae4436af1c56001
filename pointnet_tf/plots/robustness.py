"""Accuracy against each kind of damage."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.ticker import PercentFormatter

from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.plots.canvas import BLUE, picture


def draw(accuracies: Mapping[str, Mapping[float, float]], path: Path) -> None:
    """`accuracies` is by corruption, then by level."""
    with picture(path, (2.5 * len(accuracies), 3.2), "evaluate") as figure:
        panels = figure.subplots(1, len(accuracies), sharey=True)
        for axes, (name, by_level) in zip(panels, accuracies.items(), strict=True):
            axes.plot(list(by_level), list(by_level.values()), c=BLUE, marker="o", clip_on=False)
            axes.set(title=name, xlabel=CORRUPTIONS[name].unit, ylim=(0, 1))
            axes.grid(alpha=0.25)
        panels[0].set_ylabel("accuracy")
        panels[0].yaxis.set_major_formatter(PercentFormatter(1))
