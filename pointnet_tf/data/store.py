"""A split that is ready for the network, with any shape at hand and next to none of it in memory."""

import dataclasses
import hashlib
import tempfile
import threading
from pathlib import Path

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.shards import Dataset
from pointnet_tf.spec import ModelSpec


class CloudStore:
    """The clouds of a split, checked, normalised and turned to y up once, in a nameless scratch file.

    Compressed shards can only be read quickly in order. The scratch file can be read in any, so shuffling is across
    the whole set however large it is, and the system's file cache keeps it in memory when there is room.

    Args:
        near: The scratch file goes on this path's disk. The system's temporary folder is often memory.

    Attributes:
        labels: [S], as stored.
        digest: Identifies the points and labels, wherever the shards are and however they are divided.
    """

    def __init__(self, dataset: Dataset, split: str, spec: ModelSpec, near: Path) -> None:
        self.labels = dataset.labels(split)
        self.shape = (spec.num_point, geometry.width(spec.channels))
        spec = dataclasses.replace(spec, up_axis=dataset.up_axis or spec.shard_up_axis)
        columns = spec.columns if sorted(spec.columns) == sorted(spec.channels) else spec.channels
        folder = next(parent for parent in (near.absolute(), *near.absolute().parents) if parent.is_dir())
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (closed by `close`)
        self._lock = threading.Lock()
        digest = hashlib.sha256(self.labels.tobytes())
        try:
            for block in dataset.blocks(split, spec.num_point, columns):
                digest.update(np.ascontiguousarray(block).data)
                self._file.write(np.ascontiguousarray(spec.preprocess(block), np.float32).data)
            self._file.flush()
        except OSError as error:
            error.filename = f"a scratch copy of the {split} clouds in {folder}"
            raise
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self.labels)

    def read(self, indices: np.ndarray) -> np.ndarray:
        """[S] -> [S, N, C] float32."""
        clouds = np.empty((len(indices), *self.shape), np.float32)
        with self._lock:
            for cloud, index in zip(clouds, indices, strict=True):
                self._file.seek(int(index) * cloud.nbytes)
                self._file.readinto(cloud.data)
        return clouds

    def close(self) -> None:
        self._file.close()
