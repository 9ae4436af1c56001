"""A stored graph's operations as ONNX nodes.

Each pooling becomes a Scan over the clouds, with the layers before it inside, and with each cloud as an image
[1, C, N, 1]. Runtimes do best on convolutions, and one cloud's values stay in the cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pointnet_tf.graph.operations import POOLS, Op, in_order
from pointnet_tf.graph.runtime import Runtime
from pointnet_tf.serving.onnx_dynamic import DynamicGraph
from pointnet_tf.serving.onnx_graph import Graph, Value
from pointnet_tf.serving.onnx_products import with_whole_products
from pointnet_tf.serving.quantize import Quantized

_POOL = {"max": "Max", "mean": "Average"}
_PADDING = {"same": "SAME_UPPER", "valid": "VALID"}


class OnnxRuntime(Runtime):
    xp: DynamicGraph

    def __init__(self, quantized: Quantized) -> None:
        self.xp, self.quantized = DynamicGraph(), quantized

    def inputs_of(self, op: Op) -> Sequence[Op]:
        """A pooling reads what its per-point ancestors read: the features, and tensors such as transforms."""
        if op.kind not in POOLS:
            return op.inputs
        outside = {"input", "features"}
        ancestors = in_order(op.inputs, (), lambda one: one.inputs if one.per_point and one.kind not in outside else ())
        return [one for one in ancestors if not one.per_point or one.kind in outside]

    def compute(self, op: Op, inputs: list[Value]) -> Value:
        if op.kind not in POOLS:
            return super().compute(op, inputs)
        body = _OneCloud(self.quantized)

        def pooled(xp: Graph, *parts: Value) -> Value:
            known = {source: xp.expand_dims(part, 0) for source, part in zip(self.inputs_of(op), parts, strict=True)}
            return xp.reshape(body.run([op], known)[0], [-1])

        return self.xp.each_cloud(pooled, inputs, body.xp)

    def features(self, clouds: Value, compute: Callable[..., Value]) -> Value:
        return with_whole_products(self.xp, compute, clouds)

    def relu(self, net: Value, slope: float) -> Value:
        operator, options = ("LeakyRelu", {"alpha": float(slope)}) if slope else ("Relu", {})
        return self.xp.node(operator, [net], net.example, **options)

    def reshape(self, net: Value, shape: tuple[int, ...]) -> Value:
        return self.xp.node("Reshape", [net, [0, *shape]], Runtime().reshape(net.example, shape))  # 0 keeps a size

    def conv(self, net: Value, kernel: np.ndarray, bias: np.ndarray, strides: Sequence[int], padding: str) -> Value:
        example = Runtime().conv(net.example, kernel, bias, strides, padding)
        weights = [np.moveaxis(kernel, (-1, -2), (0, 1)), bias]
        return self._channels_first("Conv", net, weights, example, strides=strides, auto_pad=_PADDING[padding])

    def conv_transpose(
        self, net: Value, kernel: np.ndarray, bias: np.ndarray, strides: Sequence[int], crop: tuple[slice, ...]
    ) -> Value:
        example = Runtime().conv_transpose(net.example, kernel, bias, strides, ())
        weights = [np.moveaxis(kernel, (-2, -1), (0, 1)), bias]
        return self._channels_first("ConvTranspose", net, weights, example, strides=strides)[crop]

    def window(self, net: Value, reducer: str, size: Sequence[int], strides: Sequence[int], padding: str) -> Value:
        example, operator = Runtime().window(net.example, reducer, size, strides, padding), f"{_POOL[reducer]}Pool"
        options = {"kernel_shape": size, "strides": strides, "auto_pad": _PADDING[padding]}
        return self._channels_first(operator, net, [], example, **options)

    def _channels_first(self, operator: str, net: Value, weights: list, example: np.ndarray, **options: Any) -> Value:
        axes = range(1, len(net.shape) - 1)
        net = self.xp.transpose(net, (0, len(net.shape) - 1, *axes))
        net = self.xp.node(operator, [net, *weights], np.moveaxis(example, -1, 1), **options)
        return self.xp.transpose(net, (0, *(axis + 1 for axis in axes), 1))


class _Image(Value):
    """A [1, N, C] tensor that is held as [1, C, N, 1]."""


class _OneCloud(OnnxRuntime):
    """The body of a Scan. Dense layers and ReLUs take and give images, and other operations get points again."""

    def inputs_of(self, op: Op) -> Sequence[Op]:
        return op.inputs

    def compute(self, op: Op, inputs: list[Value]) -> Value:
        xp = self.xp
        if op.kind not in ("dense", "dense_max", "relu"):
            inputs = [xp.swapaxes(xp.squeeze(x, 3), 1, 2) if isinstance(x, _Image) else x for x in inputs]
        result = Runtime.compute(self, op, inputs)
        return _Image(**vars(result)) if op.kind == "relu" and isinstance(inputs[0], _Image) else result

    def dense(self, net: Value, transform: Value | None = None, *, kernel: np.ndarray, bias: np.ndarray) -> Value:
        xp = self.xp
        if len(net.shape) != 3 and not isinstance(net, _Image):
            return super().dense(net, transform, kernel=kernel, bias=bias)
        image = self._image(net)
        if transform is not None:
            image = xp.expand_dims(xp.matmul(xp.swapaxes(transform, 1, 2), xp.squeeze(image, 3)), 3)
        return _Image(**vars(xp.node("Conv", [image, kernel.T[..., None, None], bias], _example(image, len(bias)))))

    def dense_max(self, net: Value, kernel: np.ndarray, bias: np.ndarray, key: int) -> Value:
        xp = self.xp
        if key not in self.quantized:
            products = self.dense(net, kernel=kernel, bias=bias)
            return xp.node("GlobalMaxPool", [products], products.example[:, :, :1])
        net, layer, one = self._image(net), self.quantized[key], np.float32(1)
        zero, example = np.uint8(layer.input_zero), _example(net, len(layer.bias))
        net = xp.node("QuantizeLinear", [net, layer.input_scale, np.full(net.shape[1], zero)], net.example, axis=1)
        weights = [layer.kernel.T[..., None, None], layer.kernel_scale, np.zeros(len(layer.bias), np.int8)]
        net = xp.node("QLinearConv", [net, one, zero, *weights, one, np.uint8(0), layer.bias], example)
        # ONNX Runtime has a quick max of bytes only as a pooling of fixed size, so that does most of it.
        for _ in range(2):
            net = xp.node("MaxPool", [net], example, kernel_shape=[32, 1], strides=[32, 1], pads=[0, 0, 31, 0])
        top = xp.reshape(xp.max(xp.cast(net, "float32"), axis=2), [-1])
        return top * layer.output_scale + layer.output_low

    def _image(self, net: Value) -> Value:
        return net if isinstance(net, _Image) else self.xp.expand_dims(self.xp.swapaxes(net, 1, 2), 3)


def _example(image: Value, channels: int) -> np.ndarray:
    return np.zeros((1, channels, *image.shape[2:]), np.float32)
