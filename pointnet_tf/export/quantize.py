"""Eight-bit forms of the wide layers, which are nine tenths of the work. Coordinates and all else stay float32."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pointnet_tf import inference
from pointnet_tf.geometry.spec import NEGATIVE_SLOPES
from pointnet_tf.weights import StoredModel

WEIGHT_LIMIT = 63  # with seven bits, processors without VNNI cannot overflow as they add pairs of products


@dataclass(frozen=True)
class QuantizedLayer:
    """With q = round(x / input_scale), the bytes clip(round((q @ kernel + bias) * kernel_scale), 0, 255) stand for
    `byte * output_scale + output_low`. Each channel has its own scales.

    The bytes cover only the range of a channel's max, since no lower value is ever used.
    """

    input_scale: np.ndarray
    input_zero: int  # added to q to make it a byte
    kernel: np.ndarray  # int8 [128, 1024]
    kernel_scale: np.ndarray
    bias: np.ndarray  # int32
    output_scale: np.ndarray
    output_low: np.ndarray


Quantized = Mapping[str, QuantizedLayer]  # by scope; empty for a float model


def calibrate(model: StoredModel, clouds: np.ndarray) -> Quantized:
    """Sets the ranges from what the model computes on these [S, N, C] clouds."""
    inputs, outputs = defaultdict(list), defaultdict(list)

    class Observer(inference.Network):
        def wide(self, net: np.ndarray, scope: str) -> np.ndarray:
            inputs[scope].append(np.abs(net).max(axis=(0, 1)))
            outputs[scope].append(super().wide(net, scope))
            return outputs[scope][-1]

    network = Observer.of(model)
    for cloud in clouds:
        network(cloud[None])

    signed = NEGATIVE_SLOPES[model.spec.activation] > 0
    headroom = 3 / len(clouds) ** 0.5  # the fewer the clouds, the farther new ones go beyond their range
    layers = {}
    for scope in inputs:
        kernel, bias = network.folded[scope]
        largest = np.max(inputs[scope], axis=0) * (1 + headroom)
        input_scale = np.maximum(largest, largest.max() / 100 + 1e-12) / (127 if signed else 255)
        tops = np.concatenate(outputs[scope])
        low, high = tops.min(axis=0), tops.max(axis=0)
        margin = headroom * (high - low) + 1e-3
        low = low - margin if signed else np.maximum(low - margin, 0)
        output_scale = (np.maximum(high, low) + margin - low) / 255
        scaled = input_scale[:, None] * kernel / output_scale
        offset = (bias - low) / output_scale
        kernel_scale = np.maximum(np.abs(scaled).max(axis=0) / WEIGHT_LIMIT, np.abs(offset) / 2**30 + 1e-9)
        whole = np.round(scaled / kernel_scale).astype(np.int8)
        whole_bias = np.round(offset / kernel_scale).astype(np.int32)
        layers[scope] = QuantizedLayer(input_scale, 128 * signed, whole, kernel_scale, whole_bias, output_scale, low)
    return layers
