import json
import shutil

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from conftest import randomized, run_python
from PIL import Image

from pointnet_tf import PointNetError, geometry, get_model
from pointnet_tf.cli import main
from pointnet_tf.data import corruptions
from pointnet_tf.original.tf1 import named_variables
from pointnet_tf.prediction.loading import from_keras, read_model
from utils.processes import read_metrics


def evaluate(model_path, shards, folder, *flags):
    assert main(["evaluate", f"--model_path={model_path}", f"--data_dir={shards}", f"--dump_dir={folder}", *flags]) == 0
    pairs = np.loadtxt(folder / "pred_label.txt", int, delimiter=",", ndmin=2)
    return json.loads((folder / "metrics.json").read_text(encoding="utf-8")), pairs


def stored_points(shards):
    with h5py.File(shards / "test0.h5") as file:
        return file["data"][()]


@pytest.mark.parametrize(("path", "batch"), [("", 4), ("model.ckpt", 1), ("model.keras", 32), ("saved_model", 3)])
def test_every_shape_is_scored_as_in_training(run, shards, tmp_path, path, batch):
    scores, pairs = evaluate(run / path, shards, tmp_path, f"--batch_size={batch}")
    last = read_metrics(run)[-1]
    assert pairs[:, 1].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert (scores["count"], scores["accuracy"]) == (7, last["eval_accuracy"])
    assert scores["loss"] == pytest.approx(last["eval_loss"], rel=1e-4)
    assert f"eval accuracy: {scores['accuracy']:f}\n" in (tmp_path / "log_evaluate.txt").read_text()


def test_votes_are_summed_over_turns_about_the_up_axis(run, shards, tmp_path):
    scores, pairs = evaluate(run, shards, tmp_path, "--num_votes=3")
    model = keras.saving.load_model(run / "model.keras")
    losses, logits = [], 0
    for turn in geometry.rotation_about_y(np.radians([0, 120, 240])):
        logits += (vote := model(stored_points(shards) @ turn).numpy())
        losses.append(np.mean(tf.nn.sparse_softmax_cross_entropy_with_logits(pairs[:, 1], vote)) + sum(model.losses))
    assert pairs[:, 0].tolist() == logits.argmax(axis=1).tolist()
    assert scores["loss"] == pytest.approx(np.mean(losses), rel=1e-4)


def test_classes_are_matched_by_name_and_absent_ones_are_left_out(run, shards, tmp_path, capsys):
    other = shutil.copytree(shards, tmp_path / "other")
    (other / "shape_names.txt").write_text("unused\nlong\nflat\n")
    with h5py.File(other / "test0.h5", "r+") as file:
        file["label"][:, 0] = [2, 2, 1, 2, 2, 1, 2]
    scores, pairs = evaluate(run, other, tmp_path / "dump")
    assert pairs[:, 1].tolist() == [0, 0, 2, 0, 0, 2, 0]
    assert scores["class_accuracy"] == np.mean([scores["per_class"][name]["accuracy"] for name in ("flat", "long")])
    assert "over the 2 of 3 classes" in capsys.readouterr().out
    (other / "shape_names.txt").write_text("unused\nlamp\nflat\n")
    assert main(["evaluate", f"--model_path={run}", f"--data_dir={other}", f"--dump_dir={tmp_path}"]) == 1
    assert "classes that the model does not: lamp" in capsys.readouterr().err


def test_wrong_shapes_are_drawn_and_names_stay_text(shards, tmp_path):
    names = ["../up", r"$\frac$", "椅子"]
    other = shutil.copytree(shards, tmp_path / "other")
    (other / "shape_names.txt").write_text("\n".join(names), encoding="utf-8")
    get_model(class_names=names, model="pointnet_cls_basic", num_point=32).save(tmp_path / "model.keras")
    _, pairs = evaluate(tmp_path / "model.keras", other, tmp_path / "dump", "--visu")
    drawn = sorted(int(path.name.split("_")[0]) for path in (tmp_path / "dump").glob("*_label_*.png"))
    assert drawn == np.flatnonzero(pairs[:, 0] != pairs[:, 1]).tolist() != []
    assert f"test0.h5[{drawn[0]}]" in Image.open(next((tmp_path / "dump").glob(f"{drawn[0]}_*"))).text["Title"]
    kept = next((tmp_path / "dump").glob("*_label_*.png")).rename(tmp_path / "dump/9_label_a_pred_b_kept.png")
    evaluate(tmp_path / "model.keras", other, tmp_path / "dump")
    assert list((tmp_path / "dump").glob("*_label_*.png")) == [kept]


@pytest.mark.parametrize("name", ["metrics.json", "confusion.png", "pred_label.txt", "log_evaluate.txt"])
def test_a_file_that_evaluate_did_not_write_is_never_replaced(run, shards, tmp_path, capsys, name):
    (tmp_path / name).write_text("1, 1\n")
    assert main(["evaluate", f"--model_path={run}", f"--data_dir={shards}", f"--dump_dir={tmp_path}"]) == 1
    assert name in capsys.readouterr().err and [path.read_text() for path in tmp_path.iterdir()] == ["1, 1\n"]


def test_absurd_counts_are_refused_by_their_limit(run, shards, capsys):
    for flag, limit in (("--num_votes=1000000", "360"), ("--num_point=1000000000", "1,000,000")):
        assert main(["evaluate", f"--model_path={run}", f"--data_dir={shards}", flag])
        assert limit in capsys.readouterr().err
    assert main(["prepare", "demo", "--num_point=1000000000"]) == 1


