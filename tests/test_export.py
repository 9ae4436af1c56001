import json

import numpy as np
import pytest
from conftest import randomized

from pointnet_tf import PointNetError, get_model, tf_util
from pointnet_tf.cli import main
from pointnet_tf.graph.exported import RUNTIMES
from pointnet_tf.prediction.loading import from_keras, read_model
from pointnet_tf.serving.checked import export

onnxruntime = pytest.importorskip("onnxruntime")
litert = pytest.importorskip("ai_edge_litert.interpreter")

RNG = np.random.default_rng(0)
FORMS = {"model.onnx": "onnx", "model.tflite": "litert"}
OUTPUTS = ["logits", "probabilities", "class_id", "label", "global_feature"]


def serve(path, points):
    """As the docs load each, with nothing of ours."""
    if path.suffix == ".onnx":
        return dict(zip(OUTPUTS, onnxruntime.InferenceSession(path).run(OUTPUTS, {"points": points}), strict=True))
    outputs = litert.Interpreter(str(path)).get_signature_runner()(points=points)
    return {**outputs, "label": [label.decode() for label in outputs["label"]]}


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_int8_is_calibrated_on_the_runs_shards_and_stays_close(run, tmp_path, name):
    assert main(["export", f"--model_path={run}", f"--output={tmp_path / name}", "--quantize"]) == 0
    points = (np.random.default_rng(0).normal(size=(4, 32, 3)) * [1, 8, 1]).astype(np.float32)
    found, exact = serve(tmp_path / name, points), read_model(run).network(points)
    error = np.linalg.norm(found["global_feature"] - exact["global_feature"]) / np.linalg.norm(exact["global_feature"])
    assert 1e-4 < error < 0.1
    export(read_model(run), FORMS[name], whole := tmp_path / f"whole_{name}")
    kernel = next(op for op in read_model(run).network.operations if op.kind == "dense_max").params["kernel"].T
    assert kernel.tobytes() in whole.read_bytes() and kernel.tobytes() not in (tmp_path / name).read_bytes()


def test_int8_keeps_the_negative_values_of_leaky_relu(tmp_path):
    model = from_keras(randomized(get_model(3, model="pointnet_cls_basic", activation="leaky_relu")))
    clouds = np.random.default_rng(0).normal(size=(30, 70, 3)).astype(np.float32)
    export(model, "onnx", tmp_path / "model.onnx", clouds)
    found, exact = serve(tmp_path / "model.onnx", clouds)["global_feature"], model.network(clouds)["global_feature"]
    assert exact.min() < 0 and np.linalg.norm(found - exact) < 0.03 * np.linalg.norm(exact)


def test_an_int8_model_that_changes_the_answers_is_not_written(tmp_path, monkeypatch):
    model = get_model(
        9,
        model=lambda x, count: tf_util.fully_connected(
            tf_util.conv_max_pool(x, 64, "a"), count, "b", activation_fn=None
        ),
    )
    clouds = (RNG.normal(size=(90, 20, 3)) * RNG.uniform(0, 2, (90, 1, 3)) + RNG.normal(0, 2, (90, 1, 3))).astype("f")
    monkeypatch.setattr("pointnet_tf.serving.quantize.WEIGHT_LIMIT", 0.6)
    with pytest.raises(PointNetError, match=r"not written.*same class"):
        export(from_keras(randomized(model)), "onnx", tmp_path / "model.onnx", clouds)
    assert not list(tmp_path.iterdir())


def test_a_wrong_rule_is_caught_by_the_keras_model(run, tmp_path, monkeypatch):
    monkeypatch.setattr("pointnet_tf.graph.rules.EPSILON", 0.1)
    with pytest.raises(PointNetError, match="was not written"):
        export(read_model(run), "onnx", tmp_path / "model.onnx")


def test_an_export_that_disagrees_with_its_source_is_not_written(run, tmp_path, monkeypatch):
    monkeypatch.setitem(RUNTIMES, "onnx", lambda _: (lambda clouds: {"logits": np.zeros((len(clouds), 3))}, {}))
    (tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(PointNetError, match="was not written"):
        export(read_model(run), "onnx", tmp_path / "model.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_nothing_is_replaced_unasked_and_a_folder_of_other_things_never(run, tmp_path, capsys):
    command = ["export", f"--model_path={run}"]
    (tmp_path / "model.onnx").write_text("earlier")
    assert main([*command, f"--output={tmp_path / 'model.onnx'}"]) == 1
    assert main([*command, f"--output={tmp_path}", "--overwrite"]) == 1
    assert main([*command, f"--output={tmp_path / 'new'}", "--quantize"]) == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
    assert main([*command, f"--output={tmp_path / 'model.onnx'}", "--overwrite"]) == 0
    described = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(described["class_names"]) == ["flat", "round", "long"]
