"""How often each export gives `predict`'s class on raw clouds. It writes that table of docs/serving.md.

python -m utils.check_raw MODELNET40_SHARDS MODEL_PATH...
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pointnet_tf import export, load
from pointnet_tf.data.shards import open_dataset
from utils import report

RNG = np.random.default_rng(0)


def _replaced(cloud: np.ndarray, count: int, values: np.ndarray | float) -> np.ndarray:
    cloud = cloud.copy()
    cloud[RNG.permutation(len(cloud))[:count]] = values
    return cloud


CASES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "clean": lambda cloud: cloud,
    "ten NaN rows": lambda cloud: _replaced(cloud, 10, np.nan),
    "half the rows repeat one point": lambda cloud: _replaced(cloud, 512, cloud[0]),
    "a stray at three radii": lambda cloud: _replaced(cloud, 1, RNG.choice([-1.73, 1.73], 3)),
    "1% of strays in the shape's box": lambda cloud: _replaced(cloud, 10, RNG.uniform(-1, 1, (10, 3))),
    "100,000 points": lambda cloud: RNG.choice(cloud, 100_000) + RNG.normal(0, 0.01, (100_000, 3)),
}


def main(data_dir: str, *model_paths: str) -> None:
    clouds = np.concatenate(list(open_dataset(data_dir, ["test"]).blocks("test", 1024, ["xyz"])))[::25]
    columns: list[list[str]] = []
    for model in map(load, model_paths):
        with tempfile.TemporaryDirectory() as folder:
            for name in ("served", "model.onnx", "model.tflite"):
                export(model, Path(folder, name))
            from pointnet_tf.serving import saved_model

            exports = [saved_model.load(Path(folder, "served"))]
            exports += [load(Path(folder, name)).stored.network for name in ("model.onnx", "model.tflite")]
        columns.append([])
        for change in CASES.values():
            same = np.zeros(len(exports), int)
            for raw in (change(cloud).astype(np.float32) for cloud in clouds):
                wanted = model.predict(raw).logits.argmax()
                same += [np.argmax(serve(raw[None])["logits"]) == wanted for serve in exports]
            columns[-1].append("; ".join(map(str, same)))
    header = [f"of {len(clouds)} shapes: SavedModel; ONNX; LiteRT", *(f"`{Path(path).name}`" for path in model_paths)]
    report.publish("serving.md", "raw", report.table(header, zip(CASES, *columns, strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
