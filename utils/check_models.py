"""Two measurements of docs/ that no command makes.

Usage:
    python -m utils.check_models consistency MODEL_PATH DATA_DIR    the same class when each shape is moved twice
    python -m utils.check_models export EXPORT_FILE DATA_DIR        the accuracy of a .onnx or .tflite file
"""

import sys
from pathlib import Path

import numpy as np

from pointnet_tf import load
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.data.shards import open_dataset


def consistency(model_path: str, clouds: np.ndarray) -> str:
    classifier, rng, answers = load(model_path), np.random.default_rng(0), []
    for _ in range(2):
        moved = np.stack([rng.permutation(cloud) for cloud in clouds]) @ random_rotations("so3", len(clouds), rng)
        moved = (moved + rng.normal(0, 10, (len(clouds), 1, 3))) * 10 ** rng.uniform(-3, 3, (len(clouds), 1, 1))
        answers.append(np.array([result.label for result in classifier.predict(moved.astype(np.float32))]))
    return f"the same class for {(answers[0] == answers[1]).sum()} of {len(clouds)} shapes"


def export(path: Path, clouds: np.ndarray, labels: np.ndarray) -> str:
    from pointnet_tf.serving import litert, onnx_model

    run = (onnx_model if path.suffix == ".onnx" else litert).runner(path)
    predictions = np.array([run(cloud[None].astype(np.float32)).argmax() for cloud in clouds])
    return f"{(predictions == labels).sum()} of {len(labels)} right ({np.mean(predictions == labels):.2%})"


def main(check: str, path: str, data_dir: str) -> None:
    dataset = open_dataset(data_dir, ["test"])
    clouds = np.concatenate(list(dataset.blocks("test", 1024, ["xyz"])))
    print(consistency(path, clouds) if check == "consistency" else export(Path(path), clouds, dataset.labels("test")))


if __name__ == "__main__":
    main(*sys.argv[1:])
