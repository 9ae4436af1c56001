"""Users' own networks, through the Python API and `--model`."""

import os
import random
import shutil
import signal

import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT, run_python
from keras import layers, ops

import pointnet_tf as pn
from pointnet_tf import PointNetError, tf_util
from pointnet_tf.cli import main
from utils.check_kills import assert_same_run
from utils.processes import read_metrics, running

FILE = """
import keras

class Pool(keras.Layer):
    def call(self, net):
        return keras.ops.max(net, axis=1)

def get_model(points, num_outputs, keep_prob=0.5):
    net = keras.layers.BatchNormalization(momentum=0.5)(keras.layers.Dense({units}, keras.layers.ReLU())(points))
    return keras.layers.Dense(num_outputs)(keras.layers.Dropout(1 - keep_prob)(Pool()(net)))
"""


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blobs(count, seed):
    rng, labels = np.random.default_rng(seed), np.array([2, 10] * (count // 2))
    return [rng.normal(size=(rng.integers(30, 60), 3)) * [1, label**2 / 20, 1] for label in labels], labels


def as_the_original_writes_it(points, num_outputs, bn_decay=None):
    net = tf_util.conv2d(ops.expand_dims(points, -1), 16, [1, 3], "conv", padding="VALID", bn=True, bn_decay=bn_decay)
    net = tf_util.max_pool2d(net, [24, 1], "pool")
    return tf_util.fully_connected(ops.reshape(net, (-1, 16)), num_outputs, "fc", activation_fn=None)


def global_state():
    flags = (keras.config.dtype_policy().name, tf.config.experimental.tensor_float_32_execution_enabled())
    seeds = (random.getstate(), np.random.get_state()[1].tolist(), tf.compat.v1.get_seed(0))
    variables = {name: value for name, value in os.environ.items() if name.startswith(("TF_", "CUDA_", "KERAS_"))}
    return flags, seeds, variables, signal.getsignal(signal.SIGINT)


def test_arrays_go_to_an_export_and_no_global_state_changes():
    test, before = blobs(10, 1), global_state()
    settings = {"recipe": "fast", "max_epoch": 8, "batch_size": 8, "num_point": 24, "learning_rate": 0.02, "seed": 5}
    data = {"train": blobs(40, 0), "test": test}
    model = pn.train(
        data, "log", model=as_the_original_writes_it, precision="mixed_float16", early_points=8, **settings
    )
    scores, last = pn.evaluate("log", test), read_metrics(model.stored.path.parent)[-1]
    assert "int8" not in pn.export("log", "model.onnx")
    assert global_state() == before
    assert model.class_names == ("2", "10") and model.predict(test[0]) == pn.load("log").predict(test[0])
    assert (scores["accuracy"], scores["loss"]) == (1, pytest.approx(last["eval_loss"], rel=1e-4))
    assert model.predict(test[0][0]).global_feature.shape == (16,)


def test_a_file_of_unnamed_layers_trains_resumes_and_is_a_starting_point(
    forked, no_export, train_flags, tmp_path, capsys
):
    def train(folder, *flags):
        return main(["train", *train_flags[:-1], f"--log_dir={folder}", *flags])

    (tmp_path / "net.py").write_text(FILE.format(units=8))
    assert train("whole", "--model=net.py", "--max_epoch=2") == 0
    max((shutil.copytree(tmp_path / "whole", tmp_path / "parts") / "checkpoints").iterdir()).unlink()
    assert train("parts", "--model=./net.py", "--max_epoch=2") == 0
    assert_same_run(tmp_path / "parts", tmp_path / "whole")
    assert [node.config["rate"] for node in pn.load("whole").stored.graph.nodes if node.kind == "Dropout"] == [0.5]

    assert train("tuned", "--init_from=whole", "--max_epoch=1", "--learning_rate=1e-9") == 0
    first, second = (list(pn.load(name).stored.weights.values()) for name in ("whole", "tuned"))
    np.testing.assert_allclose(second[0][0], first[0][0], atol=1e-6)
    np.testing.assert_allclose(second[-1][0], first[-1][0], atol=1e-6)

    (tmp_path / "net.py").write_text(FILE.format(units=9))
    assert train("parts", "--model=net.py", "--max_epoch=3") == 1 and "layers changed" in capsys.readouterr().err
    np.save("cloud.npy", np.eye(3))
    words = [ROOT / "pointnet_tf/__main__.py", "predict", "cloud.npy", "--model_path=whole", "--top_k=1"]
    with running(words) as without, running([*words, "--model=net.py"]) as given:
        assert "the class Pool" in without.communicate(200)[0]
        assert given.communicate(200)[0] == f"cloud.npy: {pn.load('whole').predict('cloud.npy', 1)}\n"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (FILE.format(units=8).replace("Pool()", "keras.layers.Lambda(lambda x: x[:, 0])"), "Lambda"),
        (FILE.format(units=8).replace("Dense(num_outputs)", "Dense(40)"), "logits, [B, 3]"),
        (FILE.format(units=8).replace("Dense(num_outputs)", "Dense(num_outputs, 'softmax')"), "softmax"),
        (FILE.format(units="missing"), "net.py, line 9: NameError"),
        (FILE.format(units=8).replace("keras.layers.ReLU()", "cube") + "def cube(x): return x**3", "function cube"),
        ("def other(): pass", "expected a function get_model"),
    ],
    ids=range(6),
)
def test_a_bad_network_is_refused_before_anything_is_written(code, words, train_flags, tmp_path, capsys):
    (tmp_path / "net.py").write_text(code)
    assert main(["train", *train_flags, "--model=net.py"]) == 1
    assert words in capsys.readouterr().err and not (tmp_path / "log").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"epochs": 3}, "no setting 'epochs'"),
        ({"optimizer": "sgd"}, "must be one of adam"),
        ({"max_epoch": "3"}, "type int"),
        ({"recipe": "quick"}, "must be one of paper"),
        ({"model": "pointnet_seg"}, "pointnet_cls, pointnet_cls_basic"),
        ({"model": layers.Dense(3)}, "must be a function"),
        ({"data_dir": (np.zeros((4, 9, 3)), [0, 1])}, "4 clouds and labels of shape"),
    ],
)
def test_bad_arguments_are_named(options, words, shards):
    with pytest.raises(PointNetError, match=words):
        pn.train(**{"data_dir": shards, "num_point": 32} | options)


def test_the_example_runs_as_a_script_with_no_main_guard(tmp_path):
    done = run_python(ROOT / "examples/own_network.py")
    assert done.returncode == 0, done.stderr
    assert float(done.stdout.split("test accuracy:")[1].split()[0]) > 0.9 and (tmp_path / "own_network.onnx").exists()
