"""The layers with weights behind `tf_util`, and its dropout."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
from keras import ops

from pointnet_tf.geometry import Array
from pointnet_tf.graph.stored import Shape
from pointnet_tf.nn import kernels, replicas
from pointnet_tf.nn.backend import serializable
from pointnet_tf.nn.batch_norm import BatchNorm, Decay

Activation = str | Callable[[Array], Array] | None


@serializable
class Dense(keras.Layer):
    """[..., C] -> [..., units]: weights and biases, then batch norm if asked, then an activation.

    The arguments are those of `tf_util.fully_connected`. `xavier_limit` replaces the one from the kernel's shape.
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
        xavier_limit: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if getattr(activation_fn, "__module__", "").startswith(
            "tensorflow."
        ):  # such as tf.nn.relu, which is not stored
            activation_fn = getattr(keras.activations, activation_fn.__name__, activation_fn)  # type: ignore[union-attr]
        self.xavier_limit = xavier_limit
        self.units, self.use_xavier, self.stddev, self.weight_decay = units, use_xavier, stddev, weight_decay
        self.activation = keras.activations.get(activation_fn)
        self.bn = BatchNorm(bn_decay, is_training, name="bn", dtype=self.dtype_policy) if bn else None

    def kernel_shape(self, inputs: int | None) -> Shape:
        return (*self.kernel_size, inputs, self.units)

    def build(self, input_shape: Shape) -> None:
        limit = self.xavier_limit
        xavier = keras.initializers.RandomUniform(-limit, limit) if limit else "glorot_uniform"
        self.kernel = self.add_weight(
            name="kernel",
            shape=self.kernel_shape(input_shape[-1]),
            initializer=xavier if self.use_xavier else keras.initializers.TruncatedNormal(0.0, self.stddev),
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
        return self.finish(outputs, training)

    def finish(self, outputs: Array, training: bool | None) -> Array:
        """The biases, batch norm and the activation."""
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
            "xavier_limit": self.xavier_limit,
        }


@serializable
class Conv(Dense):
    """A `Dense` layer slid over one to three axes: [B, *size, C] -> [B, *new size, units]."""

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
class ConvTranspose(Conv):
    """The transpose of a `Conv`, which enlarges its input by the stride. Its kernel is [*size, units, C]."""

    def kernel_shape(self, inputs: int | None) -> Shape:
        return (*self.kernel_size, self.units, inputs)

    def multiply(self, inputs: Array, kernel: Array) -> Array:
        return ops.conv_transpose(inputs, kernel, self.stride, self.padding, data_format="channels_last")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sizes = [
            size and size * stride + max(window - stride, 0) * (self.padding == "valid")
            for size, window, stride in zip(input_shape[1:-1], self.kernel_size, self.stride, strict=True)
        ]
        return (input_shape[0], *sizes, self.units)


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
    approximate = False  # in training, for `--approximate`

    def __init__(self, units: int, bn: bool = True, **kwargs: Any) -> None:
        super().__init__(units, bn=bn, **kwargs)
        self.input_spec = keras.InputSpec(ndim=3)

    def call(self, inputs: Array, training: bool | None = None) -> Array:  # type: ignore[override]
        inputs, kernel = ops.cast(inputs, self.compute_dtype), self.kernel[0]
        sign = ops.cast(ops.where(self.bn.gamma < 0, -1, 1), kernel.dtype)
        approximate = self.approximate and bool(training)
        top, mean, covariance = kernels.max_and_moments(replicas.never_empty(inputs), kernel * sign, approximate)
        top = top[: ops.shape(inputs)[0]]

        def moments() -> tuple[Array, Array]:
            variance = ops.sum(ops.matmul(covariance, kernel) * kernel, axis=0)
            return ops.matmul(mean, kernel)[0], ops.relu(variance)  # rounding can take it below zero

        scale, shift = self.bn.fold(moments, ops.shape(kernels.rows(inputs))[0], self.bias, training)
        return self.activation(ops.cast(top * sign * scale + shift, self.compute_dtype))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], self.units)


@serializable
class MaxOverPoints(keras.Layer):
    """[B, N, C] -> [B, C]. Where points tie, one gets all of the gradient, as in the original."""

    def call(self, inputs: Array) -> Array:
        return kernels.max_over_points(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (input_shape[0], input_shape[2])


@serializable
class ConvWithGlobal(Dense):
    """A list of [B, N, C] and then one [B, G] -> [B, N, units]: a `Dense` layer on all of them, concatenated.

    [local, global] W = local W1 + global W2. So the cloud's values are a bias, and nothing is tiled or concatenated.
    """

    def build(self, input_shape: Any) -> None:
        super().build((sum(shape[-1] for shape in input_shape),))

    def call(self, inputs: list[Array], training: bool | None = None) -> Array:  # type: ignore[override]
        ends = list(itertools.accumulate(part.shape[-1] for part in inputs))
        pairs = zip(inputs, ops.split(ops.cast(self.kernel, self.compute_dtype), ends[:-1]), strict=True)
        *of_points, of_cloud = (kernels.pointwise(ops.cast(part, self.compute_dtype), kernel) for part, kernel in pairs)
        return self.finish(sum(of_points, of_cloud[:, None]), training)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        return (*input_shape[0][:-1], self.units)


@serializable
class Dropout(keras.layers.Dropout):
    """Keras's dropout, with a mode that `is_training` can fix."""

    def __init__(self, rate: float, is_training: bool | None = None, **kwargs: Any) -> None:
        super().__init__(rate, **kwargs)
        self.is_training = is_training

    def call(self, inputs: Array, training: bool | None = False) -> Array:
        training = training if self.is_training is None else self.is_training
        drop: Callable = functools.partial(super().call, training=training)
        if training and self.rate and len(inputs.shape) > 2 and not self.noise_shape:
            drop = functools.partial(kernels.hashed_dropout, rate=self.rate, seed=self.seed_generator)
        fixed_batch = self.noise_shape and self.noise_shape[0] is not None
        return drop(inputs) if fixed_batch else replicas.in_own_rows(drop, inputs)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "is_training": self.is_training}
