"""From files to classes: `predict`, `load`, and what `prepare` and `train` hand them."""

import json
import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from cloud_files import write_every_format
from conftest import SMALL, randomized, run_python

from pointnet_tf import PointNetError, get_model, load
from pointnet_tf.cli import main
from pointnet_tf.prediction.loading import from_keras, read_model
from pointnet_tf.training.plan import make_plan
from pointnet_tf.training.run_folder import RunFolder
from pointnet_tf.training.transfer import transfer

RNG = np.random.default_rng(0)
UTM = np.array([665_171.37, 5_648_340.49, 233.5])


def blob(height, count=200):
    return RNG.normal(size=(count, 3)) * [1, height, 1]


def predict(capsys, *words):
    capsys.readouterr()
    status = main(["predict", *map(str, words), "--json"])
    printed = capsys.readouterr()
    return status, [json.loads(line) for line in printed.out.splitlines()], printed.err


def test_one_cloud_gets_one_answer_in_every_format_unit_and_place(run, tmp_path, capsys):
    cloud = blob(8)
    files = write_every_format(tmp_path / "near", cloud) + write_every_format(tmp_path / "far", cloud * 0.3048 + UTM)
    files += write_every_format(tmp_path / "mm", cloud * 1000)
    status, rows, _ = predict(capsys, tmp_path, f"--model_path={run}")
    assert status == 0 and sorted(row["file"] for row in rows) == sorted(map(str, files))
    expected = load(run).predict(cloud)
    for row in rows:
        assert (row["label"], row["probability"]) == (expected.label, pytest.approx(expected.probability, abs=1e-4))
        assert [entry["label"] for entry in row["top"]] == [ranked.label for ranked in expected.top]


def test_a_bad_file_loses_no_other_result(run, tmp_path, capsys):
    for name in ("a.xyz", "c.xyz"):
        np.savetxt(tmp_path / name, blob(1))
    (tmp_path / "b.ply").write_bytes(b"")
    status, rows, errors = predict(capsys, tmp_path, tmp_path / "gone.ply", f"--model_path={run}", "--top_k=2")
    assert status == 1 and [len(row.get("top", ())) for row in rows] == [2, 0, 2, 0]
    assert rows[3] == {"file": str(tmp_path / "gone.ply"), "error": "No such file or directory"}
    assert "b.ply" in errors and "gone.ply" in errors


def test_predict_prints_names_and_imports_no_framework(run, tmp_path):
    np.save(tmp_path / "cloud.npy", cloud := blob(0.05))
    script = "import sys; from pointnet_tf.cli import main; main(); print({'keras', 'tensorflow'} & set(sys.modules))"
    result = run_python("-c", script, "predict", "cloud.npy", f"--model_path={run}", "--top_k=1", cwd=tmp_path)
    expected = load(run).predict(cloud)
    assert result.stdout == f"cloud.npy: {expected.label} {expected.probability:.1%}\nset()\n"


def test_load_takes_paths_arrays_and_lists_of_any_size(run, tmp_path):
    classifier, cloud = load(run), blob(8, 20)
    np.save(tmp_path / "cloud.npy", cloud)
    one = classifier.predict(cloud)
    assert sum(probability for _, probability in one.top) == pytest.approx(1)
    assert one.global_feature.shape == (128,)
    several = classifier.predict([tmp_path / "cloud.npy", blob(1, 5000), cloud])
    for same in (*several[::2], classifier.predict(cloud.tolist()), *classifier.predict(cloud[None])):
        np.testing.assert_allclose(same.logits, one.logits, atol=1e-3)
    z_up = cloud[:, [0, 2, 1]] * [1, -1, 1]
    np.testing.assert_allclose(classifier.predict(z_up, up_axis="z").logits, one.logits, atol=1e-3)
    with pytest.raises(PointNetError, match="NaN"):
        classifier.predict([cloud, cloud * np.nan])


@pytest.mark.parametrize("channels", ["xyz,rgb", "xyz"])
def test_only_colour_solves_a_colour_task_and_all_interfaces_agree(channels, tmp_path, capsys):
    for number in range(36):
        shape = RNG.normal(size=(64, 3)) * RNG.uniform(0.5, 2, 3) + 100
        for name, colour in (("red", [200, 30, 30]), ("blue", [30, 30, 200])):  # the same shape in both classes
            folder = tmp_path / "scans" / name / ("test" if number < 6 else "train")
            folder.mkdir(parents=True, exist_ok=True)
            np.save(folder / f"{number}.npy", np.hstack([shape, colour + RNG.integers(-20, 20, (64, 3))]))
    shards, log = f"--data_dir={tmp_path / 'shards'}", tmp_path / "log"
    assert main(["prepare", str(tmp_path / "scans"), shards, "--channels=xyz,rgb", "--up_axis=z", "--workers=1"]) == 0
    training = ["--recipe=fast", "--learning_rate=0.01", "--max_epoch=8", "--batch_size=8", SMALL, "--num_point=64"]
    assert main(["train", shards, f"--log_dir={log}", f"--channels={channels}", *training]) == 0
    assert main(["evaluate", shards, f"--model_path={log}", f"--dump_dir={tmp_path}"]) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["accuracy"] == (1 if "rgb" in channels else 0.5)

    files = sorted(tmp_path.glob("scans/*/test/*"))
    _, rows, _ = predict(capsys, *files, f"--model_path={log}", "--channels=xyz,rgb")
    points = (np.stack([np.load(file) for file in files]) / [1, 1, 1, 255, 255, 255]).astype(np.float32)
    served = tf.saved_model.load(str(log / "saved_model")).signatures["serving_default"]
    outputs = served(points=points[..., : 6 if "rgb" in channels else 3])
    assert [row["label"] for row in rows] == [label.decode() for label in outputs["label"].numpy()]
    np.testing.assert_allclose([row["probability"] for row in rows], np.max(outputs["probabilities"], 1), atol=1e-3)
    evaluated = np.loadtxt(tmp_path / "pred_label.txt", int, delimiter=",")
    assert sorted(evaluated[:, 0]) == sorted(outputs["class_id"].numpy())


