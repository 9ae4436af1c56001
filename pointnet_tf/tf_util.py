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

from collections.abc import Sequence

import keras

from pointnet_tf import layers
from pointnet_tf.geometry import Array
from pointnet_tf.layers import Activation, Decay


def conv1d(
    inputs: Array,
    num_output_channels: int,
    kernel_size: int,
    scope: str,
    stride: int = 1,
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
    """[B, L, C] -> [B, L', num_output_channels]."""
    dense = (use_xavier, stddev, weight_decay, activation_fn, bn, bn_decay, is_training)
    return layers.Conv(num_output_channels, [kernel_size], [stride], padding, *dense, name=scope, dtype=dtype)(inputs)


def conv2d(
    inputs: Array,
    num_output_channels: int,
    kernel_size: Sequence[int],
    scope: str,
    stride: Sequence[int] = (1, 1),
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
    """[B, H, W, C] -> [B, H', W', num_output_channels]."""
    dense = (use_xavier, stddev, weight_decay, activation_fn, bn, bn_decay, is_training)
    return layers.Conv(num_output_channels, kernel_size, stride, padding, *dense, name=scope, dtype=dtype)(inputs)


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


def conv_max_pool(
    inputs: Array,
    num_output_channels: int,
    scope: str,
    activation_fn: Activation = "relu",
    bn_decay: Decay = None,
    is_training: bool | None = None,
) -> Array:
    """[B, N, C] -> [B, num_output_channels]: `conv1d` of kernel 1 with batch norm, then the max over the points, fused.

    The activation is applied after the max, so it must never fall: ReLU and LeakyReLU will do, GELU and SiLU will not.
    """
    return layers.ConvMaxPool(
        num_output_channels, activation_fn=activation_fn, bn_decay=bn_decay, is_training=is_training, name=scope
    )(inputs)


def max_pool2d(
    inputs: Array, kernel_size: Sequence[int], scope: str, stride: Sequence[int] = (2, 2), padding: str = "VALID"
) -> Array:
    """[B, H, W, C] -> [B, H', W', C]."""
    return keras.layers.MaxPooling2D(kernel_size, stride, padding.lower(), "channels_last", name=scope)(inputs)


def avg_pool2d(
    inputs: Array, kernel_size: Sequence[int], scope: str, stride: Sequence[int] = (2, 2), padding: str = "VALID"
) -> Array:
    """[B, H, W, C] -> [B, H', W', C]."""
    return keras.layers.AveragePooling2D(kernel_size, stride, padding.lower(), "channels_last", name=scope)(inputs)


def batch_norm_for_fc(
    inputs: Array, is_training: bool | None = None, bn_decay: Decay = None, scope: str | None = None
) -> Array:
    """Normalises each channel of [B, ..., C] over all other axes."""
    return layers.BatchNorm(bn_decay, is_training, name=scope)(inputs)


batch_norm_for_conv1d = batch_norm_for_conv2d = batch_norm_for_fc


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
