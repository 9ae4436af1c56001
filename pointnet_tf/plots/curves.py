"""Loss and accuracy by epoch, with a line wherever the number of points a shape changes."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from matplotlib.ticker import MaxNLocator, PercentFormatter

from pointnet_tf.plots.canvas import BLUE, GREY, ORANGE, picture


def draw(metrics: Sequence[Mapping[str, float]], eval_split: str, path: Path) -> None:
    marker = "o" if len(metrics) < 30 else None
    keys = [key for key in ("loss", "accuracy", "miou", "r2") if f"eval_{key}" in metrics[-1]]
    with picture(path, (4.5 * len(keys), 3.6), "train") as figure:
        for axes, key in zip(figure.subplots(1, len(keys)), keys, strict=True):
            for prefix, label, colour in (("", "training", BLUE), ("eval_", eval_split, ORANGE)):
                known = [(row["epoch"] + 1, row[prefix + key]) for row in metrics if row.get(prefix + key) is not None]
                if known:
                    axes.plot([x for x, _ in known], [y for _, y in known], label=label, c=colour, marker=marker, ms=3)
            for before, row in pairwise(metrics):
                if before.get("num_point", row.get("num_point")) != row.get("num_point"):
                    axes.axvline(row["epoch"] + 0.5, c=GREY, ls="--", lw=1)
                    text = f"{before['num_point']:,} to {row['num_point']:,} points"
                    place = {"transform": axes.get_xaxis_transform(), "rotation": 90, "ha": "right", "va": "center"}
                    axes.text(row["epoch"] + 0.5, 0.5, text, c=GREY, size=8, **place)
            axes.set(xlabel="epochs done", ylabel={"miou": "mean IoU", "r2": "R²"}.get(key, key), ylim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            axes.grid(alpha=0.25)
            axes.legend()
            if key != "loss":
                last = metrics[-1][f"eval_{key}"]
                axes.set(
                    ylim=(0, 1.02), title="" if last is None else f"last epoch: {last:.1%} on the {eval_split} split"
                )
                axes.yaxis.set_major_formatter(PercentFormatter(1))
