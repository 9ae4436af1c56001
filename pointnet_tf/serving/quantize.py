"""Eight-bit forms of the wide layers, which are nine tenths of the work. Coordinates and all else stay float32."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pointnet_tf.errors import PointNetError
from pointnet_tf.graph.network import Network
from pointnet_tf.graph.runtime import Runtime

WEIGHT_LIMIT = 63  # with seven bits, processors without VNNI cannot overflow as they add pairs of products


@dataclass(frozen=True)
class QuantizedLayer:
    """With q = round(x / input_scale), the bytes clip(round((q @ kernel + bias) * kernel_scale), 0, 255) stand for
    `byte * output_scale + output_low`. Each channel has its own scales.

    The bytes cover only the range of a channel's max, since no lower value is ever used.
    """

    input_scale: np.ndarray
    input_zero: int  # added to q to make it a byte
    kernel: np.ndarray  # int8 [C, U]
    kernel_scale: np.ndarray
    bias: np.ndarray  # int32
    output_scale: np.ndarray
    output_low: np.ndarray


Quantized = Mapping[int, QuantizedLayer]  # by the `key` of a `dense_max`; empty for a float model


def fit_int8_ranges(network: Network, clouds: np.ndarray) -> Quantized:
    """Sets the ranges from what the network computes on these [S, N, C] clouds."""
    blocks = [op for op in network.operations if op.kind == "dense_max"]
    if not blocks:
        raise PointNetError(
            "--quantize needs a layer whose outputs go to a max over the points, and the model has none"
        )
    inputs, outputs = defaultdict(list), defaultdict(list)
    for cloud in clouds:
        tensors = Runtime().run([*blocks, *(op.inputs[0] for op in blocks)], {network.input: cloud[None]})
        for op, tops, net in zip(blocks, tensors, tensors[len(blocks) :], strict=False):
            inputs[op].append(np.abs(net).max(axis=(0, 1)))
            outputs[op].append(tops)

    headroom = 3 / len(clouds) ** 0.5  # the fewer the clouds, the farther new ones go beyond their range
    layers = {}
    for op in blocks:
        kernel, bias = op.params["kernel"], op.params["bias"]
        signed = op.inputs[0].kind != "relu" or op.inputs[0].params["slope"] > 0
        largest = np.max(inputs[op], axis=0) * (1 + headroom)
        input_scale = np.maximum(largest, largest.max() / 100 + 1e-12) / (127 if signed else 255)
        tops = np.concatenate(outputs[op])
        low, high = tops.min(axis=0), tops.max(axis=0)
        margin = headroom * (high - low) + 1e-3
        low = np.maximum(low - margin, 0) if op in network.rectified else low - margin
        output_scale = (np.maximum(high, low) + margin - low) / 255
        scaled = input_scale[:, None] * kernel / output_scale
        offset = (bias - low) / output_scale
        kernel_scale = np.maximum(np.abs(scaled).max(axis=0) / WEIGHT_LIMIT, np.abs(offset) / 2**30 + 1e-9)
        whole = np.round(scaled / kernel_scale).astype(np.int8)
        whole_bias = np.round(offset / kernel_scale).astype(np.int32)
        layers[op.params["key"]] = QuantizedLayer(
            input_scale, 128 * signed, whole, kernel_scale, whole_bias, output_scale, low
        )
    return layers
