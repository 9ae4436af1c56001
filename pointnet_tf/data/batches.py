"""Training batches. Each is a function of (seed, epoch, step) alone, so a resumed run meets the same ones."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from pointnet_tf.data.augment import Augmentation
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError

Batch = tuple[np.ndarray, np.ndarray]  # clouds [B, N, C] float32, labels [B] int32

_SPLIT, _SHUFFLE, _AUGMENT = range(3)  # independent random streams
_CANDIDATES = 4  # for each point that is kept


def hold_out(labels: np.ndarray, fraction: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices for training and for validation, with that share of each class held out, but never all of one."""
    rng = np.random.default_rng([seed, _SPLIT])
    held = np.zeros(len(labels), bool)
    for label in np.unique(labels) if fraction else ():
        members = rng.permutation(np.flatnonzero(labels == label))
        held[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
    if fraction and not held.any():
        raise PointNetError("--val_fraction leaves the validation split empty: every class has only one training shape")
    return np.flatnonzero(~held), np.flatnonzero(held)


def spread_first(clouds: np.ndarray, count: int) -> np.ndarray:
    """Brings `count` of the first few points of each of [B, N, C] normalised clouds to the front, by farthest point.

    A few such points show a shape, and the extremes that a max finds, as well as many more random ones do. All the
    clouds advance together, as this runs at every step.
    """
    clouds, each = clouds.copy(), np.arange(len(clouds))
    xyz = clouds[:, : _CANDIDATES * count, :3] - clouds[:, :1, :3]
    squares = np.einsum("bnc,bnc->bn", xyz, xyz)[..., None]
    left = np.concatenate([-2 * xyz, squares, np.ones_like(squares)], axis=-1)
    right = np.concatenate([xyz, np.ones_like(squares), squares], axis=-1).transpose(0, 2, 1).copy()
    nearest = np.full(xyz.shape[:2], np.inf, clouds.dtype)
    for _ in range(count):
        chosen = nearest.argmax(axis=1)
        np.minimum(nearest, (left[each, chosen, None] @ right)[:, 0], out=nearest)
        nearest[each, chosen] = -np.inf
    clouds[:, : xyz.shape[1]] = clouds[each[:, None], np.argsort(nearest > -np.inf, axis=1, kind="stable")]
    return clouds


@dataclass(frozen=True)
class Batches:
    """Shuffled, augmented batches of the shapes `indices` in `store`.

    All have one size. The last of an epoch is filled up from the epoch's first shapes, so no shape is left out, batch
    norm never sees a handful, and nothing is compiled twice.
    """

    store: CloudStore
    indices: np.ndarray
    size: int
    channels: tuple[str, ...]
    augmentation: Augmentation
    seed: int

    def __len__(self) -> int:
        return -(-len(self.indices) // self.size)

    def epoch(self, epoch: int, num_point: int, first_step: int = 0, rows: slice = slice(None)) -> Iterator[Batch]:
        """Makes each batch while the one before is in use. The first `num_point` of a cloud are spread over it.

        Only `rows` of each batch are read, which is how workers share one.
        """
        order = np.random.default_rng([self.seed, _SHUFFLE, epoch]).permutation(self.indices)
        order = np.resize(order, (len(self), self.size))[:, rows]
        stream = [rows.start] if rows.start else []  # or workers would augment alike

        def make(step: int) -> Batch:
            rng = np.random.default_rng([self.seed, _AUGMENT, epoch, step, *stream])
            clouds = self.store.read(order[step])
            if num_point < clouds.shape[1]:
                clouds = spread_first(np.stack([cloud[rng.permutation(len(cloud))] for cloud in clouds]), num_point)
            return self.augmentation(clouds, self.channels, rng), self.store.labels[order[step]].astype(np.int32)

        with ThreadPoolExecutor(1) as pool:
            coming = None
            for step in range(first_step, len(self)):
                batch = coming.result() if coming else make(step)
                coming = pool.submit(make, step + 1) if step + 1 < len(self) else None
                yield batch
