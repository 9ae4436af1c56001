"""The tables and the figure of docs/results.md, from the records that `reproduce` keeps."""

import csv
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointnet_tf.original import paper
from pointnet_tf.plots.canvas import BLUE, GREY, picture
from pointnet_tf.tasks.scores import Z
from pointnet_tf.training.settings import Settings
from utils import report
from utils.processes import read_json_lines

RECORDS = report.DOCS / "results"
FAST_SEEDS = {f"fast_seed{seed}": seed for seed in range(3)}
LOCAL_SEEDS = {f"local_best_seed{seed}": seed for seed in range(3)}
ROTATED = ("paper", "best", "local_fast", "local_best_seed0")  # also scored on randomly rotated shapes
CELLS = ("epochs", "accuracy (95% interval)", "class average")  # the headings of `Run.cells`


class Ablation(NamedTuple):
    title: str
    published: float
    flags: tuple[str, ...]


ABLATIONS = {  # the paper's Table 5
    "no_transform": Ablation("none", 87.1, ("--noinput_transform", "--nofeature_transform")),
    "input_transform": Ablation("input", 87.9, ("--nofeature_transform",)),
    "feature_transform": Ablation("feature", 86.9, ("--noinput_transform", "--reg_weight=0")),
    "feature_penalty": Ablation("feature, with the penalty", 87.4, ("--noinput_transform",)),
    "both_transforms": Ablation("both", 89.2, ()),
}


@dataclass(frozen=True)
class Run:
    record: Mapping[str, Any]
    metrics: list[dict[str, Any]]

    @property
    def scores(self) -> Mapping[str, Mapping[str, Any]]:
        return self.record["scores_by_votes"]

    def title(self, votes: str) -> str:
        return f"`{' '.join(self.record['flags']).replace('=', ' ')}`" + ("" if votes == "1" else f", {votes} votes")

    def cells(self, votes: str = "1") -> list[str]:
        scores, planned = self.scores[votes], self.record["settings"]["max_epoch"]
        epochs = str(planned) if len(self.metrics) == planned else f"{len(self.metrics)} of {planned}"
        accuracy = "{:.1f} ({:.1f} to {:.1f})".format(
            *100 * np.array([scores["accuracy"], *scores["accuracy_interval"]])
        )
        return [epochs, accuracy, f"{100 * scores['class_accuracy']:.1f}"]

    def gain_over(self, other: "Run") -> str:
        """In points of accuracy, with a 95% interval from the shapes on which the two differ."""
        ours, theirs = (np.array(list(run.scores["1"]["right"]), int) for run in (self, other))
        gains = 100 * (ours - theirs)
        return f"{gains.mean():+.1f} ± {Z * gains.std() / len(gains) ** 0.5:.1f}"

    def curve(self) -> np.ndarray:
        """[2, points]: epochs done, and test accuracy in percent."""
        scored = [row for row in self.metrics if row["eval_accuracy"] is not None]
        return np.array([(row["epoch"] + 1, 100 * row["eval_accuracy"]) for row in scored]).T


def read_runs() -> dict[str, Run]:
    """Refuses a mixture of copies of the data, whose scores cannot be compared."""
    runs = {}
    for path in sorted(RECORDS.glob("*.json")):
        runs[path.stem] = Run(json.loads(path.read_bytes()), read_json_lines(path.with_suffix(".jsonl")))
    if len({run.record["data"]["eval_sha256"] for run in runs.values()}) > 1:
        raise SystemExit(f"{RECORDS} has runs on different copies of ModelNet40. Delete those of the other copy.")
    return runs


