"""Runs the experiments of docs/results.md on any copy of ModelNet40, and writes that page's tables and figure.

    python -m utils.reproduce DATA_DIR RUNS_DIR [NAME...] [--record_only] [--original_curves CSV]

Without names it runs them all. Each trains in RUNS_DIR/NAME, so the same command again resumes. Its metrics and scores
go to docs/results/NAME.json, and the page is written from all the files there. The name `times` compares the recipes'
lengths, and wants an idle machine.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf import atomic
from utils import recipe_times, results_page
from utils.results_page import ABLATIONS, FAST_SEEDS, LOCAL_SEEDS, RECORDS, ROTATED

MODELNET = ["--mirror", "--scale=1.2"]  # neither handedness nor slight proportions tell its classes apart
FAST = ["--recipe=fast", *MODELNET, "--eval_every=4"]
SHORT = [*FAST, "--max_epoch=16"]
EXPERIMENTS = {
    **{name: [*FAST, f"--seed={seed}"] for name, seed in FAST_SEEDS.items()},
    **{name: [*SHORT, *ablation.flags] for name, ablation in ABLATIONS.items()},
    "quarter_turns": [*SHORT, "--rotation=quarter"],
    "best": ["--recipe=best", *MODELNET, "--eval_every=8"],
    "local_fast": ["--model=pointnet_local", "--recipe=fast"],
    **{
        name: ["--model=pointnet_local", "--recipe=best", "--mirror", "--scale=1.3", f"--seed={seed}"]
        for name, seed in LOCAL_SEEDS.items()
    },
    "paper": ["--recipe=paper", "--eval_every=5"],
}


def command(*words: object) -> None:
    subprocess.run([sys.executable, "-m", "pointnet_tf", *map(str, words)], check=True)


def score(data_dir: Path, run: Path, dump_name: str, flag: str) -> dict[str, Any]:
    dump = run / dump_name
    command("evaluate", f"--data_dir={data_dir}", f"--model_path={run}", "--batch_size=32", f"--dump_dir={dump}", flag)
    scores = json.loads((dump / "metrics.json").read_bytes())
    del scores["protocol"], scores["class_names"]
    predicted, true = np.loadtxt(dump / "pred_label.txt", int, delimiter=",", ndmin=2).T
    return {**scores, "right": "".join(np.where(predicted == true, "1", "0"))}  # by shape, to compare runs in pairs


def record(name: str, data_dir: Path, run: Path) -> None:
    """Scores the last finished epoch. The record has no paths, so that it can be published."""
    config = json.loads((run / "config.json").read_bytes())
    votes = (1, 12) if name == "paper" else (1,)
    scores = {count: score(data_dir, run, f"votes_{count}", f"--num_votes={count}") for count in votes}
    if name in ROTATED:
        config["rotated_accuracy"] = score(data_dir, run, "rotated", "--rotation=up")["accuracy"]
    del config["data_dir"], config["data"]["class_names"]
    atomic.write_json(RECORDS / f"{name}.json", {**config, "flags": EXPERIMENTS[name], "scores_by_votes": scores})
    atomic.write_text(RECORDS / f"{name}.jsonl", (run / "metrics.jsonl").read_text(encoding="utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("runs_dir", type=Path)
    known = [*EXPERIMENTS, "times"]
    parser.add_argument("names", nargs="*", default=known, help=", ".join(known))
    parser.add_argument("--record_only", action="store_true", help="record the runs as far as they are")
    parser.add_argument("--original_curves", type=Path, help="columns epochs_done, and X_accuracy for each run X")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no experiment {min(unknown)}; there are {', '.join(known)}")
    for name in filter(EXPERIMENTS.__contains__, options.names):
        run = options.runs_dir / name
        if not options.record_only:
            command("train", f"--data_dir={options.data_dir}", f"--log_dir={run}", *EXPERIMENTS[name])
        if (run / "model.keras").exists():
            record(name, options.data_dir, run)
            results_page.write(options.original_curves)
    if "times" in options.names and not options.record_only:  # last, as this process then holds any GPU
        recipe_times.write(options.data_dir, options.runs_dir)


if __name__ == "__main__":
    main()
