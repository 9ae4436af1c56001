"""Times the commands as users meet them, from a cold start, and writes those tables of docs/speed.md.

    python -m utils.benchmark_commands MODELNET40_SHARDS MESHES RELEASE [commands] [epoch] [similar]

MESHES is a folder or zip of z-up meshes, and RELEASE a checkout of an earlier release to compare with.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from pointnet_tf import similar
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.data.writers.ply import write_points
from utils import report
from utils.processes import ROOT, read_metrics

TOOL = ("-m", "pointnet_tf")
SAVE_MODEL = "import sys, pointnet_tf; pointnet_tf.get_model(normalize='sphere').save(sys.argv[1])"


class Inputs(NamedTuple):
    data_dir: Path
    meshes: Path
    release: Path
    scratch: Path

    def clouds(self, count: int) -> np.ndarray:
        return np.concatenate(list(open_dataset(self.data_dir).blocks("test", 1024, ["xyz"])))[:count]


def timed(*words: object, checkout: Path = ROOT) -> tuple[float, list[tuple[float, str]]]:
    """Runs Python in a checkout. Returns its seconds, and each line that it printed with when."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, words)], stdout=subprocess.PIPE, text=True, cwd=checkout
    ) as process:
        lines = [(time.perf_counter(), line) for line in process.stdout or ()]
    if process.returncode:
        raise RuntimeError(f"{words} failed")
    return time.perf_counter() - start, lines


def commands(given: Inputs) -> str:
    scratch, rng = given.scratch, np.random.default_rng(0)
    timed("-c", SAVE_MODEL, scratch / "model.keras", checkout=given.release)
    (scratch / "files").mkdir()
    for number, cloud in enumerate(given.clouds(1000)):
        np.savetxt(scratch / f"files/{number}.xyz", cloud, "%.6f")
    model = f"--model_path={scratch / 'model.keras'}"
    cases = {"`predict`, a text file of 1,024 points": ["predict", scratch / "files/0.xyz", model]}
    for count in (100, 100_000, 10_000_000):
        write_points(scratch / f"{count}.ply", rng.random((3, count), np.float32))
        cases[f"`predict`, a binary PLY of {count:,} points"] = ["predict", scratch / f"{count}.ply", model]
    quick = set(cases)
    cases |= {
        "`predict`, 1,000 text files": ["predict", scratch / "files", model],
        "`prepare`, the meshes": ["prepare", given.meshes, "--up_axis=z", f"--data_dir={scratch / 's'}", "--overwrite"],
        "`evaluate`": ["evaluate", f"--data_dir={given.data_dir}", model, f"--dump_dir={scratch / 'dump'}"],
    }
    rows = []
    for name, words in cases.items():
        rounds = [
            [timed(*TOOL, *words, checkout=one)[0] for one in (given.release, ROOT)]
            for _ in range(21 if name in quick else 3)
        ]
        theirs, ours = np.median(rounds, axis=0)
        rows.append([name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}"])
    return report.table(["seconds", "now", "the release", "speed over it"], rows)


def epoch(given: Inputs) -> str:
    log = given.scratch / "log"
    seconds, lines = timed(*TOOL, "train", f"--data_dir={given.data_dir}", f"--log_dir={log}", "--max_epoch=2")
    first, second = (when for when, line in lines if line.startswith("Model saved"))
    metrics = read_metrics(log)[-1]
    steps, scoring = metrics["seconds"] - metrics["eval_seconds"], metrics["eval_seconds"]
    return (
        f"`train` takes {seconds:.0f} s for two epochs of the paper's recipe and the SavedModel. The second has "
        f"{steps:.1f} s of steps, and {(second - first) / steps - 1:.0%} more besides; scoring is {scoring:.1f} s."
    )


def among_many(given: Inputs) -> str:
    """The features of the large folder are filled in from one shape, as a query's time does not depend on them."""
    os.environ["XDG_CACHE_HOME"] = str(given.scratch / "cache")
    (folder := given.scratch / "known").mkdir()
    for number, cloud in enumerate(clouds := given.clouds(1000)):
        np.save(folder / f"{number}.npy", cloud)
    words = (*TOOL, "similar", folder / "0.npy", f"--among={folder}")
    first, (vector,) = timed(*words)[0], np.load(next((given.scratch / "cache").rglob("*.npy")))["vector"][:1]
    for number in range(len(clouds), 100_000):
        (folder / f"{number}.npy").touch()
    with mock.patch("pointnet_tf.prediction.catalogue.on_all_cores", lambda _, files: [vector] * len(files)):
        similar(clouds[0], folder)
    later = np.median([timed(*words)[0] for _ in range(5)])
    return f"`similar` first describes 1,000 files in {first:.1f} s. A later query among 100,000 takes {later:.2f} s."


if __name__ == "__main__":
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled
    parts = {"commands": commands, "epoch": epoch, "similar": among_many}
    data_dir, meshes, release = (Path(path).absolute() for path in sys.argv[1:4])
    for name in sys.argv[4:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            report.publish("speed.md", name, parts[name](Inputs(data_dir, meshes, release, Path(temporary))))
