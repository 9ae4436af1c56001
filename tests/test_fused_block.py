"""The fused block and the narrow layers, against stock Keras layers."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from pointnet_tf import tf_util
from pointnet_tf.nn import backend, kernels
from utils.stock_pointnet import block

INPUTS = {
    "plain": lambda rng: rng.normal(size=(3, 64, 8)),
    "odd size": lambda rng: rng.normal(size=(2, 37, 8)),
    "several tiles": lambda rng: rng.normal(size=(2, 2501, 8)),
    "one point": lambda rng: rng.normal(size=(5, 1, 8)),
    "one cloud": lambda rng: rng.normal(size=(1, 40, 8)),
    "repeated points": lambda rng: np.tile(rng.normal(size=(3, 25, 8)), (1, 4, 1)),
    "off centre": lambda rng: rng.normal(size=(3, 64, 8)) + 30,
    "far from zero": lambda rng: rng.normal(size=(3, 64, 8)) + 300,
}


def outcome(model, points, upstream, training, jit):
    @tf.function(jit_compile=jit, input_signature=[tf.TensorSpec((None, None, 8), model.input.dtype)])
    def run(points):
        with tf.GradientTape() as tape:
            tape.watch(points)
            outputs = model(points, training=training)
            loss = tf.reduce_sum(outputs * upstream)
        return outputs, *tape.gradient(loss, [points, *model.trainable_variables])

    return [np.array(value) for value in (*run(points), *model.non_trainable_variables[:2])]


@pytest.mark.parametrize(
    ("case", "activation", "training", "jit", "fused"),
    [
        *((case, "relu", True, True, True) for case in INPUTS),
        ("odd size", "leaky_relu", True, False, True),
        ("odd size", "relu", False, True, True),
        ("plain", "relu", True, True, False),
        ("off centre", "leaky_relu", True, True, False),
    ],
)
def test_equals_stock_layers(case, activation, training, jit, fused):
    rng = np.random.default_rng(1)
    points = INPUTS[case](rng).astype(np.float32)
    inputs = keras.Input((None, 8))
    if fused:
        ours = keras.Model(inputs, tf_util.conv_max_pool(inputs, 48, "wide", activation, 0.5))
    else:
        net = tf_util.conv1d(inputs, 48, 1, "wide", activation_fn=activation, bn=True, bn_decay=0.5)
        ours = keras.Model(inputs, keras.ops.max(net, axis=1))
    keras.config.set_floatx("float64")  # the oracle's own rounding would hide ours far from zero
    keras.config.set_dtype_policy("float64")
    try:
        inputs = keras.Input((None, 8))
        stock = keras.Model(inputs, keras.ops.max(block(inputs, 48, "wide", activation, 0.5), axis=1))
    finally:
        keras.config.set_floatx("float32")
        keras.config.set_dtype_policy("float32")
    for mine, theirs in zip(ours.weights, stock.weights, strict=False):
        values = rng.normal(size=theirs.shape).astype(np.float32)  # half of the gammas are negative
        values = np.abs(values) if "variance" in mine.name else values
        mine.assign(values.reshape(mine.shape))
        theirs.assign(values)

    upstream = rng.normal(size=(len(points), 48))
    found = outcome(ours, points, upstream, training, jit)
    expected = outcome(stock, points.astype(np.float64), upstream, training, False)
    if case == "repeated points":  # we give a tie's gradient to one copy, as the original does; Keras shares it
        found[1], expected[1] = (side[1].reshape(3, 4, 25, 8).sum(axis=1) for side in (found, expected))
    names = ("output", "d points", "d kernel", "d bias", "d gamma", "d beta", "moving mean", "moving variance")
    tolerance = 5e-4 if case in ("off centre", "far from zero") else 2e-5
    for name, mine, theirs in zip(names, found, expected, strict=True):
        scale = max(np.abs(theirs).max(), 1)
        np.testing.assert_allclose(mine.reshape(theirs.shape), theirs, atol=tolerance * scale, err_msg=name)


def test_in_inference_one_cloud_cannot_affect_another():
    inputs = keras.Input((None, 8))
    model = keras.Model(inputs, tf_util.conv_max_pool(inputs, 16, "wide"))
    points = np.random.default_rng(0).normal(size=(2, 33, 8)).astype(np.float32)
    alone = model(points[:1])
    points[1] = np.nan
    np.testing.assert_array_equal(model(points)[:1], alone)


def wide_layer(points, kernel, approximate):
    """Its three outputs, and the gradients of a function of them."""

    @tf.function(jit_compile=True)
    def run(points, kernel):
        with tf.GradientTape() as tape:
            tape.watch([points, kernel])
            outputs = kernels.max_and_moments(points, kernel, approximate)
            loss = sum(tf.reduce_sum(tf.sin(one)) for one in outputs)
        return *outputs, *tape.gradient(loss, [points, kernel])

    return [np.array(one) for one in run(points, kernel)]


def features(count):
    """As a network's are: a smooth function of a point's three coordinates."""
    rng = np.random.default_rng(0)
    points = np.maximum(rng.uniform(-1, 1, (3, count, 3)) @ rng.normal(size=(3, 128)) + rng.normal(size=128), 0)
    return points.astype("f"), rng.normal(0, 0.1, (128, 200)).astype("f")


def test_the_tile_of_a_gpu_gives_the_same(monkeypatch):
    expected = wide_layer(*features(1100), False)
    monkeypatch.setattr(backend, "gpus", lambda: [("a GPU", 8)])
    for found, wanted in zip(wide_layer(*features(1100), False), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize("gpus", [[], [("a GPU", 8)]])
def test_proposed_winners_have_exact_values_and_gradients_and_fall_little_short(monkeypatch, gpus):
    monkeypatch.setattr(backend, "gpus", lambda: gpus)
    points, kernel = features(512)
    top, *found = wide_layer(points, kernel, True)
    products = points @ kernel
    winners, shortfall = np.abs(products - top[:, None]).argmin(axis=1), products.max(axis=1) - top
    assert 0 < shortfall.mean() < 0.05 * products.std(axis=1).mean()
    with tf.GradientTape() as tape:
        tape.watch(inputs := [tf.constant(points), tf.constant(kernel)])
        sample = tf.reshape(inputs[0], (-1, 128))[::4]
        mean = tf.reduce_mean(sample, axis=0, keepdims=True)
        chosen = tf.einsum("buc,cu->bu", tf.gather(inputs[0], winners, batch_dims=1), inputs[1])
        outputs = chosen, mean, tf.transpose(sample - mean) @ (sample - mean) / len(sample)
        loss = sum(tf.reduce_sum(tf.sin(one)) for one in outputs)
    for mine, theirs in zip([top, *found], [*outputs, *tape.gradient(loss, inputs)], strict=True):
        assert np.isclose(mine, theirs, atol=1e-4).mean() > 0.995  # but for ties
