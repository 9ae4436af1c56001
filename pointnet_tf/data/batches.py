"""Training batches. Each is a function of (seed, epoch, step) alone, so a resumed run meets the same ones."""

import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pointnet_tf.data.augment import Augmentation
from pointnet_tf.data.non_objects import in_place_of
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.sampling import spread_first
from pointnet_tf.geometry.spec import UNLABELLED

Batch = tuple[np.ndarray, np.ndarray]  # clouds [B, N, C] float32, labels [B] int32

_SPLIT, _SHUFFLE, _AUGMENT, _CUT = range(4)  # independent random streams


def hold_out(
    labels: np.ndarray, fraction: float, seed: int, groups: np.ndarray | None = None, fewest: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices for training and for validation, with that share of each class held out, but never all of one.

    Shapes with the same number in `groups`, such as copies of one shape, stay on one side.
    """
    rng = np.random.default_rng([seed, _SPLIT])
    _, firsts, copies = np.unique(np.arange(len(labels)) if groups is None else groups, True, True)
    held = np.zeros(len(firsts), bool)
    for label in np.unique(labels[firsts]) if fraction else ():
        members = rng.permutation(np.flatnonzero(labels[firsts] == label))
        held[members[: min(max(round(fraction * len(members)), fewest), len(members) - 1)]] = True
    held = held[copies]
    if fraction and fewest and not held.any():
        raise PointNetError("--val_fraction leaves the validation split empty: every class has only one training shape")
    return np.flatnonzero(~held), np.flatnonzero(held)


@dataclass(frozen=True)
class Batches:
    """Shuffled, augmented batches of the shapes `indices` in `store`.

    All have one size. The last of an epoch is filled up from the epoch's first shapes, so no shape is left out, batch
    norm never sees a handful, and nothing is compiled twice. Any `non_objects` come on top, with no label.
    """

    store: CloudStore
    indices: np.ndarray
    size: int
    channels: tuple[str, ...]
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
            if sources := list(clouds[: math.ceil(self.non_objects * len(clouds))]):
                clouds = np.concatenate([clouds, [in_place_of(cloud, self.channels, rng) for cloud in sources]])
                labels = np.r_[labels, [UNLABELLED] * len(sources)]
            if num_point < clouds.shape[1]:
                clouds = spread_first(np.stack([cloud[rng.permutation(len(cloud))] for cloud in clouds]), num_point)
            return augmentation(clouds, self.channels, rng), labels.astype(np.int32)

        with ThreadPoolExecutor(1) as pool:
            coming = None
            for step in range(first_step, len(self)):
                batch = coming.result() if coming else make(step)
                coming = pool.submit(make, step + 1) if step + 1 < len(self) else None
                yield batch
