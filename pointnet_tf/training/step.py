"""One compiled optimiser step, and the state that it changes."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext

import keras
import numpy as np
from keras import ops

from pointnet_tf.geometry import Array
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.nn import backend, replicas
from pointnet_tf.nn.layers import ConvMaxPool
from pointnet_tf.nn.transforms import transform_heads
from pointnet_tf.nn.wrapper import split_input
from pointnet_tf.tasks import task_of
from pointnet_tf.training.memory import trimming_the_heap
from pointnet_tf.training.settings import Settings
from pointnet_tf.training.strategy import Strategy


def make_optimizer(settings: Settings, weights: Sequence[keras.Variable]) -> keras.Optimizer:
    optimizer: keras.Optimizer
    if settings.optimizer == "momentum":
        optimizer = keras.optimizers.SGD(momentum=settings.momentum, name="optimizer")
    else:
        decay = settings.weight_decay if settings.optimizer == "adamw" else None
        optimizer = keras.optimizers.Adam(epsilon=1e-8, weight_decay=decay, name="optimizer")  # TF1's epsilon
        optimizer.exclude_from_weight_decay([weight for weight in weights if weight.ndim < 2])  # biases and scales
    if settings.precision == "mixed_float16":
        return keras.optimizers.LossScaleOptimizer(optimizer, name="loss_scale")
    return optimizer


class Step:
    """Trains a model on batches that are already normalised, with y up.

    With a strategy, make the model and this in its scope.
    """

    def __init__(
        self,
        model: keras.Model,
        spec: ModelSpec,
        settings: Settings,
        strategy: Strategy | None = None,
        class_counts: np.ndarray | None = None,
    ) -> None:
        self.describe, self.network = split_input(model, spec)
        self.task, self.objective = task_of(spec), settings.objective(class_counts)
        self.optimizer = make_optimizer(settings, self.network.trainable_variables)
        self.optimizer.build(self.network.trainable_variables)
        for layer in backend.layers_in(model, ConvMaxPool):
            layer.approximate = settings.approximate
        self._groups = (
            self.network.trainable_variables,
            self.network.non_trainable_variables,
            self.optimizer.variables,
        )
        self._compiled: set[tuple] = set()
        self._held: Sequence[list[Array]] | None = None
        self._transform_rate = settings.transform_rate
        slowed = {
            id(weight) for head in transform_heads(model) for weight in head.weights if settings.transform_rate != 1
        }
        self._slowed = [id(weight) in slowed for weight in self.network.trainable_variables]
        self._run = self._for_tensorflow(strategy or Strategy()) if backend.is_tensorflow() else self._for_jax()

    def __call__(self, clouds: np.ndarray, labels: np.ndarray, rate: float, count: int | None = None) -> Array:
        """Steps on the first `count` points of each cloud in this worker's share of a batch.

        Returns [2]: the whole batch's loss, and how many of its answers are right. A GPU may still be computing them.
        """
        with nullcontext() if (size := (clouds.shape, count)) in self._compiled else trimming_the_heap():
            self._compiled.add(size)
            return self._run(*self.task.split(clouds, labels), rate, count)

    def update_model(self) -> None:
        """Call this before the model is used. With JAX the step holds the newest values, as assigning them is slow."""
        if self._held:
            for variable, value in zip(keras.tree.flatten(self._groups), keras.tree.flatten(self._held), strict=True):
                variable.assign(value)
        self._held = None

    def state(self) -> dict[str, np.ndarray]:
        """Weights, counters, dropout's random state and the optimiser's slots."""
        self.update_model()
        return {f"{variable.path}:{number}": variable.numpy() for number, variable in enumerate(self._variables())}

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        """By their order, as Keras names unnamed layers differently each time."""
        for variable, values in zip(self._variables(), state.values(), strict=True):
            variable.assign(values)
        self._held = None

    def _variables(self) -> list[keras.Variable]:
        return [*self.network.variables, *self.optimizer.variables]

    def _outcome(self, logits: Array, targets: Array, penalties: list[Array]) -> Array:
        """[2]: this replica's part of the batch's mean loss, and how many of its answers are right."""
        count, logits = ops.convert_to_tensor(targets.shape[0], "float32"), ops.cast(logits, "float32")
        loss = ops.mean(self.task.loss(logits, targets, ops, self.objective))
        loss += sum(ops.cast(penalty, "float32") for penalty in penalties)
        correct = ops.sum(self.task.correct(logits, targets, ops))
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

    def _for_tensorflow(self, strategy: Strategy) -> Callable:
        import tensorflow as tf

        @strategy.compile
        def compiled(clouds: Array, labels: Array, count: int | None) -> Array:
            features = self.describe(clouds, count, True)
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

        def run(clouds: Array, labels: Array, rate: float, count: int | None) -> Array:
            self.optimizer.learning_rate = rate
            return compiled(clouds, labels, count)

        return run

    def _for_jax(self) -> Callable:
        import jax

        network, optimizer = self.network, self.optimizer
        rate_at = [id(variable) for variable in optimizer.variables].index(id(optimizer.learning_rate))

        def scaled_loss(weights: list, others: list, slots: list, clouds: Array, labels: Array) -> tuple[Array, tuple]:
            logits, others, penalties = network.stateless_call(
                weights, others, clouds, training=True, return_losses=True
            )
            outcome = self._outcome(logits, labels, penalties)
            with keras.StatelessScope(list(zip(optimizer.variables, slots, strict=True))):
                return optimizer.scale_loss(outcome[0]), (outcome, others)

        @functools.partial(backend.jit, donated=(0, 1, 2))
        def pure(weights: list, others: list, slots: list, clouds: Array, labels: Array, count: int | None) -> tuple:
            clouds = self.describe(clouds, count, True)
            gradients, (outcome, others) = jax.grad(scaled_loss, has_aux=True)(weights, others, slots, clouds, labels)
            after, slots = optimizer.stateless_apply(slots, gradients, weights)
            triples = zip(self._slowed, weights, after, strict=True)
            weights = [self._slow_down(old, new) if slowed else new for slowed, old, new in triples]
            return outcome, (weights, others, slots)

        def run(clouds: Array, labels: Array, rate: float, count: int | None) -> Array:
            weights, others, slots = self._held or ([ops.copy(one) for one in group] for group in self._groups)
            slots[rate_at] = np.float32(rate)
            outcome, self._held = pure(weights, others, slots, clouds, labels, count)
            return outcome

        return run
