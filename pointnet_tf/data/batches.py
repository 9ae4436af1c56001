"""Training batches. Each is a function of (seed, epoch, step) alone, so a resumed run meets the same ones."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pointnet_tf.data.augment import Augmentation
from pointnet_tf.data.non_objects import random_non_object
from pointnet_tf.data.store import CloudStore
from pointnet_tf.geometry.spec import UNLABELLED, ModelSpec

Batch = tuple[np.ndarray, np.ndarray]  # clouds [B, N, C] float32, and labels [B] or values [B, T]

_SHUFFLE, _AUGMENT, _CUT = range(1, 4)  # independent random streams; `held_out` has the first


@dataclass(frozen=True)
class Batches:
    """Shuffled, augmented batches of the shapes `indices` in `store`.

    All have one size. The last of an epoch is filled up from the epoch's first shapes, so no shape is left out, batch
    norm never sees a handful, and nothing is compiled twice. Any `non_objects` come on top, with no label.
    """

    store: CloudStore
    indices: np.ndarray
    size: int
    spec: ModelSpec
    seed: int
    non_objects: float = 0.0

    def __len__(self) -> int:
        return -(-len(self.indices) // self.size)

    def epoch(
        self, epoch: int, num_point: int, augmentation: Augmentation, first_step: int = 0, rows: slice = slice(None)
    ) -> Iterator[Batch]:
        """Makes each batch while the one before is in use. The first `num_point` of a cloud are spread over it.

        Only `rows` of each batch are read, which is how workers share one.
        """
        order = np.random.default_rng([self.seed, _SHUFFLE, epoch]).permutation(self.indices)
        order = np.resize(order, (len(self), self.size))[:, rows]
        augmentation = self.store.start_epoch([self.seed, _CUT, epoch], augmentation)
        stream = [rows.start] if rows.start else []  # or workers would augment alike

        def make(step: int) -> Batch:
            rng = np.random.default_rng([self.seed, _AUGMENT, epoch, step, *stream])
            clouds, labels = self.store.read(order[step]), self.store.labels[order[step]]
            if sources := list(clouds[: max(math.ceil(self.non_objects * self.size) - (rows.start or 0), 0)]):
                clouds = np.concatenate([clouds, [random_non_object(cloud, self.spec, rng) for cloud in sources]])
                labels = np.r_[labels, [UNLABELLED] * len(sources)]
            return augmentation(self.spec.spread(clouds, num_point, rng), self.spec.channels, rng), labels

        with ThreadPoolExecutor(1) as pool:
            coming = None
            for step in range(first_step, len(self)):
                batch = coming.result() if coming else make(step)
                coming = pool.submit(make, step + 1) if step + 1 < len(self) else None
                yield batch
