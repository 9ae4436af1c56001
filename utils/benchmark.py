"""Times the product beside its peers, and writes the tables of docs/speed.md.

    python -m utils.benchmark [training] [sizes] [growth] [inference] [segmentation]
    KERAS_BACKEND=jax python -m utils.benchmark gpu

It needs the extras `export` and `benchmark`, Linux, 16 GB of memory and an idle machine. Each contender lives in its
own process, and they alternate, so that a slow moment of the machine falls on all of them.
"""

import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

import numpy as np

from utils import contenders, report
from utils.processes import peak_gigabytes

Size = tuple[int, int]  # clouds, points

ROUNDS = 9
OURS = "pointnet-tf"
# Without these, each call faults its working memory in afresh, which can triple a peer's time.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36), "TF_CPU_ALLOCATOR_USE_BFC": "true"}
TRAINING_SIZES = [(32, 256), (256, 256), (7, 777), (2, 16384)]
INFERENCE_SIZES = [(32, 1024), (1, 1024), (256, 256), (7, 777), (1, 10240), (1, 16384)]
SEGMENTATION_SIZES = {"pointnet_part_seg": (8, 2048), "pointnet_sem_seg": (8, 4096)}

# Multiply-adds a point in a step of ours.
SEGMENTATION_STEP = {"pointnet_part_seg": 6_860_000, "pointnet_sem_seg": 2_420_000}
# Multiply-adds a point in the forward pass: the wide layers, and the rest. Each cloud's heads add to that.
WIDE, NARROW, HEADS = 3 * 128 * 1024, 41_353, 3_027_200


@dataclass
class Timing:
    first: float = 0.0
    seconds: list[float] = field(default_factory=list)
    gigabytes: float = 0.0
    added_gigabytes: float = 0.0

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    @property
    def memory(self) -> str:
        return f"{self.gigabytes:.2f} ({self.added_gigabytes:.2f})"

    def __str__(self) -> str:
        low, middle, high = (
            f"{value:,.{int(value < 100) + int(value < 10)}f}"
            for value in 1e3 * np.percentile(self.seconds, [25, 50, 75])
        )
        return f"{middle} ({low}-{high})"


def _serve(name: str, folder: Path, pipe: Connection) -> None:
    """Answers each (size, repeats, queued) with a call's median seconds, the peak memory, and the calls' part of that.

    A GPU gets `queued` calls before it is waited for.
    """
    work = contenders.ALL[name](folder)
    width = contenders.NETWORKS.get(name.rpartition(" ")[2], (3,))[0]
    before = peak_gigabytes(os.getpid())
    pipe.send(None)
    while request := pipe.recv():
        clouds, seconds = np.random.default_rng(0).random((*request[0], width), np.float32), []
        for _ in range(request[1]):
            start = time.perf_counter()
            for _ in range(request[2]):
                result = work(clouds)
            if request[2] > 1:
                result.tolist()  # type: ignore[attr-defined]
            seconds.append((time.perf_counter() - start) / request[2])
        pipe.send((np.median(seconds), peak_gigabytes(os.getpid()), peak_gigabytes(os.getpid()) - before))


@contextmanager
def started(names: Sequence[str], folder: Path) -> Iterator[dict[str, Connection]]:
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    try:
        for name in (*names, contenders.PEAK):
            pipes[name], theirs = context.Pipe()
            processes.append(context.Process(target=_serve, args=(name, folder, theirs)))
            with mock.patch.dict(os.environ, KEEP_MEMORY):
                processes[-1].start()
            theirs.close()
        for pipe in pipes.values():
            pipe.recv()
        yield pipes
    finally:
        for process in processes:
            process.kill()


