"""What each setting does to one optimiser step."""

import json

import keras
import numpy as np
import pytest
from conftest import randomized, run_python, step_of
from keras import ops
from scipy.optimize import minimize

from pointnet_tf import get_model, tf_util
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.nn.transforms import AddIdentity
from pointnet_tf.tasks import task_of
from pointnet_tf.training.settings import Settings

CLOUDS, LABELS = np.random.default_rng(0).normal(size=(8, 16, 3)).astype(np.float32), np.arange(8, dtype=np.int32) % 3


def small(points, num_outputs):
    """A T-Net and a classifier, whose names say nothing about either."""
    offsets = tf_util.fully_connected(tf_util.conv_max_pool(points, 8, "a"), 9, "b", activation_fn=None)
    net = tf_util.conv_max_pool(ops.matmul(points, AddIdentity(3, 1e-5)(offsets)), 8, "transform_c")
    return tf_util.fully_connected(net, num_outputs, "d", activation_fn=None)


def changes(rate=0.1, **settings):
    """The weights before a step, how far it moved each, and its loss."""
    model = randomized(get_model(3, model=small))
    before = {weight.path: weight.numpy() for weight in model.trainable_weights}
    loss = float(step_of(model, **settings)(CLOUDS, LABELS, rate)[0])
    return before, {weight.path: weight.numpy() - before[weight.path] for weight in model.trainable_weights}, loss


def test_transform_rate_slows_the_last_layer_of_a_t_net_and_no_other():
    (_, usual, _), (_, slowed, _) = (changes(optimizer="momentum", transform_rate=rate) for rate in (1, 0.25))
    assert np.abs(usual["b/kernel"]).max() > 1e-3
    for name, change in usual.items():
        np.testing.assert_allclose(slowed[name], change * (0.25 if name[:2] == "b/" else 1), atol=1e-6, err_msg=name)


def test_label_smoothing_is_in_the_loss():
    model = randomized(get_model(3, model=small))
    logits = model(CLOUDS, training=True)
    smoothed = keras.losses.categorical_crossentropy(np.eye(3)[LABELS], logits, from_logits=True, label_smoothing=0.3)
    expected = np.mean(smoothed) + float(sum(model.losses))
    assert changes(label_smoothing=0.3)[2] == pytest.approx(expected, rel=1e-5)


def test_adamw_decays_kernels_and_neither_biases_nor_batch_norm():
    (before, plain, _), (_, decayed, _) = (changes(optimizer=name, weight_decay=0.5) for name in ("adam", "adamw"))
    for name, weight in before.items():
        expected = -0.1 * 0.5 * weight * name.endswith("kernel")
        np.testing.assert_allclose(decayed[name] - plain[name], expected, atol=1e-6, err_msg=name)


def four_losses():
    step = step_of(
        randomized(get_model(3, model=small)),
        optimizer="momentum",
        momentum=0.8,
        transform_rate=0.3,
        label_smoothing=0.1,
    )
    return [float(step(CLOUDS, LABELS, 0.02, 12)[0]) for _ in range(4)]


def test_jax_takes_the_steps_that_tensorflow_does():
    script = "import sys; sys.path.insert(0, sys.argv[1]); from test_step import four_losses; print(four_losses())"
    result = run_python("-c", script, __file__.removesuffix("test_step.py"), env={"KERAS_BACKEND": "jax"})
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == pytest.approx(losses := four_losses(), rel=1e-4) and losses[3] < 0.9 * losses[0]


@pytest.mark.parametrize("counts", [(1000, 2), (300, 200, 10), (1000, 9, 9), (50, 40, 30)])
def test_at_the_least_loss_a_rare_class_wins_by_more_and_never_takes_a_common_one(counts):
    objective = Settings(rare_margin=2, label_smoothing=0.2).objective(np.array(counts))
    task, labels = task_of(ModelSpec(tuple(map(str, counts)))), np.arange(len(counts))

    def loss(flat):
        return task.loss(flat.reshape(len(counts), -1), labels, np, objective).sum()

    logits = minimize(loss, np.zeros(len(counts) ** 2), tol=1e-9).x.reshape(len(counts), -1)
    leads = np.diff(np.sort(logits))[:, -1]
    assert (logits.argmax(axis=1) == labels).all() and (leads[-1] > leads[0] + 3) == (min(counts) < 20)
