import gc
import os
import random
import subprocess
import sys
from pathlib import Path

# Two test processes fill the cores already, and idle threads of these libraries would spin.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1")

import h5py
import numpy as np
import pytest

os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
os.environ.setdefault("XLA_FLAGS", "--xla_cpu_parallel_codegen_split_count=1")  # the cores are busy already
gc.set_threshold(100_000)  # tracing makes so many objects that the usual collections take a tenth of the time

ROOT = Path(__file__).parent.parent
SMALL = f"--model={ROOT / 'tests/small_network.py'}"
SHARED = ROOT.parent / "shared"


@pytest.fixture(scope="session")
def shared():
    """Real data and the original's outputs, which are not part of the project."""
    if not SHARED.is_dir():
        pytest.skip("the reference data is not beside this checkout")
    return SHARED


@pytest.fixture(autouse=True)
def seeded_keras():
    random.seed(0)  # which Keras seeds its initialisers and dropout from


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture
def no_export(monkeypatch):
    """For a test of training that does not look at the SavedModel and the curves, which take half of a small run."""
    monkeypatch.setattr("pointnet_tf.training.loop.Trainer._export", lambda *_: None)


@pytest.fixture
def forked(monkeypatch):
    """Makes `utils.processes` start its processes without importing TensorFlow again."""
    from forked import Forked

    monkeypatch.setattr("utils.processes.Popen", Forked)


def write_shards(folder, train=12, test=5, points=32, width=3, names=("flat", "round", "long"), seed=0):
    """Shards in the original's layout, of blobs whose proportions tell their class."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    for split, count in (("train", train), ("test", test)):
        labels = np.arange(count) % len(names)
        data = rng.normal(size=(count, points, width)).astype(np.float32)
        data[..., 1] *= np.array([0.05, 1, 8])[labels % 3, None]
        with h5py.File(folder / f"{split}0.h5", "w") as file:
            file["data"], file["label"] = data, labels[:, None].astype(np.uint8)
        (folder / f"{split}_files.txt").write_text(f"data/elsewhere/{split}0.h5\n")
    (folder / "shape_names.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
    return folder


def run_python(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **options.pop("env", {})}
    environment = {name: value for name, value in environment.items() if value is not None}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300, **options)


def step_of(model, strategy=None, **settings):
    from pointnet_tf.training.settings import Settings
    from pointnet_tf.training.step import Step

    return Step(model, model.layers[1].spec, Settings(**settings), strategy)


def randomized(model, seed=0):
    """Moves every weight off its start, with negative gammas too, so that no part of the network is idle."""
    rng = np.random.default_rng(seed)
    for name, variable in ((variable.path, variable) for variable in model.weights if len(variable.shape)):
        if name.endswith("variance"):
            variable.assign(rng.uniform(0.5, 1.5, variable.shape))
        elif name.endswith("gamma"):
            variable.assign(rng.uniform(0.7, 1.5, variable.shape) * rng.choice([-1, 1, 1], variable.shape))
        elif "transform_" in name:
            variable.assign(rng.normal(0, 0.01, variable.shape))
        elif name.endswith("kernel"):
            variable.assign(rng.uniform(-1, 1, variable.shape) * np.sqrt(6 / sum(variable.shape[-2:])))
        else:
            variable.assign(rng.normal(0, 0.1, variable.shape))
    return model


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("shards"), train=25, test=7)


@pytest.fixture(scope="session")
def train_flags(shards):
    return [f"--data_dir={shards}", "--num_point=32", "--batch_size=8", SMALL]


@pytest.fixture(scope="session")
def run(tmp_path_factory, train_flags):
    """The folder of a finished run of the paper's recipe. Tests that change it take a copy."""
    from pointnet_tf.cli import main

    folder = tmp_path_factory.mktemp("run")
    assert main(["train", *train_flags, f"--log_dir={folder}", "--max_epoch=4"]) == 0
    return folder
