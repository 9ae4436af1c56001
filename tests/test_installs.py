"""What works on each install and device."""

import json
import os
import shutil
import sysconfig

import numpy as np
import pytest
from conftest import ROOT, run_python

import pointnet_tf as pn
from pointnet_tf.cli import main
from pointnet_tf.nn import backend


def test_the_notebook_goes_from_install_to_a_picture(tmp_path):
    cells = json.loads((ROOT / "examples/quickstart.ipynb").read_bytes())["cells"]
    install, *rest = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    (tmp_path / "cells.ipy").write_text("\n".join([install.replace("%pip", "!echo"), *rest]))
    path = {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}
    done = run_python("-m", "IPython", "--HistoryManager.enabled=False", "cells.ipy", cwd=tmp_path, env=path)
    assert not done.returncode and "install --quiet .." in done.stdout and "\nsphere " in done.stdout, done
    assert (tmp_path / "ball_pointnet.png").stat().st_size > 10_000 and (tmp_path / "log/saved_model").is_dir()


def test_predicting_and_scoring_an_export_need_no_tensorflow(run, shards, tmp_path):
    whole, part = (set((ROOT / f"requirements{name}.txt").read_text().splitlines()) for name in ("", "-predict"))
    assert {line.split(">")[0] for line in whole ^ part if line[0] != "#"} == {"tensorflow", "keras", "tensorboard"}
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((50, 3)))
    pn.export(run, tmp_path / "model.onnx")
    script = "import sys; from pointnet_tf.cli import main; sys.modules.update(keras=None, tensorflow=None); "
    commands = [
        ["predict", "a.npy"],
        ["visualize", "a.npy", f"--model_path={run}"],
        ["evaluate", f"--data_dir={shards}", "--model_path=model.onnx"],
        ["train", f"--data_dir={shards}", "--num_point=32"],
    ]
    done = run_python("-c", f"{script}print([*map(main, {commands})])", cwd=tmp_path)
    assert done.stdout.endswith("[0, 0, 0, 1]\n") and "pip install ." in done.stderr, done


@pytest.mark.parametrize(("flag", "words"), [("--gpu=0", "[gpu]"), ("--precision=mixed_bfloat16", "slower")])
def test_a_device_that_cannot_do_it_is_refused_before_a_run_is_overwritten(
    run, train_flags, tmp_path, capsys, monkeypatch, flag, words
):
    monkeypatch.setattr(backend, "gpus", lambda: [("Tesla T4", 7)] * (flag != "--gpu=0"))
    shutil.copytree(run, tmp_path / "log")
    assert main(["train", *train_flags, f"--log_dir={tmp_path / 'log'}", "--overwrite", flag]) == 1
    assert words in capsys.readouterr().err and (tmp_path / "log/model.keras").exists()


def test_a_run_says_its_device_and_why_a_gpu_is_unused(no_export, train_flags, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(backend, "gpus", list)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert main(["train", *train_flags, f"--log_dir={tmp_path}", "--max_epoch=1"]) == 0
    assert "Training on the CPU. This machine has NVIDIA's driver" in capsys.readouterr().err
    monkeypatch.setattr(backend, "gpus", lambda: [("NVIDIA L4", 8)])
    assert backend.device_in_words() == "Training on the GPU: NVIDIA L4." and backend.has_bfloat16()
