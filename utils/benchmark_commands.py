"""Times the commands as users meet them, from a cold start, and writes that table of docs/speed.md.

python -m utils.benchmark_commands MODELNET40_SHARDS FOLDER_OR_ZIP_OF_Z_UP_MESHES
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from pointnet_tf.data.shards import open_dataset
from utils import report
from utils.processes import read_metrics

FIT = """
import time, keras, numpy as np, pointnet_tf
model = pointnet_tf.get_model()
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
for _ in range(2):
    start = time.perf_counter()
    model.fit(np.random.rand(640, 1024, 3).astype("float32"), np.arange(640) % 40, batch_size=32, verbose=0)
print((time.perf_counter() - start) / 20)
"""


def timed(*words: object, **environment: str) -> tuple[str, list[tuple[float, str]]]:
    """Runs Python. Returns its time and peak memory as a table's cell, and each line it printed with when."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env={**os.environ, **environment}) as process:
        assert process.stdout
        lines = [(time.perf_counter(), line) for line in process.stdout]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    return f"{time.perf_counter() - start:.2f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", lines


def main(data_dir: str, meshes: str, scratch: Path) -> None:
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    tool, data, model = ("-m", "pointnet_tf"), f"--data_dir={data_dir}", f"--model_path={scratch / 'log'}"
    rows = {"`import tensorflow`": timed("-c", "import tensorflow")[0]}

    rows["`train`, two epochs, with the SavedModel"], lines = timed(
        *tool, "train", data, f"--log_dir={scratch / 'log'}", "--max_epoch=2"
    )
    first, second = (when for when, line in lines if line.startswith("Model saved"))
    metrics = read_metrics(scratch / "log")[-1]
    steps, scoring = metrics["seconds"] - metrics["eval_seconds"], metrics["eval_seconds"]
    parts = f"{steps:.1f} s of steps, {scoring:.1f} s scoring, {second - first - steps - scoring:.1f} s saving"
    rows["its second epoch"] = f"{second - first:.1f} s: {parts}"
    rows["`evaluate`"] = timed(*tool, "evaluate", data, model, f"--dump_dir={scratch / 'dump'}")[0]
    for label, environment in (
        ("", {}),
        (", with `TF_CPU_ALLOCATOR_USE_BFC=true`", {"TF_CPU_ALLOCATOR_USE_BFC": "true"}),
    ):
        rows[f"`get_model().fit`{label}"] = f"{1e3 * float(timed('-c', FIT, **environment)[1][-1][1]):.0f} ms a step"

    (scratch / "files").mkdir()
    blocks = open_dataset(data_dir).blocks("test", 1024, ["xyz"])
    for number, cloud in enumerate(np.concatenate(list(blocks))[:1000]):
        np.savetxt(scratch / f"files/{number}.xyz", cloud, "%.6f")
    rows["`predict`, one file of 1,024 points"] = timed(*tool, "predict", scratch / "files/0.xyz", model)[0]
    rows["the same with the bundled model"] = timed(*tool, "predict", scratch / "files/0.xyz")[0]
    rows["`predict`, a thousand such files"] = timed(*tool, "predict", scratch / "files", model)[0]
    for count in (1_000_000, 10_000_000):
        header = f"ply\nformat binary_little_endian 1.0\nelement vertex {count}\n"
        header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
        (scratch / "large.ply").write_bytes(header.encode() + np.random.default_rng(0).random(3 * count, "f").tobytes())
        rows[f"`predict`, a binary PLY of {count:,} points"] = timed(*tool, "predict", scratch / "large.ply", model)[0]
    rows["`prepare`"] = timed(*tool, "prepare", meshes, "--up_axis=z", f"--data_dir={scratch / 'shards'}")[0]
    report.publish("speed.md", "commands", report.table(["command", "time and peak memory"], rows.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1], sys.argv[2], Path(folder))
