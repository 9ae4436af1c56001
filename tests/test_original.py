"""Agreement with what the original computed from its own checkpoint."""

import numpy as np
import pytest
import tensorflow as tf
from conftest import step_of
from keras import ops

from pointnet_tf.cli import main
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.original import tf1
from pointnet_tf.original.tf1 import named_variables
from pointnet_tf.prediction.loading import read_model
from pointnet_tf.tasks import task_of


@pytest.fixture(scope="module")
def outputs(shared):
    return dict(np.load(shared / "reference/tf1/outputs.npz"))


@pytest.fixture(scope="module")
def stored(shared):
    return read_model(shared / "reference/tf1/model.ckpt")


@pytest.fixture(scope="module")
def dataset(shared):
    return open_dataset(shared / "data/modelnet40_hdf5_1024")


@pytest.fixture(scope="module")
def batches(dataset):
    clouds = next(dataset.blocks("train", 1024, ["xyz"]))[:160].astype(np.float32)
    return list(zip(np.split(clouds, 5), np.split(dataset.labels("train")[:160].astype(np.int32), 5), strict=True))


def as_the_original_ran(stored):
    return tf1.read_checkpoint(stored.path.with_suffix(""), normalize="none", keep_prob=1.0, bn_decay=0.5)


def test_evaluate_predicts_as_the_original(shared, dataset, outputs, tmp_path):
    flags = [f"--model_path={shared}/reference/tf1/model.ckpt", f"--data_dir={dataset.path}", f"--dump_dir={tmp_path}"]
    assert main(["evaluate", *flags]) == 0
    predicted, true = np.loadtxt(tmp_path / "pred_label.txt", delimiter=",").T
    print("equal predictions:", (predicted == outputs["test_logits"].argmax(axis=1)).sum())
    assert (predicted == outputs["test_logits"].argmax(axis=1)).sum() == 2468
    assert true.tolist() == dataset.labels("test").tolist()


def test_logits(stored, dataset, outputs):
    clouds = next(dataset.blocks("test", 1024, ["xyz"]))[:64].astype(np.float32)
    error = np.abs(stored.network(clouds, start=stored.network.features)["logits"] - outputs["test_logits"][:64]).max()
    print("logits:", error)
    assert error < 1e-3


def test_loss_gradients_and_moving_statistics(stored, batches, outputs):
    model = as_the_original_ran(stored)
    variables = dict(named_variables(model))

    @tf.function(jit_compile=True)
    def run(clouds, labels):
        with tf.GradientTape() as tape:
            logits = model(clouds, training=True)
            loss = tf.reduce_mean(task_of(stored.spec).loss(logits, labels, ops)) + sum(model.losses)
        return logits, loss, tape.gradient(loss, {name: v for name, v in variables.items() if v.trainable})

    logits, loss, gradients = run(*batches[0])
    np.testing.assert_allclose(logits, outputs["train/logits"], atol=1e-3)
    assert float(loss) == pytest.approx(outputs["train/loss"], abs=1e-4)

    errors, moving = {}, []
    for key, expected in outputs.items():
        kind, _, name = key.partition("/")
        if kind in ("grad", "grad_norm"):
            ours = gradients[tf1.our_name(name)].numpy()
            ours = np.linalg.norm(ours) if kind == "grad_norm" else ours.reshape(expected.shape)
            if np.linalg.norm(expected) > 1e-3:
                errors[key] = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
            else:  # zero but for rounding, as for a bias before batch norm
                assert np.linalg.norm(ours) < 2e-3, key
        elif kind == "moving":
            scope, _, statistic = name.rpartition("/")
            ours = variables[f"{scope}/bn/moving_{'mean' if statistic == 'mean' else 'variance'}"].numpy()
            np.testing.assert_allclose(ours, expected, rtol=1e-3, atol=1e-4, err_msg=key)
            moving.append(np.abs(ours - expected).max())
    print("loss:", abs(float(loss) - outputs["train/loss"]), "gradients:", max(errors.values()), "moving:", max(moving))
    assert len(errors) > 50 and len(moving) == 34
    assert max(errors.values()) < 0.005, max(errors, key=errors.get)


def test_five_adam_steps(stored, batches, outputs):
    step = step_of(as_the_original_ran(stored))
    losses = [step(clouds, labels, 0.001)[0] for clouds, labels in batches]
    print("Adam losses:", np.abs(losses - outputs["adam_losses"]))
    np.testing.assert_allclose(losses, outputs["adam_losses"], atol=2e-3)


def test_the_names_of_an_older_tensorflow_are_understood(shared, stored):
    older = tf.train.list_variables(str(shared / "reference/tf1.1_names_only.ckpt"))
    assert {tf1.our_name(name) for name, _ in older} - {None} == set(dict(named_variables(as_the_original_ran(stored))))
