"""The ONNX model: `points` float32 [batch, points, C] in, and the SavedModel's outputs."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from pointnet_tf import __version__
from pointnet_tf.graph.exported import description
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.serving.onnx_graph import Value
from pointnet_tf.serving.onnx_runtime import OnnxRuntime
from pointnet_tf.serving.quantize import Quantized
from pointnet_tf.serving.signature import Outputs, on_raw_clouds
from pointnet_tf.tasks import task_of

OPSET, IR_VERSION = 18, 8


def write(model: StoredModel, path: Path, quantized: Quantized, minimal: bool = False) -> None:
    spec, task, runtime = model.spec, task_of(model.spec), OnnxRuntime(quantized)
    graph = runtime.xp
    points = graph.input(model.network.example, "points")

    def network(clouds: Value) -> Outputs:
        return model.network(dataclasses.replace(clouds, example=points.example), runtime)

    raw = np.random.default_rng(0).random((1, 40, points.shape[2]), np.float32)
    raw[0, :2, 0] = np.nan, 100  # so that every loop has something to do as it is recorded
    with np.errstate(all="ignore"):
        outputs = network(points) if minimal else on_raw_clouds(model, network, Value(graph, "points", raw), graph)
        outputs = task.heads(outputs, graph)
    for name, (head, words) in {} if minimal else task.text_heads.items():
        texts = np.array(words, object)
        outputs[name] = graph.node("Gather", [texts, outputs[head]], texts[outputs[head].example])
    order = sorted(outputs, key=lambda name: {"global_feature": 1, "known": 2}.get(name, 0))  # some unpack by place
    free_axes = ["batch", *["num_points"] * (not model.input_shape[1])]
    proto = helper.make_model(
        graph.finish({name: outputs[name] for name in order}, free_axes, 1 + spec.labels_points),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="pointnet-tf",
        producer_version=__version__,
    )
    helper.set_model_props(proto, {name: json.dumps(value) for name, value in description(model).items()})
    onnx.checker.check_model(proto)
    path.write_bytes(proto.SerializeToString())
