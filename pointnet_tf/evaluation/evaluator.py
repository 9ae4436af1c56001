"""Scoring a model on a split: the one evaluator, behind `evaluate` and each epoch of `train`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.store import CloudStore
from pointnet_tf.evaluation.protocol import Protocol
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.graph.exported import ExportedModel
from pointnet_tf.tasks import task_of


class Evaluator:
    """Of a float32 Keras model, with its weights as they are at each call; or of an export, which has no penalties."""

    def __init__(self, model: Any, spec: ModelSpec) -> None:
        self.spec, self.task = spec, task_of(spec)

        def by_export(clouds: np.ndarray, count: int | None) -> tuple[np.ndarray, float]:
            return model.network(spec.as_input(clouds))["logits"], 0.0

        if isinstance(model, ExportedModel):
            self._current: Callable[[], Callable] = lambda: by_export
        else:
            from pointnet_tf.nn.scoring import compile_model

            self._current = compile_model(model, spec)

    def score(
        self,
        store: CloudStore,
        indices: np.ndarray,
        targets: np.ndarray,
        protocol: Protocol,
        on_batch: Callable[[int], object] = lambda count: None,
    ) -> Any:
        """Scores each of the shapes `indices` once, against `targets`. `on_batch` is told of each batch's size."""
        run = self._current()
        rotations = geometry.rotation_about_y(2 * np.pi * np.arange(protocol.num_votes) / protocol.num_votes)
        size = min(protocol.batch_size, len(indices))

        def vote(rows: np.ndarray) -> tuple[np.ndarray, float]:
            """The answers from the mean logits of a batch, and its mean loss."""
            shapes = zip(store.read(indices[rows]), indices[rows], strict=True)
            clouds = np.stack([protocol.change(cloud, index, self.spec) for cloud, index in shapes])
            clouds, wanted = self.task.split(self.spec.spread(clouds, protocol.num_point), targets[rows])
            rotated = (geometry.rotate(clouds, rotation, self.spec.channels) for rotation in rotations)
            votes = [run(one, protocol.num_point) for one in rotated]
            logits, penalties = (np.array(part, np.float64) for part in zip(*votes, strict=True))
            loss = np.mean([self.task.loss(one, wanted, np) for one in logits]) + penalties.mean()
            return self.task.answers(logits.mean(axis=0), wanted), loss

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
