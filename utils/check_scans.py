"""How a model of ModelNet40 does on shapes that are rotated, one-sided or sparse, and on clouds that are no object.

    python -m utils.check_scans MODEL_PATH DATA_DIR [TILES]

It goes through `predict`, on the test split. Of its generators, only the cut in half has a like in training.
TILES is a folder of classified LAS or LAZ files, whose ground gives real terrain.
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import laspy
import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from pointnet_tf import load
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.prediction.loading import BUNDLED
from pointnet_tf.tasks.scores import Scores
from utils import report

_EACH = 200  # non-objects of each kind


def visible(cloud: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From three radii away in any direction, by Katz, Tal and Basri's hidden point removal."""
    rays = cloud - Rotation.random(rng=rng).apply([3, 0, 0])
    lengths = np.linalg.norm(rays, axis=1, keepdims=True)
    hull = ConvexHull(np.vstack([rays * (200 * lengths.max() / lengths - 1), [0, 0, 0]]))
    return cloud[hull.vertices[hull.vertices < len(cloud)]]


def _helix(rng: np.random.Generator) -> np.ndarray:
    along = np.linspace(0, 1, 1024)
    angles = along * rng.uniform(1, 20)
    return np.column_stack([np.cos(angles), np.sin(angles), along * rng.uniform(0, 6)])


VIEWS: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "whole": lambda cloud, rng: cloud,
    "visible from one side": visible,
    "the nearer half": lambda cloud, rng: cloud[np.argsort(cloud @ rng.standard_normal(3))[: len(cloud) // 2]],
    "64 points": lambda cloud, rng: rng.permutation(cloud)[:64],
}
NON_OBJECTS: dict[str, Callable[[np.random.Generator], np.ndarray]] = {
    "noise": lambda rng: rng.choice([rng.normal, rng.uniform, rng.laplace])(size=(1024, 3)),  # type: ignore[arg-type]
    "straight lines": lambda rng: (
        np.linspace([0, 0, 0], [1, 0, 0], 1024) + rng.normal(0, 0.005 * rng.random(), (1024, 3))
    ),
    "arcs and helices": _helix,
}


def terrain(tiles: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Squares of ground, from 10 to 40 units wide."""
    files = sorted(tiles.rglob("*.la[sz]"))
    for tile in map(laspy.read, files):
        ground = tile.xyz[tile.classification == 2]
        for centre in rng.choice(ground, _EACH // len(files)):
            yield ground[np.abs(ground - centre)[:, :2].max(axis=1) < rng.uniform(5, 20)] - centre


def main(model_path: str, data_dir: str, tiles: str | None = None) -> None:
    model, dataset, rng = load(model_path), open_dataset(data_dir, ["test"]), np.random.default_rng(0)
    shapes = np.concatenate(list(dataset.blocks("test", 1024, ["xyz"])))
    sets = {name: [view(shape, rng) for shape in shapes] for name, view in VIEWS.items()}
    sets |= {name: [make(rng) for _ in range(_EACH)] for name, make in NON_OBJECTS.items()}
    sets |= {"real terrain": list(terrain(Path(tiles), rng))} if tiles else {}
    rows = []
    for name, clouds in sets.items():
        answers = model.predict([Rotation.random(rng=rng).apply(cloud) for cloud in clouds])
        rows.append([name, "", "", f"{100 * np.mean([answer.known is not False for answer in answers]):.1f}"])
        if name in VIEWS:
            logits = np.array([answer.logits for answer in answers])
            scores = Scores(dataset.labels("test"), logits, 0, model.spec.temperature)
            rows[-1][1:3] = f"{100 * scores.accuracy:.1f}", f"{scores.calibration_error:.3f}"
    table = report.table(["in a random orientation", "accuracy, %", "calibration error", "`known`, %"], rows)
    if model_path == BUNDLED:
        report.publish("scans.md", "scans", table)
    else:
        print(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
