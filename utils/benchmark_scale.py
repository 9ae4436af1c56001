"""Times `train` on two replicas and on ten times the data, and writes the tables of docs/scale.md.

    python -m utils.benchmark_scale MODELNET40_SHARDS

It needs Linux, two idle cores and 3 GB in the temporary folder.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import h5py
import numpy as np

from pointnet_tf.data.shards import open_dataset
from utils import report
from utils.processes import ROOT, peak_gigabytes, read_metrics, read_until, running, workers

STEPS = 10  # in an epoch of the replicas' runs
TWO_DEVICES = """
import os, sys
os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
import tensorflow as tf
from pointnet_tf.cli import main
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
main(["train", "--gpu=-1", "--distribute=mirrored", *sys.argv[1:]])
"""


def step_milliseconds(run: Path, epochs: slice, steps: int) -> list[float]:
    return [1e3 * (row["seconds"] - row["eval_seconds"]) / steps for row in read_metrics(run)[epochs]]


def loopback_megabytes() -> float:
    return int(re.findall(r"lo:\s*(\d+)", Path("/proc/net/dev").read_text())[0]) / 1e6


def replicas(scratch: Path) -> None:
    for split, count in (("train", 32 * STEPS), ("test", 2)):
        with h5py.File(scratch / f"{split}.h5", "w") as file:
            file["data"], file["label"] = np.random.default_rng(0).random((count, 1024, 3)), np.arange(count) % 40

    def flags(name: str) -> list[str]:
        return [f"--data_dir={scratch}", f"--log_dir={scratch / name}", "--eval_every=100"]

    def measure(name: str, processes: Sequence[subprocess.Popen[str]]) -> list[str]:
        read_until(processes[0], "Model saved")
        before = loopback_megabytes()
        for _ in range(3):
            read_until(processes[0], "Model saved")
        sent = (loopback_megabytes() - before) / (3 * STEPS * len(processes))
        times = step_milliseconds(scratch / name, slice(1, 4), STEPS)
        return [name, f"{np.median(times):.0f}", f"{peak_gigabytes(processes[0].pid):.2f}", f"{sent:.1f}"]

    train, rows = ROOT / "train.py", []
    for name, program in (("one device", [train]), ("mirrored, two logical CPUs", ["-c", TWO_DEVICES])):
        with running([*program, *flags(name)]) as process:
            rows.append(measure(name, [process]))
    name = "two workers on loopback"
    with workers([[train, *flags(name), "--distribute=multi_worker"]] * 2) as both:
        rows.append(measure(name, both))
    header = ["32 x 1,024", "ms a step", "peak GB a process", "MB sent a step by each"]
    report.publish("scale.md", "replicas", report.table(header, rows))


def ten_times(data_dir: str, scratch: Path) -> None:
    """Both run at once, a core each, for the same number of steps. A light step shows up a slow reader."""
    dataset = open_dataset(data_dir)
    for copies in (1, 10):
        (scratch / f"x{copies}").mkdir()
        for split, shards in dataset.splits.items():
            for number, shard in enumerate(shards * (copies if split == "train" else 1)):
                (scratch / f"x{copies}/{split}{number}.h5").symlink_to(shard.path.absolute())

    def command(copies: int) -> list[object]:
        light = ["--model=pointnet_cls_basic", "--early_points=128", "--eval_every=100"]
        return [ROOT / "train.py", f"--data_dir={scratch / f'x{copies}'}", f"--log_dir={scratch / str(copies)}", *light]

    started, ready, peaks = time.perf_counter(), {}, {}
    with running(command(1)) as small, running(command(10)) as large:
        pair = {1: small, 10: large}
        for core, process in zip(os.sched_getaffinity(0), pair.values(), strict=False):
            os.sched_setaffinity(process.pid, {core})
        for copies, process in pair.items():
            read_until(process, "The first step compiles")
            ready[copies] = time.perf_counter() - started
        for copies, process in pair.items():
            for _ in range(10 // copies):
                read_until(process, "Model saved")
            peaks[copies] = peak_gigabytes(process.pid)
    rows = []
    for copies in pair:
        shapes = copies * len(dataset.labels("train"))
        step = np.mean(step_milliseconds(scratch / str(copies), slice(10 // copies), -(-shapes // 32)))
        rows.append([f"{shapes:,}", f"{ready[copies]:.0f}", f"{step:.1f}", f"{peaks[copies]:.2f}"])
    header = ["training shapes", "s to start", "ms a step", "peak GB"]
    report.publish("scale.md", "ten times", report.table(header, rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        replicas(Path(folder))
        ten_times(sys.argv[1], Path(folder))
