"""A split that is ready for the network, with any shape at hand and next to none of it in memory."""

import dataclasses
import hashlib
import threading
from pathlib import Path

import numpy as np

from pointnet_tf import atomic
from pointnet_tf.data.augment import Augmentation
from pointnet_tf.data.model_input import model_blocks, stored_up_axis
from pointnet_tf.data.shards import Dataset
from pointnet_tf.geometry.spec import ModelSpec


class CloudStore:
    """The clouds of a split, checked, normalised and rotated to y up once, in a nameless scratch file.

    Compressed shards can only be read quickly in order. The scratch file can be read in any, so shuffling is across
    the whole set however large it is, and the system's file cache keeps it in memory when there is room. Where points
    are labelled, a cloud's last column holds their classes, so that whatever moves a point moves its label.

    Args:
        near: The scratch file goes on this path's disk.

    Attributes:
        labels: [S] as stored, or the [S, T] values to regress.
        digest: Identifies the points and labels, wherever the shards are and however they are divided.
    """

    def __init__(self, dataset: Dataset, split: str, spec: ModelSpec, near: Path, by_number: bool = False) -> None:
        self.labels = dataset.targets(split)
        self.shape = (spec.num_point, spec.input_width + spec.labels_points)
        spec = dataclasses.replace(spec, up_axis=stored_up_axis(dataset, spec))
        self._lock = threading.Lock()
        digest = hashlib.sha256(self.labels.tobytes())
        with atomic.filling_scratch_file(near) as self._file:
            for block in model_blocks(dataset, split, spec, by_number):
                digest.update(np.ascontiguousarray(block).data)
                self._file.write(np.ascontiguousarray(spec.preprocess(block), np.float32).data)
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self.labels)

    def start_epoch(self, seed: list[int], augmentation: Augmentation) -> Augmentation:
        """Returns the augmentation that is left for each batch."""
        return augmentation

    def read(self, indices: np.ndarray) -> np.ndarray:
        """[S] -> [S, N, C] float32."""
        clouds = np.empty((len(indices), *self.shape), np.float32)
        with self._lock:
            for cloud, index in zip(clouds, indices, strict=True):
                self._file.seek(int(index) * cloud.nbytes)
                self._file.readinto(cloud.data)  # type: ignore[attr-defined]
        return clouds

    def close(self) -> None:
        self._file.close()
