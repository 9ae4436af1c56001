"""A run against kills, a full disk, and the passing of releases."""

import errno
import json
import os
import shutil
import tarfile

import keras
import numpy as np
import pytest
from conftest import ROOT

import pointnet_tf
from pointnet_tf.cli import main
from pointnet_tf.serving import saved_model
from pointnet_tf.training.run_folder import RunFolder
from utils import check_kills
from utils.processes import read_metrics


def test_killed_runs_end_as_an_undisturbed_one(forked, train_flags, tmp_path):
    cut_short = check_kills.check(3, train_flags, tmp_path)
    assert cut_short[".npz"] >= 1


@pytest.mark.parametrize("victim", [".npz", "metrics.jsonl", "model.keras"])
def test_a_full_disk_is_named_and_leaves_a_good_checkpoint(run, train_flags, tmp_path, monkeypatch, capsys, victim):
    """The disk takes one of an epoch's files, and then fails to store it, as one with delayed allocation does."""
    folder, fsync, stepped = shutil.copytree(run, tmp_path / "log"), os.fsync, []

    def fill_up(descriptor):
        if stepped and any(folder.rglob(f".partial.*{victim}")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fill_up)
    monkeypatch.setattr("pointnet_tf.training.step.Step.__call__", lambda *_: stepped.append(1) or (1.0, 0))
    assert main(["train", *train_flags, f"--log_dir={folder}", "--max_epoch=5"]) == 1
    error = capsys.readouterr().err.splitlines()[-1]
    assert "No space left on device" in error and victim in error
    assert RunFolder(folder).restore(pytest.fail).progress.epoch == (4 if victim == ".npz" else 5)
    assert not list(folder.rglob(".partial.*"))
    assert pointnet_tf.load(folder).predict(np.eye(3)).label


@pytest.mark.parametrize("archive", sorted((ROOT / "tests/stored").glob("*.tar.xz")), ids=lambda path: path.name)
def test_what_a_release_stored_opens_evaluates_and_resumes(no_export, archive, tmp_path, monkeypatch):
    with tarfile.open(archive) as file:
        file.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    expected, clouds = json.loads((tmp_path / "expected.json").read_text()), np.load("clouds.npy")
    np.testing.assert_allclose(keras.saving.load_model("log/model.keras")(clouds), expected["logits"], atol=1e-4)
    np.testing.assert_allclose(
        saved_model.load(tmp_path / "log/saved_model")(clouds)["logits"], expected["logits"], atol=1e-4
    )

    before = read_metrics(tmp_path / "log")
    assert main(["evaluate", "--data_dir=shards", "--model_path=log"]) == 0
    scores = json.loads((tmp_path / "dump/metrics.json").read_text())
    assert (scores["accuracy"], scores["loss"]) == pytest.approx((before[-1]["eval_accuracy"], before[-1]["eval_loss"]))

    assert main(["train", *expected["flags"], f"--max_epoch={len(before) + 1}"]) == 0
    *kept, resumed = read_metrics(tmp_path / "log")
    assert kept == before
    for name in ("loss", "eval_loss", "learning_rate", "bn_decay"):
        assert resumed[name] == pytest.approx(expected["next_epoch"][name], rel=1e-3), name
