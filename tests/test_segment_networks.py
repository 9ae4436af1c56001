"""The networks that label points: against stock Keras layers, and in every runtime."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import randomized
from keras import ops
from test_networks import serve

import pointnet_tf as pn
from pointnet_tf import tf_util
from pointnet_tf.nn.wrapper import split_input
from pointnet_tf.original.tf1 import named_variables
from utils.stock_pointnet import stock_part_seg, stock_sem_seg

CATEGORIES = {"lamp": [0, 1, 2], "mug": [3, 4]}


def own_network(points, num_outputs):
    net = tf_util.conv1d(points, 16, 1, "conv1", bn=True)
    net = tf_util.conv_with_global(net, tf_util.conv_max_pool(net, 32, "conv2"), 32, "conv3")
    return keras.layers.Dense(num_outputs)(net)


MODELS = {
    "part_seg": {"model": "pointnet_part_seg", "categories": CATEGORIES, "normalize": "sphere"},
    "local parts": {"model": "pointnet_local", "task": "parts", "normalize": "sphere", "up_axis": "z"},
    "local scenes": {"model": "pointnet_local", "task": "scenes", "channels": "xyz,intensity", "up_axis": "z"},
    "invariant": {"model": own_network, "task": "parts", "categories": CATEGORIES, "rotation_invariant": True},
}


def random_clouds(spec, count):
    clouds = np.random.default_rng(count).random((2, count, spec.input_width), np.float32)
    clouds[..., :3] *= [1.5, 1, 0.2]
    if spec.categories:
        clouds[..., -1] = [[0], [1]]
    return clouds


@pytest.mark.parametrize("name", ["pointnet_part_seg", "pointnet_sem_seg"])
def test_the_originals_networks_are_those_of_stock_layers(name):
    options = {"categories": CATEGORIES} if "part" in name else {"channels": "xyz,rgb,room"}
    model = randomized(pn.get_model(5, model=name, keep_prob=1.0, **options))
    spec = model.layers[1].spec
    stock = stock_part_seg(24, 5, 2, 1.0) if "part" in name else stock_sem_seg(24, 5, 1.0)
    pairs = []
    for path, variable in named_variables(model):
        *layer, weight = path.split("/")
        pairs.append((variable, getattr(stock.get_layer(".".join(layer).replace(".bn", "_bn")), weight)))
        pairs[-1][1].assign(ops.reshape(variable, pairs[-1][1].shape))
    assert len(pairs) == len(stock.trainable_weights) + len(stock.non_trainable_weights)
    clouds = np.concatenate([random_clouds(spec, 24 * size)[:, :24] for size in (1, 2, 3, 4)])
    features, ours = spec.features(clouds), split_input(model, spec)[1]
    labels, results = np.arange(8 * 24).reshape(8, 24) % 5, []
    trained = [pair for pair in pairs if pair[0].trainable]
    for side, (network, inputs) in enumerate(((ours, features), (stock, clouds if "part" in name else features))):
        with tf.GradientTape() as tape:
            logits = network(inputs, training=True)
            loss = ops.mean(keras.losses.sparse_categorical_crossentropy(labels, logits, True)) + sum(network.losses)
        gradients = tape.gradient(loss, [pair[side] for pair in trained])
        results.append((logits.numpy(), float(loss), np.concatenate([np.ravel(part) for part in gradients])))
    np.testing.assert_allclose(results[0][0], results[1][0], atol=5e-3)
    assert results[0][1] == pytest.approx(results[1][1], rel=1e-4)
    assert np.linalg.norm(results[0][2] - results[1][2]) < 0.03 * np.linalg.norm(results[1][2])
    for own, theirs in pairs:  # the moving statistics have moved alike
        np.testing.assert_allclose(np.ravel(own), np.ravel(theirs), atol=1e-3)


@pytest.fixture(scope="module", params=MODELS)
def saved(request, tmp_path_factory):
    model, path = pn.get_model(5, num_point=40, **MODELS[request.param]), tmp_path_factory.mktemp("model") / "m.keras"
    randomized(model).save(path)
    return model, pn.load(path)


def test_numpy_gives_the_logits_of_keras_and_only_a_categorys_own_parts(saved):
    model, loaded = saved
    clouds = random_clouds(loaded.spec, 300)
    logits = loaded.stored.network(clouds)["logits"]
    np.testing.assert_allclose(logits, model(clouds), atol=2e-3 * np.abs(logits).max())
    assert not loaded.stored.network.without_rule
    backwards = loaded.stored.network(clouds[1:, ::-1])["logits"][0, ::-1]
    np.testing.assert_allclose(backwards, logits[1], atol=2e-3 * np.abs(logits).max())
    for answers, parts in zip(logits.argmax(axis=-1), loaded.spec.categories.values(), strict=False):
        assert set(answers) <= set(parts)


@pytest.mark.parametrize("name", ["served", "model.onnx", "model.tflite"])
def test_an_export_labels_every_point_at_any_size(saved, name, tmp_path):
    model, loaded = saved
    pn.export(loaded, tmp_path / name)
    clouds = random_clouds(loaded.spec, 2100 if loaded.spec.is_local else 51)
    outputs, logits = serve(tmp_path / name, clouds), model(clouds).numpy()
    assert outputs.keys() == {"logits", "probabilities", "class_id"}
    np.testing.assert_allclose(outputs["logits"], logits, atol=2e-3 * np.abs(logits).max())
    np.testing.assert_allclose(outputs["probabilities"], ops.softmax(outputs["logits"]), atol=1e-5)
    assert (outputs["class_id"] == outputs["logits"].argmax(axis=-1)).all()


def test_dropout_over_points_keeps_each_value_independently():
    points = keras.Input((None, 64))
    model = keras.Model(points, tf_util.dropout(points, keep_prob=0.7))
    first, second = (model(np.ones((4, 1000, 64), "f"), training=True).numpy().reshape(-1, 64) for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 1 / 0.7]) and np.abs((first > 0).mean(axis=0) - 0.7).max() < 0.035
    assert np.abs(np.corrcoef(np.hstack([first, second]).T) - np.eye(128)).max() < 0.08
    assert (first > 0).sum(axis=1).var() == pytest.approx(64 * 0.7 * 0.3, rel=0.1)
