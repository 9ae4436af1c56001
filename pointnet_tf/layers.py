"""The Keras layers behind `tf_util`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import keras
from keras import ops
from keras.optimizers.schedules import LearningRateSchedule

from pointnet_tf import kernels, replicas
from pointnet_tf.geometry import Array
from pointnet_tf.geometry.spec import EPSILON

serializable = keras.saving.register_keras_serializable(package="pointnet_tf")

Activation = str | Callable[[Array], Array] | None
Decay: TypeAlias = float | LearningRateSchedule | None
Shape = tuple[int | None, ...]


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


@serializable
class Dense(keras.Layer):
    """[..., C] -> [..., units]: weights and biases, then batch norm if asked, then an activation.

    The arguments are those of `tf_util.fully_connected`.
    """

    kernel_size: tuple[int, ...] = ()

    def __init__(
        self,
        units: int,
        use_xavier: bool = True,
        stddev: float = 1e-3,
        weight_decay: float | None = 0.0,
        activation_fn: Activation = "relu",
        bn: bool = False,
        bn_decay: Decay = None,
        is_training: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self.units, self.use_xavier, self.stddev, self.weight_decay = units, use_xavier, stddev, weight_decay
        self.activation = keras.activations.get(activation_fn)
        self.bn = BatchNorm(bn_decay, is_training, name="bn", dtype=self.dtype_policy) if bn else None

    def build(self, input_shape: Shape) -> None:
        self.kernel = self.add_weight(
            name="kernel",
            shape=(*self.kernel_size, input_shape[-1], self.units),
            initializer="glorot_uniform" if self.use_xavier else keras.initializers.TruncatedNormal(0.0, self.stddev),
            regularizer=keras.regularizers.L2(self.weight_decay / 2) if self.weight_decay else None,
            autocast=False,
        )
        self.bias = self.add_weight(name="bias", shape=(self.units,), initializer="zeros", autocast=False)
        if self.bn:
            self.bn.build((self.units,))

    def multiply(self, inputs: Array, kernel: Array) -> Array:
        return ops.matmul(inputs, kernel)

    def call(self, inputs: Array, transform: Array = None, training: bool | None = None) -> Array:
        inputs = ops.cast(inputs, self.compute_dtype)
        if transform is None:
            outputs = self.multiply(inputs, ops.cast(self.kernel, self.compute_dtype))
        else:  # (xT)W = x(TW), and W is smaller than x
            kernels_by_cloud = kernels.pointwise(transform, kernels.rows(self.kernel))
            outputs = ops.matmul(inputs, ops.cast(kernels_by_cloud, self.compute_dtype))
        if self.bn:
            # As rows throughout: a reshape between the passes makes XLA compute some of them twice.
            flat = self.bn(kernels.rows(outputs), ops.convert_to_tensor(self.bias), training=training)
            return ops.reshape(self.activation(flat), ops.shape(outputs))
        return self.activation(outputs + ops.cast(self.bias, self.compute_dtype))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def get_config(self) -> dict[str, Any]:
        bn = self.bn.get_config() if self.bn else {}
        return {
            **super().get_config(),
            "units": self.units,
            "use_xavier": self.use_xavier,
            "stddev": self.stddev,
            "weight_decay": self.weight_decay,
            "activation_fn": keras.activations.serialize(self.activation),
            "bn": bool(self.bn),
            "bn_decay": bn.get("decay"),
            "is_training": bn.get("is_training"),
        }


@serializable
class Conv(Dense):
    """A `Dense` layer slid over one or two axes: [B, *size, C] -> [B, *new size, units]."""

    def __init__(
        self, units: int, kernel_size: Sequence[int], stride: Sequence[int], padding: str, *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(units, *args, **kwargs)
        self.kernel_size, self.stride, self.padding = tuple(kernel_size), tuple(stride), padding.lower()
        self.input_spec = keras.InputSpec(ndim=len(self.kernel_size) + 2)
        if self.padding not in ("same", "valid"):
            raise ValueError(f"padding must be SAME or VALID; got {padding!r}")

    def multiply(self, inputs: Array, kernel: Array) -> Array:
        if math.prod(self.kernel_size + self.stride) == 1:
            return kernels.pointwise(inputs, ops.reshape(kernel, kernel.shape[-2:]))
        return ops.conv(inputs, kernel, self.stride, self.padding, data_format="channels_last")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        reach = self.kernel_size if self.padding == "valid" else (1,) * len(self.kernel_size)
        sizes = [
            None if size is None else (size - window) // stride + 1
            for size, window, stride in zip(input_shape[1:-1], reach, self.stride, strict=True)
        ]
        if any(size is not None and size < 1 for size in sizes):
            raise ValueError(f"{self.name}: kernel {self.kernel_size} does not fit in an input of shape {input_shape}")
        return (input_shape[0], *sizes, self.units)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kernel_size": self.kernel_size, "stride": self.stride, "padding": self.padding}


@serializable
class ConvMaxPool(Dense):
    """[B, N, C] -> [B, units]: a 1x1 convolution, batch norm, a rising activation, and the max over the points.

    Values, gradients and moving statistics are those of the four layers, but the [B, N, units] tensor between them
    never exists:

    1. With y = xW + b, the batch's mean of y is mean(x)W + b and its variance is diag(W'SW), where S is the C x C
       covariance of x. So batch norm's statistics, and their gradients, come from x alone.
    2. Batch norm and the activation rise with y where gamma is positive, and fall where it is negative. So with the
       sign of gamma moved into W, the max can come first, and they are applied to [B, units] alone.
    3. That max is found a cache-sized tile of points at a time, and its gradient touches only the winning points.
    """

    kernel_size = (1,)
    bn: BatchNorm

    def __init__(self, units: int, bn: bool = True, **kwargs: Any) -> None:
        super().__init__(units, bn=bn, **kwargs)
        self.input_spec = keras.InputSpec(ndim=3)

    def call(self, inputs: Array, training: bool | None = None) -> Array:  # type: ignore[override]
        inputs, kernel = ops.cast(inputs, self.compute_dtype), self.kernel[0]
        sign = ops.cast(ops.where(self.bn.gamma < 0, -1, 1), kernel.dtype)
        top, mean, covariance = kernels.max_and_moments(replicas.never_empty(inputs), kernel * sign)
        top = top[: ops.shape(inputs)[0]]

        def moments() -> tuple[Array, Array]:
            variance = ops.sum(ops.matmul(covariance, kernel) * kernel, axis=0)
            return ops.matmul(mean, kernel)[0], ops.relu(variance)  # rounding can take it below zero

        scale, shift = self.bn.fold(moments, ops.shape(kernels.rows(inputs))[0], self.bias, training)
        return self.activation(ops.cast(top * sign * scale + shift, self.compute_dtype))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.units)


@serializable
class Dropout(keras.layers.Dropout):
    """Keras's dropout, with a mode that `is_training` can fix."""

    def __init__(self, rate: float, is_training: bool | None = None, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.is_training = is_training

    def call(self, inputs: Array, training: bool | None = False) -> Array:
        drop = functools.partial(super().call, training=training if self.is_training is None else self.is_training)
        fixed_batch = self.noise_shape and self.noise_shape[0] is not None
        return drop(inputs) if fixed_batch else replicas.in_own_rows(drop, inputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "is_training": self.is_training}
