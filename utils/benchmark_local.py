"""Trains `pointnet_local` on ModelNet40 and times it beside the peers' PointNet, for docs/speed.md.

    python -m utils.benchmark_local DATA_DIR

It needs what `utils.benchmark` needs. The peers' steps are timed just before and just after our whole command.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from pointnet_tf.original.paper import TRAINING_SHAPES
from utils import benchmark, contenders, report
from utils.processes import read_metrics
from utils.reproduce import command

FLAGS = "--model pointnet_local --recipe fast --eval_every 24"
TRAINING_PEERS = ("stock Keras, XLA", "PyTorch, compiled")
INFERENCE_PEERS = [name for name in contenders.INFERENCE if not name.startswith(benchmark.OURS)]
SIZES = [(32, 1024), (1, 1024), (256, 64), (1, 16384)]


def training(data_dir: str, folder: Path) -> str:
    with benchmark.started(TRAINING_PEERS, folder) as pipes:
        races = [benchmark.race(pipes, (32, 1024), rounds=3)]
        start = time.perf_counter()
        command("train", f"--data_dir={data_dir}", f"--log_dir={folder / 'local'}", *FLAGS.split())
        seconds = time.perf_counter() - start
        races.append(benchmark.race(pipes, (32, 1024), rounds=3))
    epoch = min(timings[name].median for timings in races for name in TRAINING_PEERS) * (TRAINING_SHAPES // 32)
    accuracy = read_metrics(folder / "local")[-1]["eval_accuracy"]
    return (
        f"`train {FLAGS}` ends at {accuracy:.1%} on the test split after {seconds:.0f} s, from a cold start to its "
        f"SavedModel. That is {seconds / epoch:.2f} of the fastest peer's epoch, whose steps take {epoch:.0f} s."
    )


def inference(folder: Path) -> str:
    for name in ("local.onnx", "local.tflite"):
        command("export", f"--model_path={folder / 'local'}", f"--output={folder / name}")
    with benchmark.started([*contenders.LOCAL, *INFERENCE_PEERS], folder) as pipes:
        races = [benchmark.race(pipes, size, benchmark.ROUNDS if size[1] == 1024 else 3) for size in SIZES]
    best = [min((timings[name] for name in INFERENCE_PEERS), key=lambda one: one.median) for timings in races]
    rows: list[list[object]] = [["the fastest peer's PointNet", *best]]
    for name in contenders.LOCAL:
        pairs = zip((timings[name] for timings in races), best, strict=True)
        rows.append([name.split()[-1], *(f"{ours}; **{peer.median / ours.median:.1f}x**" for ours, peer in pairs)])
    return report.table(["that model in float32, ms a call", *(f"{size[0]} x {size[1]:,}" for size in SIZES)], rows)


if __name__ == "__main__":
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="-1")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark.write_models(Path(scratch))
        report.publish("speed.md", "local", f"{training(sys.argv[1], Path(scratch))}\n\n{inference(Path(scratch))}")
