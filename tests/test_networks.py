"""Whatever is derived from a stored graph gives the answers of the Keras model itself."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import randomized, run_python
from keras import layers, ops
from networks import MODELS, mean_pooling

import pointnet_tf as pn
from pointnet_tf import PointNetError
from pointnet_tf.cli import main
from pointnet_tf.prediction.loading import from_keras
from pointnet_tf.serving import checked
from pointnet_tf.tasks import task_of
from pointnet_tf.training.transfer import transfer


def assert_close(found, expected, tolerance=1e-4):
    np.testing.assert_allclose(found, expected, atol=tolerance * np.abs(expected).max())


def rounding_of(model):
    """Local features are differences of float32 sums, which each runtime adds up in its own order."""
    return 3e-4 if model.spec.rotation_invariant or model.spec.is_local else 1e-4


def clouds(model, count=None):
    _, fixed, width = model.input_shape
    rng = np.random.default_rng(0)
    points = rng.random((5, fixed or count, width), np.float32)
    points[..., :3] *= rng.uniform(0.5, 3, (5, 1, 3))
    return points


def serve(path, points):
    """As the manual loads each export, with nothing of ours."""
    if path.suffix == ".onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        return dict(
            zip([one.name for one in session.get_outputs()], session.run(None, {"points": points}), strict=True)
        )
    if path.suffix == ".tflite":
        outputs = (
            pytest.importorskip("ai_edge_litert.interpreter")
            .Interpreter(str(path))
            .get_signature_runner()(points=points)
        )
    else:
        loaded = tf.saved_model.load(str(path))
        outputs = {name: value.numpy() for name, value in loaded.signatures["serving_default"](points=points).items()}
    return {name: [text.decode() for text in value] if name == "label" else value for name, value in outputs.items()}


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    """A Keras model, and what `load` makes of its file."""
    model, path = randomized(MODELS[request.param]()), tmp_path_factory.mktemp("model") / "model.keras"
    model.save(path)
    return model, pn.load(path)


def test_predict_and_evaluate_give_the_logits_of_keras(saved):
    model, loaded = saved
    assert not loaded.stored.network.without_rule
    sources, labels = clouds(model, 60), np.arange(5) % 3
    logits = model(np.stack([loaded.load_cloud(source) for source in sources])).numpy()
    loss = np.mean(keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True)) + float(
        sum(model.losses)
    )
    assert_close([result.logits for result in loaded.predict(sources)], logits, rounding_of(loaded))
    scores = pn.evaluate(loaded, (sources, labels), batch_size=3)
    assert (scores["loss"], scores["accuracy"]) == pytest.approx((loss, np.mean(logits.argmax(1) == labels)), rel=1e-4)


@pytest.mark.parametrize("name", ["served", "model.onnx", "model.tflite"])
def test_an_export_gives_the_logits_of_keras_at_any_size(saved, name, tmp_path, monkeypatch):
    (model, loaded), points = saved, clouds(saved[0], 33)
    monkeypatch.setattr(checked, "_random_batches", lambda _: [clouds(model, 40)[:1]])  # one size fewer to compile
    monkeypatch.setattr(checked, "to_keras", lambda _: model)
    pn.export(loaded, tmp_path / name)
    outputs, logits = serve(tmp_path / name, points), model(points).numpy()
    tolerance = rounding_of(loaded)
    assert_close(outputs["logits"], logits, tolerance)
    np.testing.assert_allclose(outputs["probabilities"], ops.softmax(logits / loaded.spec.temperature), atol=tolerance)
    np.testing.assert_array_equal(outputs.get("known"), task_of(loaded.spec).known(logits), strict=True)
    assert outputs["class_id"].tolist() == logits.argmax(axis=1).tolist() and outputs["class_id"].dtype == np.int64
    assert list(outputs["label"]) == [loaded.class_names[number] for number in outputs["class_id"]]
    assert_close(outputs["global_feature"], loaded.stored.network(points)["global_feature"], tolerance)


class Attention(layers.Layer):
    def build(self, shape):
        self.query = self.add_weight((shape[-1], 1), name="kernel")

    def call(self, net):
        return ops.sum(net * ops.softmax(ops.matmul(net, self.query), axis=1), axis=1)


def plain(pool, last=None):
    points = keras.Input((None, 3))
    feature = pool(layers.Dense(8)(points))
    return randomized(keras.Model(points, (last or layers.Dense(3))(feature))), keras.Model(points, feature)


@pytest.mark.parametrize(
    "pool",
    [
        lambda net: Attention(name="odd")(net),
        lambda net: ops.max(layers.Conv1D(8, 3, dilation_rate=2, name="odd")(net), axis=1),
        lambda net: layers.GlobalAveragePooling1D()(layers.Masking(0.0, name="odd")(ops.relu(net[..., :1]))),
    ],
    ids=["class", "option", "mask"],
)
def test_a_layer_without_a_rule_runs_in_keras_and_is_refused_by_name_elsewhere(pool, tmp_path):
    (model, feature), points = plain(pool), np.random.default_rng(0).normal(size=(2, 45, 3)).astype(np.float32)
    model.save(tmp_path / "model.keras")
    loaded = pn.load(tmp_path / "model.keras")
    result, cloud = loaded.predict(points[0]), loaded.load_cloud(points[0])[None]
    assert_close(result.logits, model(cloud)[0])
    assert_close(result.global_feature, feature(cloud)[0])
    assert pn.evaluate(loaded, (points[:1], [result.label]))["loss"] == pytest.approx(-np.log(result.probability), 1e-4)
    pn.export(loaded, tmp_path / "served")
    assert_close(serve(tmp_path / "served", points)["logits"], model(points))
    for name in ("model.onnx", "model.tflite"):
        with pytest.raises(PointNetError, match="odd"):
            pn.export(loaded, tmp_path / name)


@pytest.mark.parametrize(
    "last", [lambda: layers.Dense(3, "softmax"), lambda: keras.Sequential([layers.Dense(3), layers.Softmax()])]
)
def test_a_final_softmax_is_not_applied_twice(last, tmp_path):
    (model, _), points = (
        plain(layers.GlobalMaxPooling1D(), last()),
        np.random.default_rng(0).normal(size=(1, 45, 3)).astype(np.float32),
    )
    model.save(tmp_path / "model.keras")
    loaded = pn.load(tmp_path / "model.keras")
    assert loaded.predict(points[0]).probability == pytest.approx(
        np.max(model(loaded.load_cloud(points[0])[None])), 1e-4
    )
    pn.export(loaded, tmp_path / "model.onnx")
    assert_close(serve(tmp_path / "model.onnx", points)["probabilities"], model(points))


def test_opening_a_model_runs_no_code_from_it(tmp_path):
    plain(layers.Lambda(lambda net: ops.max(net, axis=1), name="pool"))[0].save(tmp_path / "lambda.keras")
    with pytest.raises(PointNetError, match="Lambda"):
        pn.load(tmp_path / "lambda.keras")
    (tmp_path / "trap.py").write_text("open('sprung', 'w')")
    plain(Attention())[0].save(tmp_path / "model.keras")
    with zipfile.ZipFile(tmp_path / "model.keras") as whole, zipfile.ZipFile(tmp_path / "trap.keras", "w") as changed:
        for name in whole.namelist():
            changed.writestr(name, whole.read(name).replace(b'"test_networks"', b'"trap"'))
    np.save(tmp_path / "cloud.npy", np.eye(3))
    unset = dict.fromkeys(("TF_CPP_MIN_LOG_LEVEL", "TF_ENABLE_ONEDNN_OPTS"))
    done = run_python("-m", "pointnet_tf", "predict", "cloud.npy", "--model_path=trap.keras", cwd=tmp_path, env=unset)
    (line,) = done.stderr.splitlines()  # and none of TensorFlow's notices
    assert "the class Attention" in line and not (tmp_path / "sprung").exists()


def test_the_commands_take_a_plain_model_with_more_channels(tmp_path, capsys):
    model = keras.Sequential(
        [keras.Input((None, 6)), layers.Dense(8), layers.GlobalAveragePooling1D(), layers.Dense(2)]
    )
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "cloud.npy", np.random.default_rng(0).random((50, 6)))
    words = [str(tmp_path / "cloud.npy"), f"--model_path={tmp_path / 'model.keras'}"]
    assert main(["predict", *words]) == 1 and "--channels" in capsys.readouterr().err
    assert main(["predict", *words, "--channels=xyz,rgb", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["label"] in "01"
    assert main(["visualize", *words, "--channels=xyz,rgb", f"--output={tmp_path / 'out.png'}"]) == 0
    assert "50 critical points" in capsys.readouterr().out


def test_a_model_whose_output_is_not_one_row_of_logits_is_refused(tmp_path):
    invariant = pn.get_model(3, model=mean_pooling, rotation_invariant=True)
    pooled = layers.GlobalMaxPooling1D()(points := keras.Input((None, 3)))
    models = {
        "MeanOverPoses": keras.Model(invariant.input, invariant.get_layer("fc").output),
        "probabilities": keras.Model(points, layers.Activation("linear")(layers.Dense(3, "softmax")(pooled))),
        "found .B, 1.": keras.Model(points, layers.Dense(1, "sigmoid")(pooled)),
    }
    for words, model in models.items():
        model.save(tmp_path / "model.keras")
        with pytest.raises(PointNetError, match=words):
            pn.load(tmp_path / "model.keras")


def test_a_dictionary_of_one_output_and_a_squeeze_of_every_axis(tmp_path):
    pooled = ops.squeeze(layers.MaxPooling1D(20)(layers.Dense(4)(points := keras.Input((20, 3)))))
    (model := keras.Model(points, {"logits": layers.Dense(3)(pooled)})).save(tmp_path / "model.keras")
    pn.export(tmp_path / "model.keras", tmp_path / "model.onnx")
    points = np.random.default_rng(0).random((2, 20, 3), np.float32)
    assert_close(serve(tmp_path / "model.onnx", points)["logits"], model(points)["logits"])


def test_init_from_pairs_unnamed_layers_by_place_and_refuses_a_stranger():
    def dense(*widths):
        def network(net, count):
            return keras.Sequential([*map(layers.Dense, widths), layers.GlobalMaxPooling1D(), layers.Dense(count)])(net)

        return pn.get_model(3, model=network)

    source, deeper = dense(8), dense(8, 8)
    assert transfer(from_keras(source), deeper) == "2 of its 2 layers are copied, and the head is kept"
    np.testing.assert_equal(deeper.get_weights()[:2] + deeper.get_weights()[4:], source.get_weights())
    with pytest.raises(PointNetError, match="no layer in common"):
        transfer(from_keras(source), dense(5))
