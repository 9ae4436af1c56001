"""Times `predict` from LAZ to LAZ beside a random forest, and writes that table of docs/speed.md.

    python -m utils.benchmark_labelling TILES RUN_FOLDER

TILES has the train/ and test/ folders of LAZ files that the run was trained on. A large tile is copies of a test tile.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import laspy
import numpy as np

from utils import forest, report

SIZES = (0, 2_000_000, 20_000_000)  # 0 is the tile as it is
_FOREST_LIMIT = 2_000_000


def write_copies(source: Path, count: int, path: Path) -> int:
    """Side by side in a square, up to about `count` points. Returns how many there are."""
    las = laspy.read(source)
    copies, steps = max(round(count / len(las)), 1), (np.ptp(las.X) + 1, np.ptp(las.Y) + 1)
    with laspy.open(path, "w", header=las.header) as writer:
        for number in range(copies):
            points, (across, along) = las.points.copy(), divmod(number, math.isqrt(copies))
            points.X, points.Y = points.X + across * steps[0], points.Y + along * steps[1]
            writer.write_points(points)
    return copies * len(las)


def measure(*words: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a Python process."""
    start, process = (
        time.perf_counter(),
        subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{words} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1e6


def main(tiles: Path, run: Path) -> None:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        trees, tile, output = (Path(folder, name) for name in ("forest", "tile.laz", "labelled.laz"))
        measure(
            "-c",
            f"from utils.forest import *; train(sorted(Path({str(tiles)!r}).glob('train/*')), Path({str(trees)!r}))",
        )
        for size in SIZES:
            count = write_copies(min(tiles.glob("test/*")), size, tile)
            ours = ["-m", "pointnet_tf", "predict", tile, "--model_path", run, "--output", output, "--overwrite"]
            both = [ours, *[["-m", forest.__name__, trees, tile, output]] * (size <= _FOREST_LIMIT)]
            medians = np.median([[measure(*words) for words in both] for _ in range(3)], axis=0)
            cells = [f"{seconds:.1f} s; {gigabytes:.1f} GB" for seconds, gigabytes in medians]
            compared = [f"{medians[1, 0] / medians[0, 0]:.1f}"] if len(both) > 1 else ["not run", ""]
            rows.append([f"{count:,}", *cells, *compared])
    report.publish("speed.md", "labelling", report.table(["points", "pointnet-tf", "forest", "speed over it"], rows))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
