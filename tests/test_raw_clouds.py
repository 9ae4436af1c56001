"""Exports give `predict`'s answer on raw clouds."""

import numpy as np
import pytest
import small_network
import tensorflow as tf
from conftest import randomized
from test_networks import assert_close, serve
from test_segment_networks import own_network

import pointnet_tf as pn
from pointnet_tf.data.clouds import load_cloud
from pointnet_tf.geometry import raw_clouds, sampling
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.prediction.loading import from_keras
from pointnet_tf.prediction.model import Model
from pointnet_tf.serving import onnx_model

NAMES = ["served", "model.onnx", "model.tflite"]


def egg(count, seed=0):
    xyz = np.random.default_rng(seed).normal(size=(count, 3))
    return (xyz / np.linalg.norm(xyz, axis=1, keepdims=True) * [1, 0.7, 0.5] + [3, 1, 2]).astype(np.float32)


def raw_batch(count):
    """A clean cloud, and then one with each fault."""
    batch = np.stack([egg(count, seed) for seed in range(7)])
    batch[1, :9, 1] = np.nan, np.inf, -np.inf, 3e38, *[np.nan] * 5
    batch[2, count // 3 :] = np.nan
    batch[3, ::2] = batch[3, 1]
    batch[4, 7] = 9
    batch[5, 1:5] = 0
    batch[6, :3] = 40 + batch[6, :3] / 100
    return batch


def model_of(**settings):
    return Model(from_keras(randomized(pn.get_model(3, num_point=200, **{"normalize": "sphere"} | settings))))


@pytest.mark.parametrize("name", NAMES)
def test_a_classifier(name, tmp_path):
    pn.export(model := model_of(model=small_network.get_model), path := tmp_path / name)
    for batch in (raw_batch(200), raw_batch(450), egg(20_000)[None]):
        expected = [one.logits for one in model.predict(batch)]
        assert_close(serve(path, batch)["logits"], expected, 0.02 if batch.shape[1] > sampling.POOL else 1e-4)
    batch = raw_batch(200)
    assert not np.allclose(model.stored.network(batch[3:])["logits"], serve(path, batch[3:])["logits"], atol=1e-3)
    batch[1], batch[2], batch[3, 1:] = np.nan, 0, np.nan
    logits = serve(path, batch)["logits"]
    assert np.isnan(logits).any(axis=1).tolist() == [False, True, *[False] * 5]
    assert_close(logits[0], model.stored.network(batch[:1])["logits"][0])
    for count in (1, 2, 5):
        assert np.isfinite(serve(path, egg(count)[None])["logits"]).all()


@pytest.mark.parametrize("name", NAMES)
def test_parts_keep_every_point(name, tmp_path):
    pn.export(model := model_of(model=own_network, task="parts"), tmp_path / name)
    for batch in (raw_batch(200), np.pad(raw_batch(200), [(0, 0), (200, 0), (0, 0)], constant_values=np.nan)[[0, 0]]):
        found, usable = serve(tmp_path / name, batch)["probabilities"], (np.abs(batch) < 1e9).all(axis=-1)
        expected = np.array([one.probabilities for one in model.predict(batch)])
        assert np.isfinite(found).all() and np.isclose(found, expected, atol=1e-4)[usable].mean() > 0.995


@pytest.mark.parametrize("name", NAMES)
def test_a_block_of_a_scene_ignores_padding_and_far_points(name, tmp_path):
    pn.export(model_of(model=own_network, task="scenes", normalize="none"), tmp_path / name)
    block = egg(300)
    padded = np.insert(block, [0] * 200 + [100] * 100, np.nan, axis=0)
    padded[0] = 500
    found = serve(tmp_path / name, padded[None])["logits"][0]
    assert_close(found[padded[:, 0] < 100], serve(tmp_path / name, block[None])["logits"][0])


def test_only_the_compiled_signature_needs_xla(tmp_path):
    pn.export(model_of(model=small_network.get_model), tmp_path / "served")
    loaded, outputs = tf.saved_model.load(tmp_path / "served"), []
    for name in ("serving_default", "compiled"):
        graph = loaded.signatures[name].graph.as_graph_def()
        flags = [one.attr["_XlaMustCompile"].b for one in graph.library.function if "_XlaMustCompile" in one.attr]
        assert any(flags) == (name == "compiled")
        outputs.append(loaded.signatures[name](points=raw_batch(90))["logits"])
    assert_close(*outputs)


@pytest.mark.parametrize("name", NAMES)
def test_a_minimal_export_has_no_label_and_no_cleaning(name, tmp_path):
    pn.export(model := model_of(model=small_network.get_model), tmp_path / name, minimal=True)
    outputs = serve(tmp_path / name, batch := raw_batch(450)[3:])
    assert "label" not in outputs
    assert_close(outputs["logits"], model.stored.network(batch)["logits"])


@pytest.mark.parametrize("seed", range(5))
def test_cleaning_keeps_the_points_that_a_file_keeps(seed):
    rng = np.random.default_rng(seed)
    cloud = egg(rng.integers(300, 3000), seed).astype(float)
    for fault in (np.nan, 0, cloud[0], 50):
        cloud[rng.integers(len(cloud), size=rng.integers(5, 40))] = fault
    spec = ModelSpec(("a",), num_point=256)
    expected = load_cloud(cloud, 256, normalize="none")
    found = raw_clouds.clean(cloud[None], spec).clouds[0].astype(np.float32)
    np.testing.assert_array_equal(np.unique(found, axis=0), np.unique(expected, axis=0))


def test_onnx_features_survive_a_runtime_that_rounds_its_products(tmp_path, monkeypatch):
    from onnx.reference import ReferenceEvaluator, op_run

    class MatMul(op_run.OpRun):
        def _run(self, *factors):
            if factors[0].dtype == np.float32:  # as TensorFloat-32 does
                factors = [((one.copy().view("u4") + 2**12) >> 13 << 13).view("f") for one in factors]
            return (np.matmul(*factors),)

    model, cloud, errors = model_of(model="pointnet_local", anchors=16).stored, egg(200)[None], []
    for _ in range(2):
        onnx_model.write(model, path := tmp_path / "model.onnx", {}, minimal=True)
        (found,) = ReferenceEvaluator(str(path), new_ops=[MatMul]).run(["global_feature"], {"points": cloud})
        errors.append(np.abs(found - model.network(cloud)["global_feature"]).max())
        monkeypatch.setattr("pointnet_tf.serving.onnx_products.InFloat64", lambda graph: graph)
    assert errors[0] < errors[1] / 10


@pytest.mark.parametrize("name", NAMES[1:])
def test_predict_and_evaluate_take_an_export(run, shards, tmp_path, name):
    pn.export(run, path := tmp_path / name)
    source, shipped, clouds = pn.load(run), pn.load(path), raw_batch(60)
    assert shipped.spec == source.spec
    assert_close(*([one.logits for one in model.predict(clouds)] for model in (shipped, source)), 1e-3)
    assert pn.evaluate(path, shards)["per_class"] == pn.evaluate(run, shards)["per_class"]
    with pytest.raises(pn.PointNetError, match="lacks the layers"):
        pn.export(path, tmp_path / "again")
    path.write_bytes(b"not a model")
    with pytest.raises(pn.PointNetError, match="cannot open"):
        pn.load(path)


@pytest.mark.parametrize("network", ["pointnet_local", own_network])
def test_a_scene_is_labelled_by_an_export(tmp_path, network):
    model = model_of(model=network, task="scenes", normalize="none")
    pn.export(model, tmp_path / "model.onnx")
    scene = np.random.default_rng(0).random((3000, 3)) * [1.9, 0.3, 1.9]
    found, expected = (one.predict(scene).probabilities for one in (pn.load(tmp_path / "model.onnx"), model))
    assert np.abs(found - expected).mean() < 0.2 * np.abs(expected - expected.mean(axis=0)).mean()
