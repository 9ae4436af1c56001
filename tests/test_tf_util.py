import keras
import numpy as np
import pytest
import tensorflow as tf

from pointnet_tf import tf_util
from pointnet_tf.layers import BatchNormDecay
from pointnet_tf.nn.batch_norm import AveragedStart

RNG = np.random.default_rng(0)


def model_of(helper, shape, *arguments, **options):
    inputs = keras.Input(shape)
    return keras.Model(inputs, helper(inputs, *arguments, **options))


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(("kernel", "stride"), [([1, 3], [1, 1]), ([1, 1], [1, 1]), ([1, 1], [2, 1]), ([3, 2], [2, 3])])
def test_conv2d(kernel, stride, padding):
    model, images = model_of(tf_util.conv2d, (7, 5, 2), 4, kernel, "conv", stride, padding), normal(2, 7, 5, 2)
    layer = model.get_layer("conv")
    layer.bias.assign(normal(4))
    expected = tf.nn.relu(tf.nn.conv2d(images, layer.kernel.numpy(), stride, padding) + layer.bias.numpy())
    np.testing.assert_allclose(model(images), expected, atol=1e-5)
    assert model.output_shape[1:] == expected.shape[1:]


@pytest.mark.parametrize(("kernel", "stride", "padding"), [(1, 1, "SAME"), (3, 2, "SAME"), (4, 1, "VALID")])
def test_conv1d(kernel, stride, padding):
    model = model_of(tf_util.conv1d, (None, 2), 4, kernel, "conv", stride, padding, activation_fn=None)
    lines = normal(2, 9, 2)
    expected = tf.nn.conv1d(lines, model.get_layer("conv").kernel.numpy(), stride, padding)
    np.testing.assert_allclose(model(lines), expected, atol=1e-5)


def test_a_kernel_larger_than_its_input_is_refused():
    with pytest.raises(ValueError, match="does not fit"):
        model_of(tf_util.conv2d, (7, 2, 1), 4, [1, 3], "conv", padding="VALID")


@pytest.mark.parametrize(("helper", "reference"), [(tf_util.max_pool2d, np.max), (tf_util.avg_pool2d, np.mean)])
def test_pooling(helper, reference):
    images = normal(2, 6, 1, 3)
    pooled = model_of(helper, (6, 1, 3), [6, 1], "pool")(images)
    np.testing.assert_allclose(pooled, reference(images, axis=1, keepdims=True), atol=1e-6)


def test_initial_weights_and_weight_decay():
    xavier = model_of(tf_util.fully_connected, (200,), 100, "fc").get_layer("fc")
    assert np.abs(xavier.kernel).max() == pytest.approx(np.sqrt(6 / 300), rel=0.01)
    model = model_of(tf_util.fully_connected, (200,), 100, "fc", False, 0.01, 0.5)
    kernel = model.get_layer("fc").kernel.numpy()
    assert 0.007 < kernel.std() < 0.011
    assert float(sum(model.losses)) == pytest.approx(0.5 * (kernel**2).sum() / 2, rel=1e-4)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("is_training", [None, True, False])
def test_is_training_fixes_the_mode(is_training, training):
    active, values = training if is_training is None else is_training, normal(500, 4) + 5
    dropped = model_of(tf_util.dropout, (4,), is_training, "dp", 0.7)(values, training=training).numpy()
    assert np.mean(dropped == 0) == pytest.approx(0.3 * active, abs=0.04)
    normed = model_of(tf_util.batch_norm_for_fc, (4,), is_training, None, "bn")(values, training=training).numpy()
    assert normed.mean() == pytest.approx(0 if active else 5, abs=0.1)


def test_moving_statistics_use_the_biased_variance_and_a_frozen_layer_keeps_them():
    model, values = model_of(tf_util.batch_norm_for_conv2d, (2, 1, 3), scope="bn"), normal(2, 2, 1, 3)
    model(values, training=True)
    model.trainable = False
    model(values, training=True)
    np.testing.assert_allclose(model.get_layer("bn").moving_variance, 0.9 + 0.1 * values.var((0, 1, 2)), rtol=1e-5)


def test_the_decay_follows_its_schedule_in_a_compiled_step_and_across_a_save(tmp_path):
    model = model_of(tf_util.fully_connected, (1,), 1, "fc", bn=True, bn_decay=BatchNormDecay(8, 4))
    model.get_layer("fc").kernel.assign([[1.0]])
    model.compile(keras.optimizers.SGD(0.0), "mse", jit_compile=True)
    ones = np.ones((12, 1), np.float32)
    model.fit(ones, ones, batch_size=4, verbose=0)
    model.save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    model.fit(ones, ones, batch_size=4, verbose=0)
    left = 1 - model.get_layer("fc").bn.moving_mean.numpy()[0]
    assert left == pytest.approx(0.5 * 0.5 * 0.75 * 0.75 * 0.875 * 0.875, rel=1e-5)


def test_the_decay_schedule_is_the_originals():
    for step in (0, 6249, 6250, 12500, 37499, 37500, 10**9):
        expected = min(0.99, 1 - 0.5 * 0.5 ** (step * 32 // 200_000))
        assert float(BatchNormDecay()(step)) == pytest.approx(expected)


def test_a_variable_is_refused_as_a_decay():
    with pytest.raises(TypeError, match="LearningRateSchedule"):
        model_of(tf_util.batch_norm_for_fc, (4,), bn_decay=keras.Variable(0.5))


def test_an_averaged_start_leaves_nothing_of_the_initial_statistics():
    model = model_of(tf_util.batch_norm_for_fc, (1,), bn_decay=AveragedStart(0.9), scope="bn")
    for value in (3, 5, 10):
        model(np.full((2, 1), value, np.float32), training=True)
    layer = model.get_layer("bn")
    assert (layer.moving_mean.numpy()[0], layer.moving_variance.numpy()[0]) == pytest.approx((6, 0))
    assert float(AveragedStart(0.9)(100)) == pytest.approx(0.9)
