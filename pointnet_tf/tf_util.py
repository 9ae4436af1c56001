"""One call a layer, with the argument names and order of the original's `tf_util`.

Each call makes a Keras layer named `scope` and applies it, so call these on Keras tensors and wrap the result in a
`keras.Model`. Shared arguments:

    use_xavier, stddev: Xavier-uniform weights, or else a truncated normal with this deviation. Biases start at zero.
    weight_decay: Adds this times half the squared norm of the weights to `model.losses`.
    activation_fn: A function, the name of a Keras activation, or None.
    bn, bn_decay: Batch norm before the activation, and the decay of its moving statistics: a number (None is 0.9),
        or a Keras schedule of the number of training batches so far.
    is_training: None follows Keras's `training=`; True or False fixes the mode.
    dtype: A Keras dtype policy for this layer alone.
"""

import math
from collections.abc import Callable, Sequence

import keras

from pointnet_tf.geometry import Array
from pointnet_tf.nn import layers
from pointnet_tf.nn.batch_norm import BatchNorm, Decay
from pointnet_tf.nn.layers import Activation
from pointnet_tf.nn.transforms import ApplyTransform

_NEVER_DECREASING = (None, "linear", "relu", "leaky_relu", "relu6", "elu", "selu", "tanh", "sigmoid", "softplus")


def _convolution(layer: type[layers.Conv], rank: int, shapes: str) -> Callable[..., Array]:
    """The helpers for each rank differ only in these."""

    def convolve(
        inputs: Array,
        num_output_channels: int,
        kernel_size: int | Sequence[int],
        scope: str,
        stride: int | Sequence[int] = 1,
        padding: str = "SAME",
        use_xavier: bool = True,
        stddev: float = 1e-3,
        weight_decay: float | None = 0.0,
        activation_fn: Activation = "relu",
        bn: bool = False,
        bn_decay: Decay = None,
        is_training: bool | None = None,
        dtype: str | None = None,
    ) -> Array:
        sizes = [[size] * rank if isinstance(size, int) else size for size in (kernel_size, stride)]
        dense = (use_xavier, stddev, weight_decay, activation_fn, bn, bn_decay, is_training)
        return layer(num_output_channels, sizes[0], sizes[1], padding, *dense, name=scope, dtype=dtype)(inputs)

    convolve.__doc__ = shapes
    return convolve


conv1d = _convolution(layers.Conv, 1, "[B, L, C] -> [B, L', num_output_channels].")
conv2d = _convolution(layers.Conv, 2, "[B, H, W, C] -> [B, H', W', num_output_channels].")
conv3d = _convolution(layers.Conv, 3, "[B, D, H, W, C] -> [B, D', H', W', num_output_channels].")
conv2d_transpose = _convolution(layers.ConvTranspose, 2, "[B, H, W, C] -> [B, H', W', num_output_channels], enlarged.")


def input_conv(
    points: Array, num_output_channels: int, scope: str, activation_fn: Activation = "relu", bn_decay: Decay = None
) -> Array:
    """[B, N, C] -> [B, N, num_output_channels]: a network's first `conv1d` of kernel 1, with batch norm, in float32.

    It starts as the original's first layer does. That is a `conv2d` with a [1, 3] kernel, so Xavier's rule counts each
    output three times, and the limit for 64 outputs is 0.175.
    """
    limit = math.sqrt(6 / (points.shape[-1] + 3 * num_output_channels))
    options = {"activation_fn": activation_fn, "bn_decay": bn_decay, "xavier_limit": limit, "dtype": "float32"}
    return layers.Conv(num_output_channels, [1], [1], "SAME", bn=True, name=scope, **options)(points)


def apply_transform(points: Array, transform: Array, scope: str | None = None) -> Array:
    """[B, N, C], [B, K, K] -> [B, N, C]: multiplies the first K channels by the transform, in float32."""
    return ApplyTransform(name=scope, dtype="float32")(points, transform)


def fully_connected(
    inputs: Array,
    num_outputs: int,
    scope: str,
    use_xavier: bool = True,
    stddev: float = 1e-3,
    weight_decay: float | None = 0.0,
    activation_fn: Activation = "relu",
    bn: bool = False,
    bn_decay: Decay = None,
    is_training: bool | None = None,
    dtype: str | None = None,
) -> Array:
    """[B, C] -> [B, num_outputs]."""
    dense = (use_xavier, stddev, weight_decay, activation_fn, bn, bn_decay, is_training)
    return layers.Dense(num_outputs, *dense, name=scope, dtype=dtype)(inputs)


