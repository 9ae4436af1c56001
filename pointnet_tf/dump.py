"""The folder that `evaluate` writes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pointnet_tf import atomic
from pointnet_tf.data.store import CloudStore
from pointnet_tf.plots import confusion, views

if TYPE_CHECKING:
    from pointnet_tf.evaluation import Scores

_PICTURE = re.compile(r"\d+_label_.*_pred_.*\.png")


def report(scores: "Scores", names: Sequence[str], protocol: Mapping[str, Any]) -> list[str]:
    """The original's lines, then what was scored and how."""
    by_class = scores.by_class
    lines = ["Model restored.", "----0----", *scores.summary()]
    lines += [f"{names[label]:>10}:\t{accuracy:0.3f}" for label, (accuracy, _) in by_class.items()]
    lines.append(
        f"Scored all {len(scores.labels)} test shapes, with {protocol['num_point']} points, "
        f"{protocol['num_votes']} vote(s) and normalisation {protocol['normalize']}."
    )
    if len(by_class) < len(names):
        lines.append(f"The class average is over the {len(by_class)} of {len(names)} classes that have test shapes.")
    return lines


def write(
    folder: Path, log: Sequence[str], scores: "Scores", names: Sequence[str], protocol: Mapping[str, Any]
) -> None:
    pairs = zip(scores.predictions, scores.labels, strict=True)
    atomic.write_text(folder / "log_evaluate.txt", "".join(f"{line}\n" for line in log))
    atomic.write_text(folder / "pred_label.txt", "".join(f"{predicted}, {true}\n" for predicted, true in pairs))
    metrics = {
        "accuracy": scores.accuracy,
        "class_accuracy": scores.class_accuracy,
        "loss": scores.loss,
        "count": len(scores.labels),
        "per_class": {names[label]: {"accuracy": a, "count": n} for label, (a, n) in scores.by_class.items()},
        "class_names": names,
        "protocol": protocol,
    }
    atomic.write_json(folder / "metrics.json", metrics)
    confusion.draw(scores.confusion, names, folder / "confusion.png")


def draw_mistakes(folder: Path, scores: "Scores", names: Sequence[str], store: CloudStore) -> None:
    """Three views of each wrong shape, named by its place in the split. They replace an earlier evaluation's."""
    for old in folder.iterdir():
        if _PICTURE.fullmatch(old.name):
            old.unlink()
    for index in np.flatnonzero(scores.labels != scores.predictions):
        true, predicted = names[scores.labels[index]], names[scores.predictions[index]]
        safe = [re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name)[:25] for name in (true, predicted)]
        path = folder / f"{index}_label_{safe[0]}_pred_{safe[1]}.png"
        views.draw_three(store.read(np.array([index]))[0, :, :3], f"shape {index}: {true}, taken for {predicted}", path)
