"""A stored graph's operations in `keras.ops`, for the SavedModel and LiteRT."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from pointnet_tf.geometry import Array
from pointnet_tf.graph.runtime import Runtime
from pointnet_tf.nn import search


class KerasRuntime(Runtime):
    xp = ops

    def conv(self, net: Array, kernel: np.ndarray, bias: np.ndarray, strides: Sequence[int], padding: str) -> Array:
        return ops.conv(net, kernel, strides, padding, "channels_last") + bias

    def conv_transpose(
        self, net: Array, kernel: np.ndarray, bias: np.ndarray, strides: Sequence[int], crop: tuple[slice, ...]
    ) -> Array:
        return (
            ops.conv_transpose(net, kernel.swapaxes(-1, -2), strides, "valid", data_format="channels_last")[crop] + bias
        )

    def window(self, net: Array, reducer: str, size: Sequence[int], strides: Sequence[int], padding: str) -> Array:
        if len(size) < 3:
            return (ops.max_pool if reducer == "max" else ops.average_pool)(
                net, size, strides, padding, "channels_last"
            )
        # LiteRT has no 3D pooling, so this pools each plane and then along the first axis.
        batch, depth, *plane = ops.shape(net)
        net = self.window(ops.reshape(net, (-1, *plane)), reducer, size[1:], strides[1:], padding)
        _, height, width, channels = ops.shape(net)
        net = ops.reshape(net, (batch, depth, height * width, channels))
        net = self.window(net, reducer, (size[0], 1), (strides[0], 1), padding)
        return ops.reshape(net, (batch, ops.shape(net)[1], height, width, channels))


class TiledRuntime(KerasRuntime):
    """For XLA: takes the wide layers a cache-sized tile at a time, as training does."""

    def dense_max(self, net: Array, kernel: np.ndarray, bias: np.ndarray, key: int) -> Array:
        return search.largest(net, ops.transpose(kernel)) + bias