@pytest.mark.parametrize("moments", [("Squeeze", "Squeeze_1"), ("moments_1/mean", "moments_1/variance")])
def test_a_tf1_checkpoint_is_fed_the_shards_as_stored(shards, tmp_path, moments):
    stored = from_keras(model := randomized(get_model(3)))
    variables = {"beta1_power": np.float32(0.9), "fc3/biases/Adam": np.zeros(3, np.float32)}
    for name, variable in named_variables(model):
        (scope, _, leaf), values = name.rpartition("/"), variable.numpy()
        if leaf.startswith("moving"):
            leaf = f"{scope}/moments/{moments[leaf == 'moving_variance']}/ExponentialMovingAverage"
        elif leaf == "kernel" and "conv" in scope:
            values = values.reshape(1, 3, 1, 64) if values.shape[1] == 3 else values[None]
        variables[f"{scope}/{ {'kernel': 'weights', 'bias': 'biases'}.get(leaf, leaf) }"] = values
    prefix = tmp_path / "model.ckpt"
    tf.raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=[*variables],
        shape_and_slices=[""] * len(variables),
        tensors=[*variables.values()],
    )
    np.testing.assert_equal(read_model(prefix).weights, stored.weights)

    scores, pairs = evaluate(prefix, shards, tmp_path / "dump", "--num_point=32")
    logits = stored.network(stored_points(shards))["logits"]
    assert pairs[:, 0].tolist() == logits.argmax(axis=1).tolist()
    assert (scores["protocol"]["normalize"], scores["class_names"]) == ("none", ["flat", "round", "long"])

    next(tmp_path.glob("*.data-*")).write_bytes(b"")
    with pytest.raises(PointNetError, match="damaged or incomplete"):
        read_model(prefix)


def test_bad_model_paths_are_named(run, tmp_path):
    with pytest.raises(PointNetError, match="no model here"):
        read_model(tmp_path)
    (tmp_path / "model.keras").write_bytes((run / "model.keras").read_bytes()[:5000])
    with pytest.raises(PointNetError, match=r"model\.keras: not a readable"):
        read_model(tmp_path)


def test_the_saved_model_needs_only_tensorflow_and_takes_any_size_unit_and_offset(run, shards, tmp_path):
    points = stored_points(shards)
    np.save(tmp_path / "points.npy", points)
    script = f"""
import sys; sys.modules["pointnet_tf"] = None
import numpy as np, tensorflow as tf
serve = tf.saved_model.load({str(run / "saved_model")!r}).signatures["serving_default"]
points = np.load("points.npy")
outputs = {{key: value.numpy() for key, value in serve(points=points).items()}}
outputs["label"] = [label.decode() for label in outputs["label"]]
np.savez("out.npz", moved=serve(points=np.tile(points[:1], (1, 41, 1)) * 1000 + 5000)["logits"], **outputs)
"""
    result = run_python("-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    outputs, logits = np.load(tmp_path / "out.npz"), keras.saving.load_model(run / "model.keras")(points).numpy()
    np.testing.assert_allclose(outputs["logits"], logits, atol=1e-3, rtol=1e-4)
    np.testing.assert_allclose(outputs["moved"], logits[:1], atol=1e-3, rtol=1e-3)
    np.testing.assert_allclose(outputs["probabilities"], tf.nn.softmax(logits), atol=1e-4)
    assert outputs["class_id"].tolist() == logits.argmax(axis=1).tolist()
    assert outputs["label"].tolist() == [("flat", "round", "long")[number] for number in outputs["class_id"]]
    assert outputs["global_feature"].shape == (7, 128)


def test_rotation_and_robustness_change_the_shapes_whatever_the_batch(run, shards, tmp_path, capsys):
    plain, _ = evaluate(run, shards, tmp_path)
    turned, _ = evaluate(run, shards, tmp_path, "--rotation=so3", "--batch_size=7")
    assert turned["loss"] != pytest.approx(plain["loss"], rel=0.01)
    again, _ = evaluate(run, shards, tmp_path, "--rotation=so3", "--robustness")
    assert again["loss"] == pytest.approx(turned["loss"], rel=1e-4)
    assert list(again["robustness"]) == ["missing points", "missing region", "uneven density", "outliers", "jitter"]
    assert list(again["robustness"]["outliers"]) == ["0", "0.01", "0.05", "0.2"]
    assert "outliers (share of the points)" in capsys.readouterr().out and (tmp_path / "robustness.png").exists()


def test_each_corruption_does_what_it_is_named_for():
    rng = np.random.default_rng(0)
    line = np.linspace(-1, 1, 1000)[:, None] * [1, 0, 0]
    assert len(np.unique(corruptions.missing_points(line, 0.75, rng), axis=0)) == 250
    lost = np.flatnonzero(~np.isin(line[:, 0], corruptions.missing_region(line, 0.25, rng)[:, 0]))
    assert (len(lost), np.ptp(lost)) == (250, 249)
    ends = np.histogram(np.unique(corruptions.uneven_density(line, 10, rng)[:, 0]), 5, (-1, 1))[0][[0, -1]]
    assert 4 < ends.max() / ends.min() < 10
    scattered = corruptions.outliers(line, 0.2, rng)
    assert np.count_nonzero(scattered[:, 1]) == 200 and np.linalg.norm(scattered, axis=1).max() <= 1
    assert (corruptions.jitter(line, 0.05, rng) - line).std() == pytest.approx(0.05, rel=0.05)
