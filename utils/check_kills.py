"""Kills a run at random moments, resumes it each time, and compares its end with an undisturbed run's.

    python -m utils.check_kills KILLS TRAIN_FLAGS...

Every other kill comes while a checkpoint or another of the run's files is being written.
"""

import random
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointnet_tf.prediction.loading import read_model
from utils.processes import ROOT, read_metrics, read_until, running


def assert_same_run(folder: Path, other: Path) -> None:
    """Each epoch's metrics but for their times, and every weight, bit for bit."""
    untimed = {"seconds": 0, "eval_seconds": 0}
    ours, theirs = ([row | untimed for row in read_metrics(run)] for run in (folder, other))
    np.testing.assert_equal(ours, theirs)
    weights = [list(read_model(run).weights.values()) for run in (folder, other)]
    np.testing.assert_equal(weights[0], weights[1])


def kill_repeatedly(kills: int, flags: Sequence[str], folder: Path) -> Counter[str]:
    """Returns how many kills cut short the writing of each kind of file."""
    rng, cut_short = random.Random(0), Counter[str]()
    for kill in range(kills):
        with running([ROOT / "train.py", *flags, f"--log_dir={folder}", "--max_epoch=100000"]) as process:
            started = time.perf_counter()
            if kill % 2:  # at any time from the first line on: before, during or after the first step's compilation
                read_until(process, "The first step compiles" if kill % 4 == 1 else "Model saved")
                time.sleep(rng.random() * ((time.perf_counter() - started) / 2 if kill % 4 == 1 else 1))
            else:
                read_until(process, "The first step compiles")
                pattern = "checkpoints/.partial.*" if kill % 4 == 0 else ".partial.*"
                while process.poll() is None and not any(folder.glob(pattern)):
                    time.sleep(0.001)
                time.sleep(rng.random() * 0.01 * bool(kill))
            process.kill()
            if process.wait() != -signal.SIGKILL:
                raise RuntimeError(f"the trainer ended by itself:\n{process.communicate()[0]}")
        partial = [path.suffix for path in folder.rglob(".partial.*")]
        cut_short.update(partial or ["nothing"])
    return cut_short


def check(kills: int, flags: Sequence[str], scratch: Path) -> Counter[str]:
    """The flags must not set a schedule that depends on --max_epoch."""
    killed, calm = scratch / "killed", scratch / "calm"
    cut_short = kill_repeatedly(kills, flags, killed)
    epochs = len(read_metrics(killed)) + 2 if (killed / "metrics.jsonl").exists() else 2
    for folder in (killed, calm):
        with running([ROOT / "train.py", *flags, f"--log_dir={folder}", f"--max_epoch={epochs}"]) as process:
            read_until(process, "SavedModel written")
    np.testing.assert_equal([row["epoch"] for row in read_metrics(killed)], list(range(epochs)))
    np.testing.assert_equal(list(killed.rglob(".partial.*")), [])
    assert_same_run(killed, calm)
    print(f"{kills} kills in {epochs} epochs left the undisturbed run's weights. Files cut short: {dict(cut_short)}")
    return cut_short


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        check(int(sys.argv[1]), sys.argv[2:], Path(temporary))
