"""The LiteRT model, with the SavedModel's signature."""

import contextlib
import io
import json
import re
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.lite.python.convert_phase import ConverterError

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array
from pointnet_tf.graph.exported import DESCRIPTION_FILE, description
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.nn.runtime import KerasRuntime
from pointnet_tf.serving import saved_model
from pointnet_tf.serving.quantize import Quantized


class _WithoutLoops:
    """`keras.ops`, but for the loop over clouds, which LiteRT cannot hold at a free size."""

    def __getattr__(self, name: str) -> Callable:
        return getattr(KerasRuntime.xp, name)

    def each_cloud(self, function: Callable, batches: Sequence[Array]) -> Array:
        return function(self, *batches)


class _LiteRuntime(KerasRuntime):
    xp = _WithoutLoops()

    def __init__(self, quantized: Quantized) -> None:
        self.quantized = quantized

    def dense_max(self, net: Array, kernel: np.ndarray, bias: np.ndarray, key: int) -> Array:
        if key not in self.quantized:
            return super().dense_max(net, kernel, bias, key)
        # The converter makes what lies between such marks an integer layer, and leaves the rest as it is.
        layer, mark = self.quantized[key], tf.quantization.fake_quant_with_min_max_args
        net = mark(net / layer.input_scale, -layer.input_zero, 255 - layer.input_zero)
        reach = 127 * layer.kernel_scale
        kernel = tf.quantization.fake_quant_with_min_max_vars_per_channel(
            (layer.kernel * layer.kernel_scale)[None, None], -reach, reach, narrow_range=True
        )
        bias = (layer.bias * layer.kernel_scale).astype(np.float32)
        products = mark(tf.nn.conv2d(tf.expand_dims(net, 1), kernel, 1, "VALID") + bias, 0, 255)
        return tf.reduce_max(products, axis=(1, 2)) * layer.output_scale + layer.output_low


def write(model: StoredModel, path: Path, quantized: Quantized, minimal: bool = False) -> None:
    runtime = _LiteRuntime(quantized)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        saved_model.save(model, {"serving_default": lambda clouds: model.network(clouds, runtime)}, folder, minimal)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        if quantized:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        try:
            path.write_bytes(converter.convert())
        except ConverterError as error:
            lacking = re.search(r"TF Select ops: (.*)", str(error))
            raise PointNetError(
                f"LiteRT cannot hold this model: it lacks {lacking[1] if lacking else error}"
            ) from error
    with zipfile.ZipFile(path, "a") as attached:  # where LiteRT's own tools keep a model's files
        attached.writestr(DESCRIPTION_FILE, json.dumps(description(model)))