def recipes(runs: Mapping[str, Run]) -> str:
    def rows_of(*names: str) -> list[list[str]]:
        found = [runs[name] for name in names if name in runs]
        return [[run.title(votes), *run.cells(votes)] for run in found for votes in run.scores]

    def with_mean(title: str, names: Collection[str]) -> list[list[str]]:
        if len(seeds := [runs[name].scores["1"] for name in names if name in runs]) < 2:
            return rows_of(*names)
        means = (np.mean([scores[key] for scores in seeds]) for key in ("accuracy", "class_accuracy"))
        title = f"**{title}, the mean of {len(seeds)} seeds**"
        return [*rows_of(*names), [title, "", *(f"**{100 * mean:.1f}**" for mean in means)]]

    published = (f"{100 * score:.1f}" for score in (paper.ACCURACY, paper.CLASS_ACCURACY))
    rows = [["the paper's Table 1, on the official points", "", *published], *rows_of("paper")]
    rows += with_mean("`fast`", FAST_SEEDS) + rows_of("best", "local_fast")
    return report.table(["run", *CELLS], rows + with_mean("`pointnet_local` with `best`", LOCAL_SEEDS))


def transforms(runs: Mapping[str, Run]) -> str:
    rows, plain = [], runs.get("no_transform")
    for name, ablation in ABLATIONS.items():
        run = runs.get(name)
        gain = run.gain_over(plain) if run and plain and run is not plain else ""
        rows.append([ablation.title, *(run.cells() if run else ["not run", "", ""]), gain, ablation.published])
    header = ["T-Nets", *CELLS, "gain over none"]
    return report.table([*header, "the paper, on the official points"], rows)


def right_angles(runs: Mapping[str, Run]) -> str:
    usual, quarter = runs.get("both_transforms"), runs.get("quarter_turns")
    if not (usual and quarter):
        return "Not run."
    rows = [["`up`", *usual.cells(), ""], ["`quarter`", *quarter.cells(), quarter.gain_over(usual)]]
    return report.table(["`--rotation`", *CELLS, "gain"], rows)


def rotated(runs: Mapping[str, Run]) -> str:
    scores = {
        name: (run.scores["1"]["accuracy"], run.record["rotated_accuracy"])
        for name in ROTATED
        if (run := runs.get(name))
    }
    rows = [[f"`{name}`", *(f"{100 * score:.1f}" for score in pair)] for name, pair in scores.items()]
    return report.table(["run", "as stored", "rotated"], rows)


def classes(runs: Mapping[str, Run]) -> str:
    columns = {
        f"{name}, {len(runs[name].metrics)} epochs, {votes} vote(s)": scores["per_class"]
        for name in ("paper", "fast_seed0", "best")
        if name in runs
        for votes, scores in runs[name].scores.items()
    }
    rows = [
        [name, entry["count"], *(f"{100 * column[name]['accuracy']:.0f}" for column in columns.values())]
        for name, entry in next(iter(columns.values()), {}).items()
    ]
    return report.table(["class", "shapes", *columns], rows)


def draw_curves(runs: Mapping[str, Run], original_curves: Path | None) -> None:
    with picture(report.DOCS / "curves.png", (8, 4), "reproduce", dpi=120) as figure:
        axes = figure.subplots()
        if original_curves:
            rows = list(csv.DictReader(original_curves.read_text(encoding="utf-8-sig").splitlines()))
            names = [name for name in rows[0] if name.endswith("_accuracy") and not name.endswith("_class_accuracy")]
            for name in names:
                curve = np.array([(row["epochs_done"], row[name]) for row in rows if row[name]], float).T
                label = f"the original, {len(names)} runs on the official points" if name == names[0] else None
                axes.plot(curve[0], 100 * curve[1], c=GREY, lw=0.7, label=label)
        if "paper" in runs:
            axes.plot(*runs["paper"].curve(), c=BLUE, lw=1.6, label=f"ours, {len(runs['paper'].metrics)} epochs done")
        axes.set(xlabel="epochs done", ylabel="test accuracy, %", xlim=(0, Settings.max_epoch), ylim=(45, 92))
        axes.grid(alpha=0.25)
        axes.legend(loc="lower right")


SECTIONS = (recipes, transforms, right_angles, rotated, classes)


def write(original_curves: Path | None) -> None:
    runs = read_runs()
    for section in SECTIONS:
        report.publish("results.md", section.__name__, section(runs))
    draw_curves(runs, original_curves)
