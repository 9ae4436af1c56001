"""Scoring a model on a split: the one evaluator, behind `evaluate` and each epoch of `train`."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from pointnet_tf import backend, geometry, inference
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.shards import Dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array
from pointnet_tf.geometry.sampling import spread_first
from pointnet_tf.geometry.spec import ModelSpec, numbered_classes
from pointnet_tf.scores import Scores
from pointnet_tf.tiled import TiledNetwork
from pointnet_tf.transform_nets import orthogonality_penalty
from pointnet_tf.weights import StoredModel


@dataclass(frozen=True)
class Protocol:
    """How shapes are put to a model.

    Attributes:
        num_votes: Logits are summed over this many evenly spaced turns about the up axis, and losses averaged.
        rotation: Each shape is first turned at random: `none`, `up` or `so3`.
        corruption: A name in `CORRUPTIONS` and a level, done to each shape before that.
        seed: With a shape's index, decides its randomness, whatever the batch.
        num_point: Keeps only so many of the store's points, spread as in the early epochs of training.
    """

    batch_size: int = 32
    num_votes: int = 1
    rotation: str = "none"
    corruption: tuple[str, float] | None = None
    seed: int = 0
    num_point: int | None = None

    def change(self, cloud: np.ndarray, index: int, spec: ModelSpec) -> np.ndarray:
        """Damages and turns a stored cloud, and normalises it again, as the model would a user's."""
        if self.rotation == "none" and not self.corruption:
            return cloud
        rng = np.random.default_rng([self.seed, index])
        if self.corruption:
            cloud = CORRUPTIONS[self.corruption[0]].apply(cloud, self.corruption[1], rng)
        if self.rotation != "none":
            cloud = geometry.rotate(cloud, random_rotations(self.rotation, 1, rng)[0], spec.channels)
        return geometry.normalize(cloud, spec.normalize)


class Evaluator:
    """Compiles the folded network once, for any weights of one spec."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec, spec = (
            spec,
            dataclasses.replace(spec, normalize="none", up_axis="y", typical_ranges={}),
        )  # the store did these
        weights = {"input_transform": spec.input_reg_weight, "feature_transform": spec.reg_weight}

        def run(folded: inference.Folded, clouds: Array, count: int | None) -> tuple[Array, Array]:
            outputs = TiledNetwork(spec, folded)(clouds, count)
            penalty = ops.zeros_like(outputs["logits"][:, 0])
            for name in sorted(weights.keys() & outputs.keys()):
                by_pose = ops.reshape(orthogonality_penalty(outputs[name]), (-1, clouds.shape[0]))
                penalty += weights[name] * ops.mean(by_pose, axis=0)
            return outputs["logits"], penalty

        self._run = backend.jit(run)

    def score(
        self,
        model: StoredModel,
        store: CloudStore,
        indices: np.ndarray,
        labels: np.ndarray,
        protocol: Protocol,
        on_batch: Callable[[int], object] = lambda count: None,
    ) -> Scores:
        """Scores each of the shapes `indices` once, against `labels` in the model's numbering.

        `on_batch` is told of each batch's size.
        """
        folded = keras.tree.map_structure(ops.convert_to_tensor, inference.fold(model.weights))
        turns = geometry.rotation_about_y(2 * np.pi * np.arange(protocol.num_votes) / protocol.num_votes)
        size = min(protocol.batch_size, len(indices))
        predictions, loss = np.empty(len(indices), np.int64), 0.0
        for start in range(0, len(indices), size):
            truth = labels[start : start + size]
            batch = np.resize(indices[start : start + size], size)  # one size, so one compilation
            clouds = np.stack(
                [protocol.change(*pair, self.spec) for pair in zip(store.read(batch), batch, strict=True)]
            )
            if protocol.num_point and protocol.num_point < clouds.shape[1]:
                clouds = spread_first(clouds, protocol.num_point)
            turned = (geometry.rotate(clouds, turn, self.spec.channels) for turn in turns)
            votes = [self._run(folded, vote, protocol.num_point) for vote in turned]
            logits, penalties = (np.array(part, np.float64)[:, : len(truth)] for part in zip(*votes, strict=True))
            predictions[start : start + size] = logits.sum(axis=0).argmax(axis=-1)
            losses = np.logaddexp.reduce(logits, axis=-1) - logits[:, np.arange(len(truth)), truth] + penalties
            loss += losses.mean(axis=0).sum()
            on_batch(len(truth))
        return Scores(labels, predictions, float(loss / len(indices)), len(self.spec.class_names))


def match_classes(model: StoredModel, dataset: Dataset, labels: np.ndarray) -> tuple[np.ndarray, Sequence[str]]:
    """The labels in the model's numbering, and the names to report under.

    Classes are matched by name. They are matched by number only when the shards or the model have no names.
    """
    ours, theirs = model.spec.class_names, dataset.class_names
    numbered = numbered_classes(len(ours))
    if theirs and not model.original and (ours != numbered or all(name.isdigit() for name in theirs)):
        numbers = np.array([ours.index(name) if name in ours else -1 for name in theirs])
        if unknown := [theirs[label] for label in np.unique(labels) if numbers[label] < 0]:
            raise PointNetError(f"{dataset.path} has classes that the model does not: {', '.join(unknown)}")
        return numbers[labels], ours
    if labels.max() >= len(ours):
        raise PointNetError(f"{dataset.path} has the label {labels.max()}, but the model has {len(ours)} classes")
    if theirs:
        return labels, (*theirs[: len(ours)], *numbered[len(theirs) :])
    if not model.original and ours != numbered:
        print(f"note: {dataset.path} has no shape_names.txt; its labels are taken as the model's", file=sys.stderr)
    return labels, ours