def test_init_from_keeps_a_head_by_name_and_starts_new_parts_idle():
    source = randomized(get_model(class_names=["a", "b", "c"], model="pointnet_cls_basic"))
    stored, points = from_keras(source), RNG.normal(size=(2, 9, 4)).astype(np.float32)
    wider = get_model(class_names=["c", "a"], channels="xyz,intensity")
    assert "kept" in transfer(stored, wider)
    np.testing.assert_allclose(wider(points), source(points[..., :3]).numpy()[:, [2, 0]], atol=1e-5)
    other = get_model(class_names=["a", "b", "x"], model="pointnet_cls_basic")
    assert "new" in transfer(stored, other)
    weights = from_keras(other).weights
    assert {name for name in weights if not all(map(np.array_equal, weights[name], stored.weights[name]))} == {"fc3"}


def test_train_starts_from_a_model_and_takes_its_shape(no_export, train_flags, tmp_path, monkeypatch):
    monkeypatch.setattr("pointnet_tf.training.step.Step.__call__", lambda *_: (1.0, 0))
    source = randomized(get_model(5, model="pointnet_cls_basic", activation="leaky_relu"))
    source.save(tmp_path / "source.keras")
    flags = [f"--init_from={tmp_path / 'source.keras'}", "--max_epoch=1"]
    assert main(["train", *train_flags[:-1], f"--log_dir={tmp_path / 'log'}", *flags]) == 0
    tuned = read_model(tmp_path / "log")
    assert (tuned.spec.activation, tuned.spec.class_names) == ("leaky_relu", ("flat", "round", "long"))
    np.testing.assert_allclose(tuned.weights["fc1"][0], source.get_layer("fc1").kernel, atol=1e-4)
    (tmp_path / "source.keras").unlink()  # resuming does not need it
    assert main(["train", *train_flags[:-1], f"--log_dir={tmp_path / 'log'}", *flags]) == 0


def test_predict_reads_unnamed_columns_as_prepare_did(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a/1", "a/2", "b/1", "b/2"):
        (tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(file := tmp_path / f"scans/{name}.txt", table := RNG.normal(size=(40, 4)))
    assert main(["prepare", str(tmp_path / "scans"), "--data_dir=~/shards", "--channels=skip,xyz", "--workers=1"]) == 0
    with closing(make_plan(tmp_path / "shards", RunFolder(tmp_path), "paper", {"num_point": 40})) as plan:
        randomized(get_model(**vars(plan.spec))).save(tmp_path / "model.keras")
    classifier = load(tmp_path / "model.keras")
    assert classifier.predict(file) == classifier.predict(table[:, 1:], channels="xyz")


def test_a_folder_or_link_that_cannot_be_opened_costs_only_its_own_files(tmp_path, capsys, monkeypatch):
    for name in ("locked", "open"):
        (tmp_path / name).mkdir()
        np.save(tmp_path / name / "a.npy", blob(1))
    (tmp_path / "open" / "0.npy").symlink_to("x" * 300)  # too long a name to look up
    listing = os.scandir

    def refusing(folder):  # permissions would not stop root
        if Path(folder).name == "locked":
            raise PermissionError(13, "Permission denied", str(folder))
        return listing(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    status, rows, error = predict(capsys, tmp_path)
    assert status == 1 and [row["file"] for row in rows if "label" in row] == [str(tmp_path / "open" / "a.npy")]
    assert "Permission denied" in error and "locked" in error and "0.npy" in error


def test_many_clouds_get_the_answers_that_each_gets_alone(run):
    model, clouds = load(run), [blob(height) for height in np.linspace(0.1, 8, 70)]
    for at in (3, 8, 9, 10, 11, 69):  # one batch has no good cloud
        clouds[at] = clouds[at] * np.nan
    for cloud, result in zip(clouds, model.predict_each(clouds), strict=True):
        if np.isnan(cloud).any():
            assert isinstance(result, PointNetError)
        else:
            np.testing.assert_allclose(result.logits, model.predict(cloud).logits, atol=1e-4)
