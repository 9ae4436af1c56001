"""The ONNX model: `points` float32 [batch, points, C] in, and the SavedModel's five outputs."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from pointnet_tf import __version__, geometry, inference
from pointnet_tf.export.onnx_graph import Graph, Value
from pointnet_tf.export.quantize import Quantized
from pointnet_tf.geometry.spec import NEGATIVE_SLOPES, ModelSpec
from pointnet_tf.inference import Folded, Network, Stage, Transforms
from pointnet_tf.weights import StoredModel

OPSET, IR_VERSION = 18, 8


class _OnnxNetwork(Network):
    """Scans over the clouds, each as an image [1, C, N, 1]: runtimes do best on convolutions, and in cache."""

    xp: Graph

    def __init__(self, spec: ModelSpec, folded: Folded, quantized: Quantized) -> None:
        super().__init__(spec, folded, Graph())
        self.quantized = quantized

    def pool(self, stage: Stage, points: Value, transforms: Transforms) -> Value:
        body, scanned = _OnnxNetwork(self.spec, self.folded, self.quantized), [points, *transforms.values()]
        cloud, *matrices = (body.xp.input(value.example[0]) for value in scanned)
        top = body.wide(*stage(body, body.xp.expand_dims(cloud, 0), dict(zip(transforms, matrices, strict=True))))
        graph = body.xp.finish({f"{top.name}_pooled": top})
        return self.xp.node("Scan", scanned, [top.example] * points.shape[0], body=graph, num_scan_inputs=len(scanned))

    def layer(self, net: Value, scope: str, transform: Value | None = None) -> Value:
        xp = self.xp
        if len(net.shape) == 2:
            return super().layer(net, scope)
        if len(net.shape) == 3:
            net = xp.expand_dims(xp.swapaxes(net, 1, 2), 3)
        if transform is not None:
            net = xp.expand_dims(xp.matmul(xp.swapaxes(transform, 0, 1), xp.squeeze(net, 3)), 3)
        return self.activate(self._conv(net, scope))

    def wide(self, net: Value, scope: str) -> Value:
        xp = self.xp
        if scope not in self.quantized:
            products = self._conv(net, scope)
            return xp.reshape(xp.node("GlobalMaxPool", [products], products.example[:, :, :1]), [-1])
        layer, one = self.quantized[scope], np.float32(1)
        zero, example = np.uint8(layer.input_zero), _example(net, len(layer.bias))
        net = xp.node("QuantizeLinear", [net, layer.input_scale, np.full(net.shape[1], zero)], net.example, axis=1)
        weights = [layer.kernel.T[..., None, None], layer.kernel_scale, np.zeros(len(layer.bias), np.int8)]
        net = xp.node("QLinearConv", [net, one, zero, *weights, one, np.uint8(0), layer.bias], example)
        # ONNX Runtime has a quick max of bytes only as a pooling of fixed size, so that does most of it.
        for _ in range(2):
            net = xp.node("MaxPool", [net], example, kernel_shape=[32, 1], strides=[32, 1], pads=[0, 0, 31, 0])
        top = xp.reshape(xp.max(xp.node("Cast", [net], example, to=onnx.TensorProto.FLOAT), axis=2), [-1])
        return top * layer.output_scale + layer.output_low

    def activate(self, net: Value) -> Value:
        slope = NEGATIVE_SLOPES[self.spec.activation]
        return (
            self.xp.node("LeakyRelu", [net], net.example, alpha=slope)
            if slope
            else self.xp.node("Relu", [net], net.example)
        )

    def _conv(self, image: Value, scope: str) -> Value:
        kernel, bias = self.folded[scope]
        return self.xp.node("Conv", [image, kernel.T[..., None, None], bias], _example(image, len(bias)))


def _example(image: Value, channels: int) -> np.ndarray:
    return np.zeros((1, channels, *image.shape[2:]), np.float32)


def write(model: StoredModel, path: Path, quantized: Quantized) -> None:
    spec = model.spec
    network = _OnnxNetwork(spec, inference.fold(model.weights), quantized)
    graph = network.xp
    results = network(graph.input(np.zeros((1, 2, geometry.width(spec.channels)), np.float32), "points"))
    logits = results["logits"]
    class_id = graph.node("ArgMax", [logits], np.zeros(1, np.int64), axis=1, keepdims=0)
    names = np.array(spec.class_names, object)
    outputs = {
        "logits": logits,
        "probabilities": graph.node("Softmax", [logits], logits.example),
        "class_id": class_id,
        "label": graph.node("Gather", [names, class_id], names[:1]),
        "global_feature": results["global_feature"],
    }
    proto = helper.make_model(
        graph.finish(outputs, ["batch", "num_points"]),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="pointnet-tf",
        producer_version=__version__,
    )
    described = ("class_names", "channels", "num_point", "up_axis", "normalize", "value_ranges")
    helper.set_model_props(proto, {name: json.dumps(getattr(spec, name)) for name in described})
    onnx.checker.check_model(proto)
    path.write_bytes(proto.SerializeToString())


def runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Loads an export as its users do, and returns a function from clouds to logits."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda clouds: session.run(["logits"], {"points": clouds})[0]
