import functools
import json
import os
import signal
import time

import keras
import numpy as np
import pytest
import small_network
import tensorflow as tf
from conftest import ROOT, randomized, step_of
from labelled_clouds import village
from test_segment_networks import own_network

from pointnet_tf import get_model, prepare, train
from pointnet_tf.cli import main
from pointnet_tf.errors import PointNetError
from pointnet_tf.evaluation.evaluator import Evaluator
from pointnet_tf.nn import kernels, layers
from pointnet_tf.prediction.loading import read_model
from pointnet_tf.training import distributed
from pointnet_tf.training.distributed import join, place_in_cluster
from pointnet_tf.training.run_folder import RunFolder
from pointnet_tf.training.strategy import Strategy, part
from utils.processes import read_metrics, read_until, workers

# While the tests are being collected, as it must come before TensorFlow's first operation.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
# A low rate and no Adam, which would turn the rounding in a gradient of zero into a full step.
STEADY = ["--optimizer=momentum", "--learning_rate=1e-5", "--rotation=none", "--jitter=0"]
STEADY += ["--keep_prob=1"]


@functools.cache
def mirrored():
    return join("mirrored")


def batch(size=12, seed=0):
    rng = np.random.default_rng(seed)
    clouds = rng.normal(size=(size, 32, 3)) * rng.uniform(0.1, 1, (size, 1, 3))
    clouds[: size // 2] += 0.5  # so that each replica's own statistics are far from the batch's
    return clouds.astype(np.float32), np.arange(size, dtype=np.int32) % 3


def new_step(strategy):
    keras.utils.set_random_seed(0)
    with strategy.scope():
        model = randomized(get_model(3, keep_prob=1.0, model=small_network.get_model))
        return step_of(model, strategy, optimizer="momentum", transform_rate=0.5)


@pytest.mark.parametrize("size", [12, 7])
def test_a_step_on_replicas_is_the_step_on_one_device(size):
    alone, together = new_step(Strategy()), new_step(mirrored())
    start, largest = alone.state(), []
    for seed in range(7):
        alone.restore(start)
        together.restore(start)
        np.testing.assert_allclose(together(*batch(size, seed), 1.0), alone(*batch(size, seed), 1.0), atol=1e-4)
        expected, state = alone.state(), together.state()  # the optimiser's slots are the gradients, at a rate of 1
        assert expected.keys() == state.keys()
        errors = {name: np.linalg.norm(state[name] - value.astype(float)) for name, value in expected.items()}
        errors = {name: error / max(np.linalg.norm(expected[name]), 1) for name, error in errors.items()}
        assert max(error for name, error in errors.items() if "moving" in name) < 1e-5
        largest.append(max(errors.values()))
    # In some batches rounding tips a ReLU or a maximum the other way, and the gradients jump. A fault shows in all.
    assert sum(error < 1e-4 for error in largest) >= 3, largest
    for variable in together.network.variables:
        np.testing.assert_array_equal(*variable.value.values)


def test_the_fused_block_is_compiled_on_each_replica():
    strategy, points, kernel = mirrored().tf_strategy, tf.ones((2, 8, 4)), tf.ones((4, 6))
    graph = tf.function(lambda: strategy.run(lambda: kernels.max_and_moments(points, kernel)), autograph=False)
    calls = [op for op in graph.get_concrete_function().graph.get_operations() if "PartitionedCall" in op.type]
    assert [(op.device[-5:], op.get_attr("_XlaMustCompile")) for op in calls] == [("CPU:0", True), ("CPU:1", True)]


def test_replicas_drop_different_units():
    strategy = mirrored().tf_strategy
    with strategy.scope():
        dropout = layers.Dropout(0.5)
    first, second = strategy.run(lambda: dropout(tf.ones((10, 100)), training=True)).values
    assert 0.4 < np.mean(first == second) < 0.6 and set(np.unique(first)) == {0, 2}


def test_an_overflow_on_one_replica_skips_the_step_on_all():
    strategy = mirrored()
    with strategy.scope():
        step = step_of(get_model(3, model=small_network.get_model), strategy, precision="mixed_float16")

    def gradients():
        on_second = tf.equal(tf.distribute.get_replica_context().replica_id_in_sync_group, 1)
        return step._overflow_together([tf.ones(2), tf.where(on_second, np.inf, 1.0)])[0]

    assert np.isnan(strategy.tf_strategy.run(gradients).values).all()
    assert np.isfinite(strategy.tf_strategy.run(lambda: step._overflow_together([tf.ones(2)])[0]).values).all()


def test_fit_under_a_strategy_is_fit_on_one_device_even_with_an_empty_replica():
    losses = []
    for strategy in (Strategy(), mirrored()):
        with strategy.scope():
            model = randomized(get_model(3, model=small_network.get_model, keep_prob=1.0, reg_weight=0.01))
            model.compile(keras.optimizers.SGD(1e-4), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        losses += model.fit(*batch(12), 12, verbose=0, shuffle=False).history["loss"]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert np.isfinite(model.fit(*batch(13), 12, verbose=0).history["loss"]).all()
    assert all(np.isfinite(values).all() for values in model.get_weights())


def test_mirrored_scores_each_shape_once_and_its_run_resumes_on_one_device(
    no_export, train_flags, tmp_path, monkeypatch
):
    monkeypatch.setattr(distributed, "join", lambda _: mirrored())  # TensorFlow allows a process one such strategy
    scored, score = [], Evaluator.score
    monkeypatch.setattr(Evaluator, "score", lambda *given: scored.append(list(given[2])) or score(*given))
    command = ["train", *train_flags, "--recipe=fast", "--precision=mixed_float16"]
    command.append(f"--log_dir={tmp_path}")
    assert main([*command, "--distribute=mirrored", "--max_epoch=1"]) == 0
    assert sorted(scored[:-2]) == [[0, 1, 2], [3, 4, 5, 6]]  # the last two calibrate
    assert main(["evaluate", train_flags[0], f"--model_path={tmp_path}", f"--dump_dir={tmp_path}/dump"]) == 0
    alone, (together,) = json.loads((tmp_path / "dump/metrics.json").read_text()), read_metrics(tmp_path)
    assert (together["eval_accuracy"], together["eval_loss"]) == pytest.approx((alone["accuracy"], alone["loss"]))
    assert main([*command, "--max_epoch=2"]) == 0
    assert len(read_metrics(tmp_path)) == 2


def test_labelled_points_are_learnt_on_replicas_as_on_one_device(no_export, tmp_path, monkeypatch):
    monkeypatch.setattr(distributed, "join", lambda _: mirrored())
    xyz, labels = zip(*(village(np.random.default_rng(seed), 12) for seed in range(4)), strict=True)
    prepare((xyz, labels), tmp_path / "shards", task="scenes")
    flags = {"recipe": "fast", "model": own_network, "max_epoch": 2, "optimizer": "momentum", "learning_rate": 1e-3}
    for kind in ("none", "mirrored"):
        train(tmp_path / "shards", tmp_path / kind, distribute=kind, batch_size=5, **flags)
    alone, together = (read_metrics(tmp_path / kind)[-1] for kind in ("none", "mirrored"))
    for name in ("loss", "accuracy", "eval_loss", "eval_miou"):
        assert together[name] == pytest.approx(alone[name], rel=0.01)


def test_two_workers_survive_a_kill_and_learn_what_one_process_does(forked, train_flags, tmp_path):
    def commands(epochs):
        flags = [*train_flags, *STEADY, "--distribute=multi_worker", f"--max_epoch={epochs}"]
        return [[ROOT / "train.py", *flags, f"--log_dir={tmp_path / name}"] for name in ("chief", "other")]

    with workers(commands(1000)) as (chief, other):
        read_until(chief, "Model saved")
        other.kill()
        assert "another worker has stopped" in chief.communicate(timeout=200)[0]
        assert chief.returncode == 1
    with workers(commands(1000)) as both:
        assert "Resuming" in read_until(both[0], "Model saved")
        both[1].terminate()  # one worker's signal stops all at one step
        assert all("Stopped and saved" in worker.communicate(timeout=200)[0] for worker in both)
        assert [worker.returncode for worker in both] == [128 + signal.SIGTERM] * 2
    epochs = len(read_metrics(tmp_path / "chief")) + 1
    with workers(commands(epochs)) as both:
        printed = [worker.communicate(timeout=200)[0] for worker in both]
        assert [worker.returncode for worker in both] == [0, 0], printed
    assert not (tmp_path / "other").exists() and (tmp_path / "chief/saved_model").is_dir()

    assert main(["train", *train_flags, *STEADY, f"--max_epoch={epochs}", f"--log_dir={tmp_path / 'alone'}"]) == 0
    for name in ("epoch", "loss", "accuracy", "eval_loss", "eval_accuracy"):
        alone, together = ([row[name] for row in read_metrics(tmp_path / run)] for run in ("alone", "chief"))
        assert together == pytest.approx(alone, abs=1e-3), name
    alone, together = (read_model(tmp_path / run).weights for run in ("alone", "chief"))
    for name, arrays in alone.items():
        for ours, theirs in zip(together[name], arrays, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ([["--overwrite"], ["--seed=1"]], ["same flags and data", "on the chief, --seed was 0, now 1"]),
        ([["--seed=1"], ["--seed=1"]], ["holds a different run", "on the chief: "]),
    ],
)
def test_a_refusal_reaches_every_worker_and_loses_nothing(forked, train_flags, tmp_path, extra, words):
    config = {"settings": {"seed": 0}, "data": {}, "data_dir": ""}
    RunFolder(tmp_path).write_config(config)
    (tmp_path / "model.keras").touch()
    command = [ROOT / "train.py", *train_flags, "--distribute=multi_worker", f"--log_dir={tmp_path}"]
    with workers([command + flags for flags in extra]) as both:
        for worker, expected in zip(both, words, strict=True):
            assert expected in worker.communicate(timeout=200)[0] and worker.returncode == 1
    assert (tmp_path / "model.keras").exists()


def test_a_worker_that_waits_for_the_others_can_be_stopped(forked, train_flags, tmp_path):
    command = [ROOT / "train.py", *train_flags, "--distribute=multi_worker", f"--log_dir={tmp_path}"]
    with workers([command, [ROOT / "train.py", "--help"]]) as (waiting, _):
        read_until(waiting, "is waiting")
        time.sleep(1)
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(30) == -signal.SIGINT


def test_parts_cover_the_whole_once():
    for count, parts in np.random.default_rng(0).integers(1, 70, (200, 2)):
        runs = [range(100)[part(slice(5, 5 + count), index, parts)] for index in range(parts)]
        assert [index for run in runs for index in run] == list(range(5, 5 + count))
        assert max(map(len, runs)) - min(map(len, runs)) <= 1


def cluster(task=("worker", 0), **jobs):
    return json.dumps({"cluster": jobs, "task": dict(zip(("type", "index"), task, strict=True))})


def test_a_chief_is_the_first_worker():
    assert place_in_cluster(cluster(worker=["b:1", "c:1"], chief=["a:1"])) == (1, ["a:1", "b:1", "c:1"])


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("", "it is not set"),
        ("{'cluster'", "Expecting property name"),
        ('{"cluster": {}}', "'task' is missing"),
        (cluster(("worker", 2), worker=["a:1", "b:1"]), "no worker 2"),
        (cluster(worker=["a:1", "a:1"]), "host:port of its own"),
        (cluster(worker=["a", "b"]), "host:port of its own"),
        (cluster(worker=["a:1"], ps=["b:1"]), "job 'ps'"),
    ],
)
def test_a_bad_tf_config_is_named(config, words):
    with pytest.raises(PointNetError, match=words):
        place_in_cluster(config)


