import json

import numpy as np
import pytest
from conftest import randomized

from pointnet_tf import PointNetError, get_model
from pointnet_tf.cli import main
from pointnet_tf.export.checked import export
from pointnet_tf.inference import Network
from pointnet_tf.loading import read_model
from pointnet_tf.weights import StoredModel

onnxruntime = pytest.importorskip("onnxruntime")
litert = pytest.importorskip("ai_edge_litert.interpreter")

OUTPUTS = ["logits", "probabilities", "class_id", "label", "global_feature"]
MODELS = {
    "paper": {"normalize": "sphere"},
    "unusual": {"normalize": "box", "up_axis": "z", "channels": "xyz,normal,intensity", "activation": "leaky_relu"},
    "invariant": {"rotation_invariant": True, "model": "pointnet_cls_basic", "channels": "xyz,normal"},
}


def serve(path, points):
    """As the docs load each, with nothing of ours."""
    if path.suffix == ".onnx":
        return dict(zip(OUTPUTS, onnxruntime.InferenceSession(path).run(OUTPUTS, {"points": points}), strict=True))
    outputs = litert.Interpreter(str(path)).get_signature_runner()(points=points)
    return {**outputs, "label": [label.decode() for label in outputs["label"]]}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("form", "suffix"), [("onnx", ".onnx"), ("litert", ".tflite")])
def test_an_export_has_the_models_answers_at_any_size_and_offset(form, suffix, kind, tmp_path):
    source = randomized(get_model(class_names=["a", "椅子", "c"], num_point=64, **MODELS[kind]))
    export(StoredModel.from_keras(source), form, path := tmp_path / f"model{suffix}")
    points = np.random.default_rng(0).normal(size=(5, 51, source.input_shape[-1])).astype(np.float32)
    points[..., :3] = points[..., :3] * [30, 20, 10] + 100
    outputs, logits = serve(path, points), source(points).numpy()
    np.testing.assert_allclose(outputs["logits"], logits, atol=2e-3)
    np.testing.assert_allclose(outputs["probabilities"], np.exp(logits) / np.exp(logits).sum(1)[:, None], atol=1e-3)
    assert list(outputs["label"]) == [("a", "椅子", "c")[number] for number in logits.argmax(axis=1)]
    assert outputs["global_feature"].shape == (5, 1024)


@pytest.mark.parametrize("name", ["model.onnx", "model.tflite"])
def test_int8_is_calibrated_on_the_runs_shards_and_stays_close(run, tmp_path, name):
    assert main(["export", f"--model_path={run}", f"--output={tmp_path / name}", "--quantize"]) == 0
    points = (np.random.default_rng(0).normal(size=(4, 45, 3)) * [1, 8, 1]).astype(np.float32)
    found, exact = serve(tmp_path / name, points), Network.of(read_model(run))(points)
    error = np.linalg.norm(found["global_feature"] - exact["global_feature"]) / np.linalg.norm(exact["global_feature"])
    assert 1e-4 < error < 0.1
    assert (tmp_path / name).stat().st_size < 4 * 3_480_049 - 3 * 3 * 128 * 1024 * 0.8


def test_int8_keeps_the_negative_values_of_leaky_relu(tmp_path):
    model = StoredModel.from_keras(randomized(get_model(3, model="pointnet_cls_basic", activation="leaky_relu")))
    clouds = np.random.default_rng(0).normal(size=(30, 70, 3)).astype(np.float32)
    export(model, "onnx", tmp_path / "model.onnx", clouds)
    found, exact = serve(tmp_path / "model.onnx", clouds)["global_feature"], Network.of(model)(clouds)["global_feature"]
    assert exact.min() < 0 and np.linalg.norm(found - exact) < 0.03 * np.linalg.norm(exact)


def test_an_export_that_disagrees_with_its_source_is_not_written(run, tmp_path, monkeypatch):
    monkeypatch.setattr("pointnet_tf.export.onnx_model.runner", lambda _: lambda clouds: np.zeros((len(clouds), 3)))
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
