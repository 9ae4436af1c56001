"""How shapes are changed before a model scores them."""

from dataclasses import dataclass

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.scanning import look_scanned
from pointnet_tf.geometry.spec import MAX_NUM_POINT, UNLABELLED, ModelSpec, check_choice, check_count

ROTATIONS = ("none", "up", "so3")
MAX_VOTES = 360


@dataclass(frozen=True)
class Protocol:
    """How shapes are presented to a model.

    Attributes:
        num_votes: Logits and losses are averaged over this many evenly spaced rotations about the up axis.
        rotation: Each shape is first rotated at random: `none`, `up` or `so3`.
        corruption: A name in `CORRUPTIONS` and a level, done to each shape before that.
        scanned: This share of the shapes is made to look scanned, as in training.
        seed: With a shape's index, decides its randomness, whatever the batch.
        num_point: Keeps only so many of the store's points, spread as in the early epochs of training.
    """

    batch_size: int = 32
    num_votes: int = 1
    rotation: str = "none"
    corruption: tuple[str, float] | None = None
    seed: int = 0
    num_point: int | None = None
    scanned: float = 0.0

    def __post_init__(self) -> None:
        check_choice("rotation", self.rotation, ROTATIONS)
        check_count("num_votes", self.num_votes, MAX_VOTES)
        check_count("batch_size", self.batch_size, 2**31 - 1)
        check_count("num_point", 1 if self.num_point is None else self.num_point, MAX_NUM_POINT)

    def change(self, cloud: np.ndarray, index: int, spec: ModelSpec) -> np.ndarray:
        """Damages and rotates a stored cloud, and normalises it again, as the model would a user's."""
        if self.rotation == "none" and not self.corruption and not self.scanned:
            return cloud
        rng = np.random.default_rng([self.seed, index])
        if self.scanned and rng.random() < self.scanned:
            cloud = look_scanned(cloud, spec.channels, rng)
        if self.corruption:
            whole, cloud = cloud, CORRUPTIONS[self.corruption[0]].apply(cloud, self.corruption[1], rng)
            if spec.labels_points and self.corruption[0] == "outliers":
                cloud[(cloud != whole).any(axis=1), -1] = UNLABELLED
        if self.rotation != "none":
            cloud = geometry.rotate(cloud, random_rotations(self.rotation, 1, rng)[0], spec.channels)
        return geometry.normalize(cloud, spec.normalize)
