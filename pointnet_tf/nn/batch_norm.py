"""Batch normalisation as the original has it, and schedules for its decay."""

from collections.abc import Callable
from typing import Any, TypeAlias

import keras
from keras import ops
from keras.optimizers.schedules import LearningRateSchedule

from pointnet_tf.geometry import Array
from pointnet_tf.geometry.spec import EPSILON
from pointnet_tf.graph.stored import Shape
from pointnet_tf.nn import kernels, replicas
from pointnet_tf.nn.backend import serializable

Decay: TypeAlias = float | LearningRateSchedule | None


@serializable
class BatchNormDecay(LearningRateSchedule):
    """The original's schedule, for any `bn_decay` argument: min(0.99, 1 - 0.5 * 0.5 ** (shapes seen // decay_step))."""

    def __init__(self, decay_step: int = 200_000, batch_size: int = 32) -> None:
        self.decay_step, self.batch_size = decay_step, batch_size

    def __call__(self, step: Array) -> Array:
        # It halves six times before it meets the cap. Whole steps keep that exact where a count of shapes overflows.
        starts = [min(-(-halving * self.decay_step // self.batch_size), 2**31 - 1) for halving in range(1, 7)]
        halvings = ops.sum(ops.cast(ops.cast(step, "int32") >= ops.array(starts, "int32"), "float32"))
        return ops.minimum(0.99, 1 - 0.5 * ops.power(0.5, halvings))

    def get_config(self) -> dict[str, Any]:
        return {"decay_step": self.decay_step, "batch_size": self.batch_size}


@serializable
class AveragedStart(LearningRateSchedule):
    """A fixed `bn_decay`, but for the first batches, which are simply averaged. So the initial zeros and ones are gone
    after one step, and a short run scores as it trained."""

    def __init__(self, decay: float) -> None:
        self.decay = decay

    def __call__(self, step: Array) -> Array:
        return ops.minimum(self.decay, 1 - 1 / (ops.cast(step, "float32") + 1))

    def get_config(self) -> dict[str, Any]:
        return {"decay": self.decay}


@serializable
class BatchNorm(keras.Layer):
    """Batch normalisation of the last axis as the original has it: biased variance, epsilon 1e-3.

    Args:
        decay: How much of the moving statistics each training batch leaves in place: a number (None is 0.9), or a
            Keras schedule of the number of batches so far. That count is one of the layer's weights, so a schedule
            advances inside a compiled step and goes on from where it was after a reload.
        is_training: True or False fixes the mode; None follows Keras's `training`.
    """

    def __init__(self, decay: Decay = None, is_training: bool | None = None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        if isinstance(decay, dict):
            decay = keras.saving.deserialize_keras_object(decay)
        if not (decay is None or isinstance(decay, LearningRateSchedule | int | float)):
            raise TypeError(f"bn_decay must be a number or a Keras LearningRateSchedule; got {decay!r}")
        if isinstance(decay, int | float) and not 0 <= decay <= 1:
            raise ValueError(f"bn_decay must be between 0 and 1; got {decay}")
        self.decay = 0.9 if decay is None else decay
        self.is_training = is_training

    def build(self, input_shape: Shape) -> None:
        vector = {"shape": input_shape[-1:], "autocast": False}
        self.gamma = self.add_weight(name="gamma", initializer="ones", **vector)
        self.beta = self.add_weight(name="beta", initializer="zeros", **vector)
        self.moving_mean = self.add_weight(name="moving_mean", initializer="zeros", **vector, trainable=False)
        self.moving_variance = self.add_weight(name="moving_variance", initializer="ones", **vector, trainable=False)
        # "int" is int64 in TensorFlow, which keeps an int32 variable on the CPU, where a GPU's step cannot reach it.
        self.updates = self.add_weight(name="updates", shape=(), dtype="int", initializer="zeros", trainable=False)

    def fold(
        self, moments: Callable[[], tuple[Array, Array]], count: Array, bias: Array, training: bool | None
    ) -> tuple[Array, Array]:
        """The scale and shift that take y to the normalised y + bias.

        In training, this calls `moments` for the mean and variance of the `count` rows of y, pools them with any other
        replicas', and moves the moving statistics.
        """
        if self.trainable and (training if self.is_training is None else self.is_training):
            mean, variance = replicas.whole_batch_moments(*moments(), count)
            mean += bias
            rate = 1 - (self.decay(self.updates) if isinstance(self.decay, LearningRateSchedule) else self.decay)
            for moving, value in ((self.moving_mean, mean), (self.moving_variance, variance)):
                moving.assign(moving + rate * (ops.stop_gradient(value) - moving))
            self.updates.assign_add(1)
        else:
            mean, variance = self.moving_mean, self.moving_variance
        scale = self.gamma * ops.rsqrt(variance + EPSILON)
        return scale, self.beta + (bias - mean) * scale

    def call(self, inputs: Array, bias: Array = 0.0, training: bool | None = None) -> Array:
        """Normalises `inputs + bias`, without the pass over the data that the sum would take."""
        values = kernels.rows(ops.cast(inputs, self.variable_dtype))
        count, some = ops.shape(values)[0], replicas.never_empty(values)
        scale, shift = self.fold(lambda: kernels.mean_and_variance(some), count, bias, training)
        return ops.reshape(ops.cast(values * scale + shift, self.compute_dtype), ops.shape(inputs))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        decay = keras.saving.serialize_keras_object(self.decay)
        return {**super().get_config(), "decay": decay, "is_training": self.is_training}
