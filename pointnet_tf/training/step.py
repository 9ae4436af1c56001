"""One compiled optimiser step, and the state that it changes."""

import itertools
from collections import Counter
from collections.abc import Callable, Mapping

import keras
import numpy as np
from keras import ops

from pointnet_tf import backend, replicas
from pointnet_tf.geometry import Array
from pointnet_tf.models import PointNet
from pointnet_tf.training.settings import Settings
from pointnet_tf.training.team import Team


def cross_entropy(logits: Array, labels: Array, label_smoothing: float = 0.0) -> Array:
    """[B, classes], [B] -> the mean loss."""
    count = logits.shape[-1]
    targets = ops.one_hot(labels, count) * (1 - label_smoothing) + label_smoothing / count
    return -ops.mean(ops.sum(targets * ops.log_softmax(logits), axis=-1))


def make_optimizer(settings: Settings) -> keras.Optimizer:
    optimizer: keras.Optimizer
    if settings.optimizer == "momentum":
        optimizer = keras.optimizers.SGD(momentum=settings.momentum, name="optimizer")
    else:
        decay = settings.weight_decay if settings.optimizer == "adamw" else None
        optimizer = keras.optimizers.Adam(epsilon=1e-8, weight_decay=decay, name="optimizer")  # TF1's epsilon
        optimizer.exclude_from_weight_decay(var_names=["bias", "gamma", "beta"])
    if settings.precision == "mixed_float16":
        return keras.optimizers.LossScaleOptimizer(optimizer, name="loss_scale")
    return optimizer


class Step:
    """Trains a model from `get_model` on batches that are already normalised, with y up.

    With a team, make the model and this in its scope.
    """

    def __init__(self, model: keras.Model, settings: Settings, team: Team | None = None) -> None:
        # Augmentation comes after normalisation, which would undo a scale or a shift.
        self.network = PointNet(model.get_layer("preprocess").output, model.output)
        self.spec = model.get_layer("preprocess").spec
        self.label_smoothing = settings.label_smoothing
        self.optimizer = make_optimizer(settings)
        self.optimizer.build(self.network.trainable_variables)
        self._rate: float | None = None
        self._transform_rate = settings.transform_rate
        slowed = settings.transform_rate != 1
        self._slowed = [slowed and "transform_" in variable.path for variable in self.network.trainable_variables]
        self._run = (team or Team()).compile(self._for_tensorflow()) if backend.is_tensorflow() else self._for_jax()

    def __call__(
        self, clouds: np.ndarray, labels: np.ndarray, rate: float, count: int | None = None
    ) -> tuple[float, int]:
        """Steps on the first `count` points of each cloud in this worker's share of a batch.

        Returns the whole batch's loss, and how many of its clouds were named right.
        """
        if rate != self._rate:
            self.optimizer.learning_rate = self._rate = rate
        loss, correct = np.asarray(self._run(clouds, labels, count))
        return float(loss), int(correct)

    def state(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])
        self._rate = None

    def _variables(self) -> dict[str, keras.Variable]:
        """Weights, counters, dropout's random state and the optimiser's slots, by names that do not vary."""
        seen: Counter[str] = Counter()
        named = {}
        for variable in (*self.network.variables, *self.optimizer.variables):
            path = "seed" if "seed_generator" in variable.path else variable.path
            named[f"{path}:{seen[path]}"] = variable  # the two T-Nets' paths are the same
            seen[path] += 1
        return named

    def _outcome(self, logits: Array, labels: Array, penalties: list[Array]) -> Array:
        """[2]: this replica's part of the batch's mean loss, and how many clouds it named right."""
        count = ops.convert_to_tensor(labels.shape[0], "float32")
        loss = cross_entropy(logits, labels, self.label_smoothing) + sum(penalties)
        correct = ops.sum(ops.cast(ops.equal(ops.argmax(logits, axis=-1), labels), "float32"))
        return ops.stack([loss * (count / replicas.summed(count)), correct])

    def _slow_down(self, before: Array, after: Array) -> Array:
        """Keras has one rate for all weights, so those of the T-Nets' last layers are taken part of the way back."""
        return before + self._transform_rate * (after - before)

    def _overflow_together(self, gradients: list[Array]) -> list[Array]:
        """Keras decides from one replica's gradients whether to skip a step, so an overflow must show in them all."""
        if not (replicas.context() and isinstance(self.optimizer, keras.optimizers.LossScaleOptimizer)):
            return gradients
        overflows = replicas.summed(ops.where(self.optimizer.check_finite(gradients), 0.0, 1.0))
        return [ops.where(overflows > 0, np.nan, gradients[0]), *gradients[1:]]

    def _for_tensorflow(self) -> Callable:
        import tensorflow as tf

        def run(clouds: Array, labels: Array, count: int | None) -> Array:
            features = self.spec.features(clouds, ops, count)
            with tf.GradientTape() as tape:
                logits = self.network(features, training=True)
                outcome = self._outcome(logits, labels, self.network.losses)
                scaled = self.optimizer.scale_loss(outcome[0])
            weights = self.network.trainable_variables
            before = [(weight, ops.copy(weight)) for weight in itertools.compress(weights, self._slowed)]
            self.optimizer.apply(self._overflow_together(tape.gradient(scaled, weights)))
            for weight, value in before:
                weight.assign(self._slow_down(value, weight))
            return replicas.summed(outcome)

        return run

    def _for_jax(self) -> Callable:
        import jax

        network, optimizer = self.network, self.optimizer
        groups = (network.trainable_variables, network.non_trainable_variables, optimizer.variables)

        def scaled_loss(weights: list, others: list, slots: list, clouds: Array, labels: Array) -> tuple[Array, tuple]:
            logits, others, penalties = network.stateless_call(
                weights, others, clouds, training=True, return_losses=True
            )
            outcome = self._outcome(logits, labels, penalties)
            with keras.StatelessScope(list(zip(optimizer.variables, slots, strict=True))):
                return optimizer.scale_loss(outcome[0]), (outcome, others)

        @backend.jit
        def pure(weights: list, others: list, slots: list, clouds: Array, labels: Array, count: int | None) -> tuple:
            clouds = self.spec.features(clouds, ops, count)
            gradients, (outcome, others) = jax.grad(scaled_loss, has_aux=True)(weights, others, slots, clouds, labels)
            after, slots = optimizer.stateless_apply(slots, gradients, weights)
            triples = zip(self._slowed, weights, after, strict=True)
            weights = [self._slow_down(old, new) if slowed else new for slowed, old, new in triples]
            return outcome, (weights, others, slots)

        def run(clouds: Array, labels: Array, count: int | None) -> Array:
            outcome, values = pure(*([variable.value for variable in group] for group in groups), clouds, labels, count)
            for variable, value in zip(keras.tree.flatten(groups), keras.tree.flatten(values), strict=True):
                variable.assign(value)
            return outcome

        return run
