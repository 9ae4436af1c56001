import shutil

import keras
import numpy as np
import pytest
import small_network
from conftest import randomized, run_python

from pointnet_tf import PointNetError, feature_transform_net, get_model, input_transform_net
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.nn.transforms import orthogonality_penalty
from pointnet_tf.original.tf1 import named_variables
from pointnet_tf.prediction.loading import from_keras, read_model
from utils.stock_pointnet import stock_pointnet

RNG = np.random.default_rng(0)


def clouds(batch, points, width=3):
    return RNG.normal(size=(batch, points, width)).astype(np.float32)


@pytest.fixture(scope="module")
def model():
    return randomized(get_model(keep_prob=1.0))


def test_the_papers_size(model):
    assert sum(np.prod(variable.shape) for variable in model.trainable_variables) == 3_480_049


@pytest.mark.parametrize(("make", "K"), [(input_transform_net, 3), (feature_transform_net, 64)])
def test_a_transform_starts_at_the_identity(make, K):
    np.testing.assert_array_equal(make(K=K)(clouds(2, 9, K), training=True), np.broadcast_to(np.eye(K), (2, K, K)))


@pytest.mark.parametrize("training", [False, True])
def test_equals_the_stock_network(model, training):
    stock, points = stock_pointnet(keep_prob=1.0), clouds(8, 50)
    copy_weights({name: variable.numpy() for name, variable in named_variables(model)}, stock)
    np.testing.assert_allclose(model(points, training=training), stock(points, training=training), atol=2e-3)
    assert float(sum(model.losses)) == pytest.approx(float(sum(stock.losses)), rel=1e-3)


def test_order_repeats_and_batch_do_not_matter(model):
    points = clouds(3, 41)
    shuffled = points[:1, RNG.permutation(np.arange(100) % 41)]
    np.testing.assert_allclose(model(shuffled), model(points)[:1], atol=1e-4)


def test_the_first_layers_start_with_the_originals_xavier_limit():
    weights = from_keras(get_model()).weights
    limits = {
        name: np.abs(weights[name][0]).max() for name in ("conv1", "transform_net1/tconv1", "transform_net2/tconv1")
    }
    assert list(limits.values()) == pytest.approx([0.175, 0.175, (6 / 128) ** 0.5], abs=0.006)


def test_each_switch_removes_its_layers():
    def names(**settings):
        return {layer.name for layer in get_model(**settings).layers} & {"transform_net1", "transform_net2", "dp1"}

    assert names(input_transform=False) == {"transform_net2", "dp1"}
    assert names(feature_transform=False) == {"transform_net1", "dp1"}
    assert names(model="pointnet_cls_basic") == set()


def test_the_penalty_is_zero_on_rotations_and_the_originals_sum_at_batch_32():
    np.testing.assert_allclose(orthogonality_penalty(random_rotations("so3", 4, RNG)), 0, atol=1e-9)
    matrices = clouds(32, 5, 5)
    original = 0.5 * ((matrices @ matrices.transpose(0, 2, 1) - np.eye(5)) ** 2).sum()
    assert float(np.mean(orthogonality_penalty(matrices))) == pytest.approx(original, rel=1e-5)


def test_each_penalty_has_its_weight_at_any_batch_size(model):
    weighted, cloud = get_model(input_reg_weight=0.5, reg_weight=0.002), clouds(1, 20)
    weighted.set_weights(model.get_weights())
    matrices = keras.Model(
        model.input, [model.get_layer("transformed_points").input[1], model.get_layer("conv3").input[1]]
    )
    first, second = (float(orthogonality_penalty(matrix)[0]) for matrix in matrices(cloud))
    for batch in (1, 6):
        weighted(np.repeat(cloud, batch, axis=0))
        assert float(sum(weighted.losses)) == pytest.approx(0.5 * first + 0.002 * second, rel=1e-3)


def test_fit_learns_under_xla():
    model, labels = get_model(2, model=small_network.get_model), np.arange(16) % 2
    points = clouds(16, 20) * np.where(labels, 1, 0.2)[:, None, None]
    model.compile(keras.optimizers.Adam(0.02), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = model.fit(points, labels, batch_size=16, epochs=10, verbose=0).history["loss"]
    assert model.jit_compile is True
    assert losses[-1] < losses[0] / 4


def test_a_new_process_reloads_a_run_after_a_bare_import(run, tmp_path):
    shutil.copy(run / "model.keras", tmp_path)
    np.save(tmp_path / "points.npy", points := clouds(2, 10))
    script = (
        "import pointnet_tf, numpy as np, tensorflow as tf\n"
        "np.save('logits.npy', tf.keras.models.load_model('model.keras')(np.load('points.npy')))"
    )
    result = run_python("-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    expected = read_model(run).network(points)["logits"]
    np.testing.assert_allclose(np.load(tmp_path / "logits.npy"), expected, atol=1e-3, rtol=1e-3)


def test_bad_settings_are_named():
    with pytest.raises(PointNetError, match="activation must be one of"):
        get_model(activation="gelu")
    with pytest.raises(PointNetError, match="3, but class_names has 2"):
        get_model(3, class_names=["a", "b"])


def copy_weights(weights, stock):
    """Gives a stock model the weights of one of ours, named by `named_variables`."""
    for layer in stock.layers:
        scope = layer.name.replace(".", "/").replace("_bn", "/bn")
        for variable in layer.weights:
            variable.assign(weights[f"{scope}/{variable.name}"].reshape(variable.shape))
