"""Whether a model gives the same class when each shape is moved twice, at random.

python -m utils.check_models MODEL_PATH DATA_DIR
"""

import sys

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


def main(path: str, data_dir: str) -> None:
    print(consistency(path, np.concatenate(list(open_dataset(data_dir, ["test"]).blocks("test", 1024, ["xyz"])))))


if __name__ == "__main__":
    main(*sys.argv[1:])