@pytest.mark.parametrize(
    ("visible", "flags", "chosen"),
    [
        (None, [], "0"),
        (None, ["--distribute=mirrored"], None),
        (None, ["--distribute=mirrored", "--gpu=2,0"], "2,0"),
        ("4,5,6", ["--distribute=mirrored", "--gpu=2,0"], "6,4"),
        ("4,5,6", ["--gpu=1"], "5"),
        ("4,5,6", ["--gpu=-1"], "-1"),
    ],
)
def test_gpu_picks_among_the_visible_devices(monkeypatch, tmp_path, visible, flags, chosen):
    monkeypatch.setattr(os, "environ", {} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    monkeypatch.setattr(distributed, "join", lambda _: Strategy())
    monkeypatch.setattr("pointnet_tf.nn.backend.gpus", lambda: [("a GPU", 8)] * 2)
    seen = []

    def note_and_stop(*_):
        seen.append(os.environ.get("CUDA_VISIBLE_DEVICES"))
        raise PointNetError

    monkeypatch.setattr("pointnet_tf.api.train.make_plan", note_and_stop)
    assert main(["train", f"--data_dir={tmp_path}", *flags]) == 1
    assert (seen, os.environ.get("CUDA_VISIBLE_DEVICES")) == ([chosen], visible)


def test_what_cannot_be_divided_is_refused(train_flags, tmp_path, capsys, monkeypatch):
    command = ["train", *train_flags, f"--log_dir={tmp_path}"]
    assert [main([*command, flag]) for flag in ("--gpu=0,1", "--gpu=first")] == [1, 1]
    monkeypatch.setattr(Strategy, "replicas", 3)
    assert main([*command, "--batch_size=2"]) == 1
    assert "2 shapes cannot be divided among 3 devices" in capsys.readouterr().err
