"""Computes operations with NumPy. The exports and XLA subclass it, with another `xp` and their own fast forms."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pointnet_tf.geometry import Array
from pointnet_tf.graph.operations import Op, in_order


class Runtime:
    """Each kind of operation is a method, which takes the tensors of its inputs and then its parameters."""

    xp: Any = np

    def run(self, wanted: Sequence[Op], known: Mapping[Op, Array]) -> list[Array]:
        """Each tensor is dropped after its last use, so that the next one can have its memory."""
        tensors, order = dict(known), {op: self.inputs_of(op) for op in in_order(wanted, known, self.inputs_of)}
        last_reader = {source: op for op, sources in order.items() for source in sources if source not in wanted}
        for op, sources in order.items():
            tensors[op] = self.compute(op, [tensors[source] for source in sources])
            for source in sources:
                if last_reader.get(source) is op:
                    tensors.pop(source, None)
        return [tensors[op] for op in wanted]

    def inputs_of(self, op: Op) -> Sequence[Op]:
        return op.inputs

    def compute(self, op: Op, inputs: list[Array]) -> Array:
        return getattr(self, op.kind)(*inputs, **op.params)

    def function(self, *inputs: Array, compute: Callable[..., Array]) -> Array:
        return compute(self.xp, *inputs)

    def features(self, clouds: Array, compute: Callable[..., Array]) -> Array:
        """A function that prepares whole clouds for the first layer."""
        return compute(self.xp, clouds)

    def keras(self, *inputs: Array, call: Callable[..., list[Array]]) -> list[Array]:
        """A layer that Keras itself runs."""
        return call(*inputs)

    def dense(self, net: Array, transform: Array = None, *, kernel: np.ndarray, bias: np.ndarray) -> Array:
        if transform is not None:  # (xT)W = x(TW), and W is smaller than x
            kernel = self.xp.matmul(transform, kernel)
        return self.xp.matmul(net, kernel) + bias

    def dense_max(self, net: Array, kernel: np.ndarray, bias: np.ndarray, key: int) -> Array:
        """[B, N, C] -> [B, U]: a dense layer and its max over the points. `key` tells such blocks apart."""
        if self.xp is np:  # a cloud at a time, whose products stay in the cache
            return np.stack([(cloud @ kernel).max(axis=0) for cloud in net]) + bias
        return self.xp.max(self.xp.matmul(net, kernel), axis=1) + bias

    def relu(self, net: Array, slope: float) -> Array:
        return self.xp.maximum(net, slope * net if slope else 0.0)

    def pool(self, net: Array, reducer: str) -> Array:
        return getattr(self.xp, reducer)(net, axis=1)

    def reshape(self, net: Array, shape: tuple[int, ...]) -> Array:
        """Of all but the batch axis."""
        return self.xp.reshape(net, (self.xp.shape(net)[0], *shape))

    def conv(self, net: Array, kernel: np.ndarray, bias: np.ndarray, strides: Sequence[int], padding: str) -> Array:
        windows = _windows(net, kernel.shape[:-2], strides, padding, 0)
        return np.tensordot(windows, np.moveaxis(kernel, -2, 0), kernel.ndim - 1) + bias

    def conv_transpose(
        self, net: Array, kernel: np.ndarray, bias: np.ndarray, strides: Sequence[int], crop: tuple[slice, ...]
    ) -> Array:
        reach = (np.array(net.shape[1:-1]) - 1) * strides + 1
        result = np.zeros((len(net), *(reach + kernel.shape[:-2] - 1), len(bias)), np.float32)
        for offsets in np.ndindex(kernel.shape[:-2]):
            result[:, *map(slice, offsets, reach + offsets, strides)] += net @ kernel[offsets]
        return result[crop] + bias

    def window(self, net: Array, reducer: str, size: Sequence[int], strides: Sequence[int], padding: str) -> Array:
        """Max or average pooling, which leaves any padding out."""
        axes = tuple(range(-len(size), 0))
        if reducer == "max":
            return _windows(net, size, strides, padding, -np.inf).max(axis=axes)
        total, count = (
            _windows(x, size, strides, padding, 0).sum(axis=axes) for x in (net, np.ones_like(net[..., :1]))
        )
        return total / count


def _windows(net: np.ndarray, size: Sequence[int], strides: Sequence[int], padding: str, filling: float) -> np.ndarray:
    """[B, *lengths, C] -> [B, *places, C, *size]. SAME padding puts the larger half at the end, as TensorFlow does."""
    if padding == "same":
        extra = np.maximum(np.array(size) - 1 - (np.array(net.shape[1:-1]) - 1) % strides, 0)
        net = np.pad(net, [(0, 0), *zip(extra // 2, extra - extra // 2, strict=True), (0, 0)], constant_values=filling)
    windows = sliding_window_view(net, size, tuple(range(1, len(size) + 1)))  # type: ignore[call-overload]
    return windows[:, *(slice(None, None, step) for step in strides)]