def race(
    pipes: dict[str, Connection], size: Size, rounds: int = ROUNDS, repeats: int = 1, queued: int = 1
) -> dict[str, Timing]:
    """Two rounds of warming up, then the timed ones. A short call is repeated, as a server would make it."""
    timings = {name: Timing() for name in pipes}
    repeats = max(repeats, 10_000 // (size[0] * size[1]))
    for number in range(-2, rounds):
        for name, timing in timings.items():
            pipes[name].send(
                (
                    size,
                    1 if number < 0 or name == contenders.PEAK else repeats,
                    1 if name == contenders.PEAK else queued,
                )
            )
            seconds, timing.gigabytes, timing.added_gigabytes = pipes[name].recv()
            if number == -2:
                timing.first = seconds
            elif number >= 0:
                timing.seconds.append(seconds)
            time.sleep(0.15 if name == contenders.PEAK else 0.05)  # until its threads stop spinning
    return timings


def _peak(timings: dict[str, Timing]) -> float:
    """Takes the matrix product out of a race, as multiply-adds a second."""
    return 2048**3 / min(timings.pop(contenders.PEAK).seconds)


def _best_peer(timings: dict[str, Timing]) -> float:
    return min(timing.median for name, timing in timings.items() if not name.startswith(OURS))


def training(folder: Path) -> None:
    with started(list(contenders.TRAINING), folder) as pipes:
        timings = race(pipes, (32, 1024), rounds=5, repeats=3)
    peak, rows = _peak(timings), []
    for name, timing in timings.items():
        a_point = WIDE + 3 * NARROW + 6 * 128 * 128 if name.startswith(OURS) else 3 * (WIDE + NARROW)
        a_point -= 3 * (WIDE + 6 * 128 * 128) // 4 - 3 * 128 * 32 if "approximate" in name else 0
        share = 32 * (1024 * a_point + 3 * HEADS) / timing.median / peak
        speed = f"{_best_peer(timings) / timing.median:.2f}"
        rows.append(
            [
                name,
                timing,
                speed,
                timing.memory,
                f"{share:.0%}",
                f"{timing.first:.1f}",
            ]
        )
    header = [
        "32 x 1,024",
        "ms a step",
        "speed over the fastest peer",
        "peak GB (the steps' part)",
        "of matrix peak",
        "first step, s",
    ]
    report.publish(
        "speed.md", "training", f"{report.table(header, rows)}\n\nMatrix peak: {2 * peak / 1e9:.0f} GFLOP/s."
    )


def gpu(folder: Path) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    with started(list(contenders.GPU), folder) as pipes:
        for pipe in pipes.values():  # so that all compile at once
            pipe.send(((32, 1024), 1, 1))
        for pipe in pipes.values():
            pipe.recv()
        timings = race(pipes, (32, 1024), queued=50)
    _peak(timings)
    rows = [[name, timing, f"{_best_peer(timings) / timing.median:.2f}"] for name, timing in timings.items()]
    report.publish("speed.md", "gpu", report.table(["32 x 1,024", "ms a step", "speed over the fastest peer"], rows))


def sizes(folder: Path) -> None:
    names, rows = [OURS, "stock Keras, XLA", "PyTorch, eager", "PyTorch, compiled"], []
    for size in TRAINING_SIZES:
        with started(names, folder) as pipes:  # anew, for each size's own memory
            timings = race(pipes, size, rounds=3)
        _peak(timings)
        cells = [f"{timing}; {timing.gigabytes:.1f} GB" for timing in timings.values()]
        rows.append([f"{size[0]} x {size[1]:,}", *cells, f"{_best_peer(timings) / timings[OURS].median:.2f}"])
        print(*rows[-1], file=sys.stderr)
    report.publish("speed.md", "sizes", report.table(["ms a step", *names, "speed over the fastest peer"], rows))


def growth(folder: Path) -> None:
    rows = []
    for size in ((32, 1024), (32, 10240)):
        with started([OURS], folder) as pipes:
            timing = race(pipes, size, rounds=3)[OURS]
        rows.append([f"{size[0]} x {size[1]:,}", timing, timing.memory])
    report.publish("speed.md", "growth", report.table(["size", "ms a step", "peak GB (the steps' part)"], rows))


def write_models(folder: Path) -> None:
    writer = multiprocessing.get_context("spawn").Process(target=contenders.write_models, args=(folder,))
    writer.start()
    writer.join()


def inference(folder: Path) -> None:
    write_models(folder)
    with started(list(contenders.INFERENCE), folder) as pipes:
        races = [race(pipes, size, ROUNDS if size[1] == 1024 else 3) for size in INFERENCE_SIZES]
    peak, rows = max(map(_peak, races)), []
    for name, timing in races[0].items():
        share = 32 * (1024 * (WIDE + NARROW) + HEADS) / timing.median / peak
        rows.append([name, f"{timing.gigabytes:.2f}", f"{share:.0%}", *(timings[name] for timings in races)])
    header = [
        "ms a call",
        "peak GB",
        "of matrix peak",
        *(f"{clouds} x {points:,}" for clouds, points in INFERENCE_SIZES),
    ]
    pairs = {
        "`compiled`, over stock Keras's faster SavedModel": ("pointnet-tf SavedModel, `compiled`", "stock Keras"),
        "float32 ONNX, over ONNX Runtime on the stock model": ("pointnet-tf ONNX", "ONNX Runtime"),
        "int8 ONNX, over ONNX Runtime on the stock model": ("pointnet-tf ONNX, int8", "ONNX Runtime"),
    }
    for title, (ours, peers) in pairs.items():
        best = [min(timing.median for name, timing in timings.items() if name.startswith(peers)) for timings in races]
        speeds = [f"**{peer / timings[ours].median:.2f}**" for peer, timings in zip(best, races, strict=True)]
        rows.append([f"**{title}**", "", "", *speeds])
    report.publish("speed.md", "inference", report.table(header, rows))


def segmentation(folder: Path) -> None:
    rows = []
    for network, size in SEGMENTATION_SIZES.items():
        with started([name for name in contenders.SEGMENTATION if name.endswith(network)], folder) as pipes:
            timings = race(pipes, size, rounds=3)
        peak, ours = _peak(timings), timings[f"{OURS}, {network}"].median
        cells = [f"{timing}; {timing.gigabytes:.1f} GB" for timing in timings.values()]
        share = size[0] * size[1] * SEGMENTATION_STEP[network] / ours / peak
        rows.append(
            [f"`{network}`, {size[0]} x {size[1]:,}", *cells, f"{_best_peer(timings) / ours:.2f}", f"{share:.0%}"]
        )
        print(*rows[-1], file=sys.stderr)
    header = [
        "ms a step",
        OURS,
        "stock Keras, XLA",
        "PyTorch, compiled",
        "speed over the fastest peer",
        "ours, of matrix peak",
    ]
    report.publish("speed.md", "segmentation", report.table(header, rows))


def main() -> None:
    parts = {part.__name__: part for part in (training, sizes, growth, inference, segmentation)}
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", **{} if sys.argv[1:] == ["gpu"] else {"CUDA_VISIBLE_DEVICES": "-1"})
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            (parts | {"gpu": gpu})[name](Path(folder))


if __name__ == "__main__":
    main()
