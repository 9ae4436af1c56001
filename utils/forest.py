"""The usual way to label a survey without a network: a random forest on eigenvalue and height features.

python -m utils.forest MODEL INPUT.laz OUTPUT.laz
"""

import pickle
import sys
from collections.abc import Sequence
from pathlib import Path

import laspy
import numpy as np
from scipy.spatial import KDTree

CELLS = (0.2, 0.5, 1.2, 3.0)  # metres: the cloud is thinned to each, and gives a point its 16 nearest
_AT_ONCE = 1 << 16


def features(las: laspy.LasData) -> np.ndarray:
    xyz, columns = las.xyz - las.header.mins, [np.array(las.intensity, np.float32)[:, None]]
    for cell in CELLS:
        thinned = xyz[np.unique((xyz // cell).astype(np.int64) @ [1 << 40, 1 << 20, 1], return_index=True)[1]]
        tree, found = KDTree(thinned, balanced_tree=False), []
        for points in np.split(xyz, range(_AT_ONCE, len(xyz), _AT_ONCE)):
            around = (thinned[tree.query(points, 16, workers=-1)[1]] - points[:, None]).astype(np.float32)
            centred, heights = around - around.mean(axis=1, keepdims=True), around[..., 2]
            values, vectors = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)
            shape = [values / (values[:, 2:] + 1e-9), values[:, 2], np.abs(vectors[:, 2, 0])]
            found.append(np.column_stack([*shape, heights.min(axis=1), heights.max(axis=1), heights.std(axis=1)]))
        columns.append(np.concatenate(found))
    return np.hstack(columns)


def train(tiles: Sequence[Path], model: Path) -> None:
    from sklearn.ensemble import RandomForestClassifier

    scans = [laspy.read(tile) for tile in tiles]
    values, labels = np.vstack(list(map(features, scans))), np.hstack([las.classification for las in scans])
    rows = np.random.default_rng(0).permutation(len(labels))[:200_000]
    forest = RandomForestClassifier(60, min_samples_leaf=3, n_jobs=-1, random_state=0).fit(values[rows], labels[rows])
    model.write_bytes(pickle.dumps(forest))


def label(model: Path, source: Path, output: Path) -> None:
    las = laspy.read(source)
    las.classification = pickle.loads(model.read_bytes()).predict(features(las))
    las.write(output)


if __name__ == "__main__":
    label(*map(Path, sys.argv[1:]))
