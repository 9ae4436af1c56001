"""Packs shards and a run folder of today's format, which the tests of every later release must open and resume.

    python -m utils.store_run tests/stored/format_N.tar.xz

The run is the basic network with all but a few units of each layer switched off. They never get a gradient, so the
weights and the optimiser's slots are nearly all zero, and they pack into very little.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from pointnet_tf import get_model
from pointnet_tf.cli import main
from pointnet_tf.original.tf1 import named_variables
from pointnet_tf.prediction.loading import read_model
from utils.processes import read_metrics

UNITS = 4
FLAGS = ["--data_dir=shards", "--log_dir=log", "--num_point=16", "--batch_size=8", "--init_from=start.keras"]


def write_inputs(rng: np.random.Generator) -> None:
    for name, height in (("flat", 0.1), ("tall", 5)):
        Path("scans", name).mkdir(parents=True)
        for number in range(10):
            np.savetxt(f"scans/{name}/{number}.xyz", rng.normal(size=(16, 3)) * [1, height, 1])
    np.save("clouds.npy", rng.normal(size=(2, 16, 3)).astype(np.float32))
    model = get_model(class_names=("flat", "tall"), model="pointnet_cls_basic")
    for name, variable in named_variables(model):
        if name.endswith(("kernel", "gamma")):
            values = variable.numpy()
            values[..., UNITS:] = 0
            if values.ndim > 1:
                values[..., UNITS:, :] = 0
            variable.assign(values)
    model.save("start.keras")


def run(*words: str) -> None:
    if main(words):
        raise RuntimeError(f"{words} failed")


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """TensorBoard's files are named after the host, and are written again on resuming."""
    return None if "tfevents" in member.name else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack(archive: Path) -> None:
    write_inputs(np.random.default_rng(0))
    run("prepare", "scans", "--data_dir=shards", "--num_point=16", "--normalize=center", "--up_axis=z")
    run("train", *FLAGS, "--max_epoch=2")
    shutil.copytree("log", "continued")
    run("train", *FLAGS, "--max_epoch=3", "--log_dir=continued")
    logits = read_model("log").network(np.load("clouds.npy"))["logits"]
    expected = {"flags": FLAGS, "logits": logits.tolist(), "next_epoch": read_metrics(Path("continued"))[-1]}
    Path("expected.json").write_text(json.dumps(expected), encoding="utf-8")
    with tarfile.open(archive, "x:xz") as file:
        for name in ("shards", "log", "clouds.npy", "expected.json"):
            file.add(name, filter=anonymous)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        pack(target)
