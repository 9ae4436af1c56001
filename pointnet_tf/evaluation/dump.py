"""The folder that `evaluate` writes."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf import __version__, atomic
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.store import CloudStore
from pointnet_tf.evaluation.points import ScoredCloud
from pointnet_tf.evaluation.tables import write_table
from pointnet_tf.original.logs import score_lines
from pointnet_tf.original.paper import Comparison
from pointnet_tf.plots import confusion, labelled, robustness, values, views
from pointnet_tf.plots.canvas import shorten
from pointnet_tf.tasks.point_scores import PROTOCOLS

_ALWAYS = ("log_evaluate.txt", "pred_label.txt", "metrics.json", "confusion.png", "predictions.csv")


@dataclass(frozen=True)
class Results:
    scores: Any  # `Scores` here; a subclass has those of its task
    names: Sequence[str]
    protocol: Mapping[str, Any]
    corrupted: Mapping[tuple[str, float], float]  # accuracy by corruption and level, if it was measured
    paper: Comparison | None  # if the classes are ModelNet40's
    class_votes: np.ndarray | None = None  # see `suspects`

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
        lines += [f"{self.names[label]:>10}:\t{row['recall']:0.3f}" for label, row in by_class.items()]
        lines += ["", f"{'precision':>10}{'recall':>8}{'F1':>8}{'shapes':>8}"]
        lines += [
            "{precision:10.1%}{recall:8.1%}{f1:8.1%}{count:8,}  {}".format(self.names[label], **row)
            for label, row in by_class.items()
        ]
        lines.append(
            f"Scored all {len(self.scores.labels)} {protocol['split']} shapes, with {protocol['num_point']} points, "
            f"{protocol['num_votes']} vote(s), "
            f"rotation {protocol['rotation']} and normalisation {protocol['normalize']}."
        )
        if len(by_class) < len(self.names):
            lines.append(
                f"The class average is over the {len(by_class)} of {len(self.names)} classes that have shapes."
            )
        known = "" if self.scores.known is None else f" {self.scores.known.mean():.1%} of the shapes are `known`."
        lines += [f"The calibration error is {self.scores.calibration_error:.3f}.{known}", *self._robustness_lines()]
        if self.paper:
            return lines + self.paper.report()
        return [*lines, "The accuracy's 95% interval is {:.1%} to {:.1%}.".format(*self.scores.accuracy_interval)]

    def _robustness_lines(self) -> list[str]:
        return [
            f"{f'{name} ({CORRUPTIONS[name].unit})':<40}"
            + "".join(f"{level:>8g}: {share:6.1%}" for level, share in by_level.items())
            for name, by_level in self.robustness.items()
        ]

    def as_json(self) -> dict[str, Any]:
        metrics = {**self.scores.as_json(self.names), "protocol": self.protocol, "version": __version__}
        metrics |= {"paper": self.paper.as_json()} if self.paper else {}
        metrics |= {"robustness": self.robustness} if self.corrupted else {}
        return json.loads(json.dumps(metrics))  # with text as keys, as in the file

    def write(self, folder: Path, log: Sequence[str], files: Sequence[str], drawn_from: CloudStore | None) -> None:
        """Replaces an earlier evaluation, and nothing else. The mistakes are drawn if their store is given."""
        scores, names = self.scores, np.array(self.names, object)
        truth, predicted = names[scores.labels], names[scores.predictions]
        pictures = {at: folder / _picture_name(at, truth[at], predicted[at]) for at in scores.mistakes if drawn_from}
        self._write_scores(
            folder, log, [*pictures.values(), *[folder / "suspects.csv"] * (self.class_votes is not None)]
        )
        pairs = zip(scores.predictions, scores.labels, strict=True)
        atomic.write_text(folder / "pred_label.txt", "".join(f"{found}, {true}\n" for found, true in pairs))
        rows = zip(files, truth, predicted, scores.probabilities.max(axis=1), strict=True)
        write_table(folder / "predictions.csv", ("file", "truth", "prediction", "probability"), rows)
        if self.class_votes is not None:
            doubts = 1 - self.class_votes[np.arange(len(files)), scores.labels]
            likeliest = self.class_votes.argmax(axis=1)
            ranked = ((files[at], truth[at], names[likeliest[at]], doubts[at]) for at in np.argsort(-doubts))
            write_table(folder / "suspects.csv", ("file", "label", "likeliest", "suspicion"), ranked)
        confusion.draw(scores.confusion, self.names, folder / "confusion.png")
        for index, path in pictures.items():
            assert drawn_from
            title = (
                f"{shorten(files[index], 90)}\n{shorten(truth[index], 36)}, taken for {shorten(predicted[index], 36)}"
            )
            views.draw_three(drawn_from.read(np.array([index]))[0, :, :3], title, path)

    def _write_scores(self, folder: Path, log: Sequence[str], pictures: Sequence[Path]) -> None:
        check_folder(folder, [*pictures, *[folder / "robustness.png"] * bool(self.corrupted)])
        for old in earlier_files(folder):
            old.unlink()
        atomic.write_text(folder / "log_evaluate.txt", "".join(f"{line}\n" for line in log))
        atomic.write_json(folder / "metrics.json", self.as_json())
        if self.corrupted:
            robustness.draw(self.robustness, folder / "robustness.png")


class ValueResults(Results):
    def report(self) -> list[str]:
        lines = ["Model restored.", *score_lines(self.scores), f"{'MAE':>12}{'R2':>8}"]
        for name, mae, r2 in zip(self.names, self.scores.mae, self.scores.r2, strict=True):
            lines.append(f"{mae:12.4g}{'' if r2 is None else f'{r2:.3f}':>8}  {name}")
        return [*lines, f"Scored all {len(self.scores.labels)} {self.protocol['split']} shapes."]

    def write(self, folder: Path, log: Sequence[str], files: Sequence[str], drawn_from: CloudStore | None) -> None:
        self._write_scores(folder, log, [folder / "values.png"])
        ends = [f" {name}" for name in self.names] if len(self.names) > 1 else [""]
        header = ["file", *(kind + end for end in ends for kind in ("truth", "prediction"))]
        pairs = np.dstack([self.scores.labels, self.scores.answers]).reshape(len(files), -1)
        write_table(folder / "predictions.csv", header, ([file, *row] for file, row in zip(files, pairs, strict=True)))
        values.draw(self.scores, self.names, folder / "values.png")


class PointResults(Results):
    def report(self) -> list[str]:
        metrics, width = self.scores.as_json(self.names), max(len("class"), *map(len, self.names))
        lines = [
            "Model restored.",
            *score_lines(self.scores),
            f"{'class':>{width}}{'IoU':>8}{'accuracy':>10}{'points':>13}",
        ]
        for name, row in metrics["per_class"].items():
            lines.append(f"{name:>{width}}{row['iou']:8.1%}{row['accuracy']:10.1%}{row['count']:13,}")
        lines += [
            f"{name}: mean IoU {row['miou']:.1%} over {row['count']} shapes"
            for name, row in metrics.get("per_category", {}).items()
        ]
        lines.append(
            f"Scored all {metrics['count']} {self.protocol['split']} clouds, on {metrics['points']:,} labelled points."
        )
        return [
            *lines,
            f"The protocol is the original's {PROTOCOLS[self.scores.spec.task]}.",
            *self._robustness_lines(),
        ]

    def write_points(
        self, folder: Path, log: Sequence[str], titles: Mapping[int, str], clouds: Iterable[ScoredCloud]
    ) -> None:
        """Draws the `clouds`, which have these numbers and titles."""
        self._write_scores(folder, log, paths := [folder / f"{number}_labels.png" for number in titles])
        for path, title, (xyz, truth, predicted, _) in zip(paths, titles.values(), clouds, strict=True):
            labelled.draw(xyz, truth, predicted, self.names, title, path)


def results_of(task: str) -> type[Results]:
    return {"classify": Results, "regress": ValueResults}.get(task, PointResults)


def _picture_name(index: int, *labels: str) -> str:
    true, predicted = (re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", label)[:25] for label in labels)
    return f"{index}_label_{true}_pred_{predicted}.png"


def check_folder(folder: Path, pictures: Sequence[Path] = ()) -> None:
    """Refuses a folder in which the usual results, or these pictures, would replace a file that is not ours."""
    wanted = [*(folder / name for name in _ALWAYS), *pictures]
    atomic.refuse_to_replace(sorted(set(wanted) - earlier_files(folder)), "--dump_dir")


def earlier_files(folder: Path) -> set[Path]:
    """What an earlier evaluation wrote in the folder, as the files' own contents show."""

    def holds(name: str, pattern: bytes) -> bool:
        return (folder / name).is_file() and bool(re.search(pattern, (folder / name).read_bytes(), re.DOTALL))

    found = set()
    if holds("metrics.json", rb'"(class_accuracy_interval|miou|mae)".*"protocol"'):
        found.add("metrics.json")
    if holds("log_evaluate.txt", rb"\nScored all \d+ "):
        found |= {"log_evaluate.txt", *["pred_label.txt"] * holds("pred_label.txt", rb"\A(\d+, \d+\n)+\Z")}
    if len(found) == 3 and not holds("metrics.json", rb'"version"'):  # release 0.1 did not mark its pictures
        names = json.loads((folder / "metrics.json").read_bytes())["class_names"]
        pairs = enumerate(np.loadtxt(folder / "pred_label.txt", int, delimiter=",", ndmin=2))
        drawn = [_picture_name(index, names[true], names[predicted]) for index, (predicted, true) in pairs]
        found |= {name for name in ("confusion.png", "robustness.png", *drawn) if holds(name, b"Matplotlib")}
    tables = {"predictions.csv": rb"truth", "suspects.csv": rb"label,likeliest,suspicion\r"}
    found |= {name for name, header in tables.items() if found and holds(name, rb'\A\xef\xbb\xbffile,"?' + header)}
    found |= {path.name for path in folder.glob("*.png") if atomic.is_marked(path, "evaluate")}
    return {folder / name for name in found}
