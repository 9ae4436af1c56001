"""The LiteRT model, with the SavedModel's signature."""

import contextlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import ops

from pointnet_tf import inference
from pointnet_tf.export import saved_model
from pointnet_tf.export.quantize import Quantized
from pointnet_tf.geometry import Array
from pointnet_tf.weights import StoredModel


class _LiteNetwork(inference.Network):
    def __init__(self, model: StoredModel, quantized: Quantized) -> None:
        super().__init__(model.spec, inference.fold(model.weights), ops)
        self.quantized = quantized

    def wide(self, net: Array, scope: str) -> Array:
        if scope not in self.quantized:
            return super().wide(net, scope)
        # The converter makes what lies between such marks an integer layer, and leaves the rest as it is.
        layer, mark = self.quantized[scope], tf.quantization.fake_quant_with_min_max_args
        net = mark(net / layer.input_scale, -layer.input_zero, 255 - layer.input_zero)
        reach = 127 * layer.kernel_scale
        kernel = tf.quantization.fake_quant_with_min_max_vars_per_channel(
            (layer.kernel * layer.kernel_scale)[None, None], -reach, reach, narrow_range=True
        )
        bias = (layer.bias * layer.kernel_scale).astype(np.float32)
        products = mark(tf.nn.conv2d(tf.expand_dims(net, 1), kernel, 1, "VALID") + bias, 0, 255)
        return tf.reduce_max(products, axis=(1, 2)) * layer.output_scale + layer.output_low


def write(model: StoredModel, path: Path, quantized: Quantized) -> None:
    network = _LiteNetwork(model, quantized)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        saved_model.save_serving(model.spec, lambda points: saved_model.numbers(network(points)), folder)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if quantized:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        path.write_bytes(converter.convert())


def runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Loads an export as its users do, and returns a function from clouds to logits."""
    serve = Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda clouds: serve(points=clouds)["logits"]
