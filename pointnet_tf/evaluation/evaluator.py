"""Scoring a model on a split: the one evaluator, behind `evaluate` and each epoch of `train`."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from pointnet_tf import geometry
from pointnet_tf.data.store import CloudStore
from pointnet_tf.evaluation.protocol import Protocol
from pointnet_tf.geometry import Array
from pointnet_tf.geometry.sampling import spread_first
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.nn import backend
from pointnet_tf.nn.wrapper import split_input
from pointnet_tf.tasks import task_of


class Evaluator:
    """Compiles a float32 Keras model once, for any values of its weights."""

    def __init__(self, model: keras.Model, spec: ModelSpec) -> None:
        self.spec, self.task = spec, task_of(spec)
        describe, self.network = split_input(model, spec)

        def run(weights: list[list[Array]], clouds: Array, targets: Array, count: int | None) -> tuple[Array, Array]:
            features = describe(clouds, count, False)
            logits, _, penalties = self.network.stateless_call(*weights, features, training=False, return_losses=True)
            return logits, ops.mean(self.task.loss(logits, targets, ops)) + sum(penalties)

        self._run = backend.jit(run)

    def score(
        self,
        store: CloudStore,
        indices: np.ndarray,
        targets: np.ndarray,
        protocol: Protocol,
        on_batch: Callable[[int], object] = lambda count: None,
    ) -> Any:
        """Scores each of the shapes `indices` once, against `targets`. `on_batch` is told of each batch's size."""
        groups = (self.network.trainable_variables, self.network.non_trainable_variables)
        weights = [[ops.copy(variable) for variable in group] for group in groups]  # on the current device
        rotations = geometry.rotation_about_y(2 * np.pi * np.arange(protocol.num_votes) / protocol.num_votes)
        size = min(protocol.batch_size, len(indices))

        def vote(rows: np.ndarray) -> tuple[np.ndarray, float]:
            """The answers from the mean logits of a batch, and its mean loss."""
            shapes = zip(store.read(indices[rows]), indices[rows], strict=True)
            clouds = np.stack([protocol.change(cloud, index, self.spec) for cloud, index in shapes])
            if protocol.num_point and protocol.num_point < clouds.shape[1] and not self.spec.has_anchors:
                clouds = spread_first(clouds, protocol.num_point)
            clouds, wanted = self.task.split(clouds, targets[rows])
            rotated = (geometry.rotate(clouds, rotation, self.spec.channels) for rotation in rotations)
            votes = [self._run(weights, one, wanted, protocol.num_point) for one in rotated]
            logits, losses = (np.array(part, np.float64) for part in zip(*votes, strict=True))
            return self.task.answers(logits.mean(axis=0), wanted), losses.mean()

        # One batch size means one compilation, so the last shape is repeated to fill the last batch.
        batches = np.minimum(np.arange(-(-len(indices) // size) * size), len(indices) - 1).reshape(-1, size)
        answers, total = [], 0.0
        for rows in batches:
            found, loss = vote(rows)
            answers.append(found)
            total += size * loss
            on_batch(rows[-1] - rows[0] + 1)
        if repeats := batches.size - len(indices):  # Keras gives penalties only as a batch's mean
            total -= repeats * vote(np.full(size, len(indices) - 1))[1]
        return self.task.scores(targets, np.concatenate(answers)[: len(indices)], float(total / len(indices)))