def transformed_conv(
    inputs: Array,
    transform: Array,
    num_output_channels: int,
    scope: str,
    activation_fn: Activation = "relu",
    bn_decay: Decay = None,
    is_training: bool | None = None,
) -> Array:
    """[B, N, K], [B, K, K] -> [B, N, num_output_channels]: `inputs @ transform`, then `conv1d` of kernel 1, fused.

    It has batch norm. With no transform it is that `conv1d` alone.
    """
    options = {"activation_fn": activation_fn, "bn_decay": bn_decay, "is_training": is_training, "name": scope}
    return layers.Conv(num_output_channels, [1], [1], "VALID", bn=True, **options)(inputs, transform)


def conv_with_global(
    inputs: Array | list[Array],
    global_feature: Array,
    num_output_channels: int,
    scope: str,
    activation_fn: Activation = "relu",
    bn_decay: Decay = None,
    is_training: bool | None = None,
) -> Array:
    """[B, N, C], [B, G] -> [B, N, num_output_channels]: `conv1d` of kernel 1 with batch norm, on both together.

    The values are those of tiling the global feature over the points and concatenating it, but that is never done.
    `inputs` may be a list of such tensors.
    """
    layer = layers.ConvWithGlobal(
        num_output_channels,
        activation_fn=activation_fn,
        bn=True,
        bn_decay=bn_decay,
        is_training=is_training,
        name=scope,
    )
    return layer([*keras.tree.flatten(inputs), global_feature])


def max_over_points(inputs: Array, scope: str | None = None) -> Array:
    """[B, N, C] -> [B, C], for any N. After a `conv1d` that nothing else reads, `conv_max_pool` is quicker."""
    return layers.MaxOverPoints(name=scope)(inputs)


def conv_max_pool(
    inputs: Array,
    num_output_channels: int,
    scope: str,
    activation_fn: Activation = "relu",
    bn_decay: Decay = None,
    is_training: bool | None = None,
) -> Array:
    """[B, N, C] -> [B, num_output_channels]: `conv1d` of kernel 1 with batch norm, then the max over the points, fused.

    Fusing applies the activation after the max, which is right only if it never decreases. So it is done for those of
    Keras's that are known not to, and any other gets the separate layers.
    """
    if getattr(activation_fn, "__name__", activation_fn) not in _NEVER_DECREASING:
        options = {"activation_fn": activation_fn, "bn_decay": bn_decay, "is_training": is_training}
        return keras.ops.max(conv1d(inputs, num_output_channels, 1, scope, bn=True, **options), axis=1)
    return layers.ConvMaxPool(
        num_output_channels, activation_fn=activation_fn, bn_decay=bn_decay, is_training=is_training, name=scope
    )(inputs)


def _pooling(layer: type[keras.Layer], shapes: str) -> Callable[..., Array]:
    def pool(
        inputs: Array, kernel_size: Sequence[int], scope: str, stride: int | Sequence[int] = 2, padding: str = "VALID"
    ) -> Array:
        return layer(kernel_size, stride, padding.lower(), "channels_last", name=scope)(inputs)

    pool.__doc__ = shapes
    return pool


max_pool2d = _pooling(keras.layers.MaxPooling2D, "[B, H, W, C] -> [B, H', W', C].")
avg_pool2d = _pooling(keras.layers.AveragePooling2D, "[B, H, W, C] -> [B, H', W', C].")
max_pool3d = _pooling(keras.layers.MaxPooling3D, "[B, D, H, W, C] -> [B, D', H', W', C].")
avg_pool3d = _pooling(keras.layers.AveragePooling3D, "[B, D, H, W, C] -> [B, D', H', W', C].")


def batch_norm_for_fc(
    inputs: Array, is_training: bool | None = None, bn_decay: Decay = None, scope: str | None = None
) -> Array:
    """Normalises each channel of [B, ..., C] over all other axes."""
    return BatchNorm(bn_decay, is_training, name=scope)(inputs)


batch_norm_for_conv1d = batch_norm_for_conv2d = batch_norm_for_conv3d = batch_norm_for_fc


def dropout(
    inputs: Array,
    is_training: bool | None = None,
    scope: str | None = None,
    keep_prob: float = 0.5,
    noise_shape: Sequence[int | None] | None = None,
) -> Array:
    """In training, keeps each value with probability `keep_prob` and scales it by 1 / `keep_prob`."""
    shape = None if noise_shape is None else tuple(noise_shape)
    return layers.Dropout(1 - keep_prob, is_training, noise_shape=shape, name=scope)(inputs)
