"""Whole scenes as a store of chunks, which are cut afresh for each epoch."""

import dataclasses
import hashlib
import threading
from pathlib import Path

import joblib
import numpy as np

from pointnet_tf import atomic
from pointnet_tf.data.augment import Augmentation
from pointnet_tf.data.model_input import model_blocks, stored_up_axis
from pointnet_tf.data.shards import Dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import blocks, cells
from pointnet_tf.geometry.spec import ModelSpec

EPOCH_POINTS = 1 << 20  # of a larger set, an epoch is a random draw of this many cells
_WINDOW = 4  # blocks across: wide enough for the features, and small enough for an epoch to have many
_THREADS = 4


class SceneStore(CloudStore):
    """Keeps windows of the `scenes` in the scratch file, and one epoch's chunks in memory.

    It starts with chunks that are not augmented, which is how a split is scored between epochs.
    """

    def __init__(self, dataset: Dataset, split: str, spec: ModelSpec, near: Path, scenes: np.ndarray) -> None:
        self.spec = spec
        self._windows: list[int] = []  # their places in the file
        spec, digest, total = dataclasses.replace(spec, up_axis=stored_up_axis(dataset, spec)), hashlib.sha256(), 0
        with atomic.filling_scratch_file(near) as self._file:
            for number, (scene,) in enumerate(model_blocks(dataset, split, spec)):
                if number not in scenes:
                    continue
                digest.update(np.ascontiguousarray(scene).data)
                scene = spec.preprocess(scene).astype(np.float32)
                for rows, _ in blocks.windows(scene, _WINDOW):
                    window = scene[rows]
                    window = window[cells.one_of_each(blocks.cell_numbers(window[:, :3], blocks.CELL / 3))]
                    if (window[:, -1] >= 0).any():
                        total += blocks.cell_numbers(window[window[:, -1] >= 0, :3]).max() + 1
                        self._windows.append(self._file.tell())
                        np.save(self._file, window)
        if not total:
            raise PointNetError(f"{dataset.path}: the {split} split has no labelled point")
        self.digest, self._lock = digest.hexdigest(), threading.Lock()
        self.labels = np.zeros(max(-(-min(total, EPOCH_POINTS) // spec.num_point), 2), np.int64)
        self._chunks: np.ndarray | None = None

    def start_epoch(self, seed: list[int], augmentation: Augmentation) -> Augmentation:
        """Augments whole windows, before their points are described, so that nothing is left for the batches."""
        rng, self._chunks = np.random.default_rng(seed), None
        pieces: list[np.ndarray] = []
        order = rng.permutation(self._windows)
        with joblib.Parallel(min(joblib.cpu_count(), _THREADS), prefer="threads") as pool:
            for some in np.split(order, range(_THREADS, len(order), _THREADS)):
                if sum(map(len, pieces)) < len(self) or len(self) * self.spec.num_point < EPOCH_POINTS:
                    pieces += pool(joblib.delayed(self._cut)(self._load(at), augmentation, [*seed, at]) for at in some)
        chunks = np.concatenate(pieces)
        self._chunks = chunks[np.resize(rng.permutation(len(chunks)), len(self))]
        return Augmentation()

    def read(self, indices: np.ndarray) -> np.ndarray:
        with self._lock:
            if self._chunks is None:
                self.start_epoch([0], Augmentation())
        assert self._chunks is not None
        return self._chunks[indices]

    def _load(self, place: int) -> np.ndarray:
        self._file.seek(place)
        return np.load(self._file)

    def _cut(self, window: np.ndarray, augmentation: Augmentation, seed: list[int]) -> np.ndarray:
        rng = np.random.default_rng(seed)
        window[:, :3] -= window[:, :3].mean(axis=0)
        (window,) = augmentation(window[None], self.spec.channels, rng)
        window = window[rng.permutation(len(window))]  # so that a cell gets the label of any of its points
        points, numbers = self.spec.voxel_downsample(window[:, :-1])
        labels = window[cells.one_of_each(numbers), -1:]
        rows = blocks.chunks(points, self.spec.num_point, rng.uniform(0, blocks.BLOCK), rng)
        return np.hstack([points, labels])[rows[(labels[rows, 0] >= 0).any(axis=1)]]
