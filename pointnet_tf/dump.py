"""The folder that `evaluate` writes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf import atomic
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.store import CloudStore
from pointnet_tf.logs import score_lines
from pointnet_tf.plots import confusion, robustness, views
from pointnet_tf.scores import Scores
from pointnet_tf.training.paper import Comparison

_PICTURE = re.compile(r"\d+_label_.*_pred_.*\.png|robustness\.png")  # drawn only when asked for


@dataclass(frozen=True)
class Results:
    scores: Scores
    names: Sequence[str]
    protocol: Mapping[str, Any]
    corrupted: Mapping[tuple[str, float], float]  # accuracy by corruption and level, if it was measured
    paper: Comparison | None  # if the classes are ModelNet40's

    @property
    def robustness(self) -> dict[str, dict[float, float]]:
        table: dict[str, dict[float, float]] = {}
        for (name, level), accuracy in self.corrupted.items():
            table.setdefault(name, {CORRUPTIONS[name].clean: self.scores.accuracy})[level] = accuracy
        return table

    def report(self) -> list[str]:
        """The original's lines, then what was scored and how."""
        by_class, protocol = self.scores.by_class, self.protocol
        lines = ["Model restored.", "----0----", *score_lines(self.scores)]
        lines += [f"{self.names[label]:>10}:\t{accuracy:0.3f}" for label, (accuracy, _) in by_class.items()]
        lines.append(
            f"Scored all {len(self.scores.labels)} test shapes, with {protocol['num_point']} points, "
            f"{protocol['num_votes']} vote(s), "
            f"rotation {protocol['rotation']} and normalisation {protocol['normalize']}."
        )
        if len(by_class) < len(self.names):
            lines.append(
                f"The class average is over the {len(by_class)} of {len(self.names)} classes that have shapes."
            )
        for name, by_level in self.robustness.items():
            cells = "".join(f"{level:>8g}: {accuracy:6.1%}" for level, accuracy in by_level.items())
            lines.append(f"{f'{name} ({CORRUPTIONS[name].unit})':<40}{cells}")
        if self.paper:
            return lines + self.paper.report()
        return [*lines, "The accuracy's 95% interval is {:.1%} to {:.1%}.".format(*self.scores.accuracy_interval)]

    def write(self, folder: Path, log: Sequence[str]) -> None:
        """Replaces all of an earlier evaluation, so that none of its pictures is taken for this one's."""
        scores, names = self.scores, self.names
        for old in folder.iterdir():
            if _PICTURE.fullmatch(old.name):
                old.unlink()
        pairs = zip(scores.predictions, scores.labels, strict=True)
        atomic.write_text(folder / "log_evaluate.txt", "".join(f"{line}\n" for line in log))
        atomic.write_text(folder / "pred_label.txt", "".join(f"{predicted}, {true}\n" for predicted, true in pairs))
        metrics = {
            "accuracy": scores.accuracy,
            "class_accuracy": scores.class_accuracy,
            "accuracy_interval": scores.accuracy_interval,
            "class_accuracy_interval": scores.class_accuracy_interval,
            "loss": scores.loss,
            "count": len(scores.labels),
            "per_class": {names[label]: {"accuracy": a, "count": n} for label, (a, n) in scores.by_class.items()},
            "class_names": names,
            "protocol": self.protocol,
        }
        if self.paper:
            metrics["paper"] = self.paper.as_json()
        if self.corrupted:
            metrics["robustness"] = self.robustness
            robustness.draw(self.robustness, folder / "robustness.png")
        atomic.write_json(folder / "metrics.json", metrics)
        confusion.draw(scores.confusion, names, folder / "confusion.png")

    def draw_mistakes(self, folder: Path, store: CloudStore) -> None:
        """Three views of each wrong shape, upright, named by its place in the split."""
        for index in self.scores.mistakes:
            true, predicted = self.names[self.scores.labels[index]], self.names[self.scores.predictions[index]]
            safe = [re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", name)[:25] for name in (true, predicted)]
            xyz = store.read(np.array([index]))[0, :, :3]
            title = f"shape {index}: {true}, taken for {predicted}"
            views.draw_three(xyz, title, folder / f"{index}_label_{safe[0]}_pred_{safe[1]}.png")
