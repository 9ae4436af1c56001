"""The docs' commands and code, run as they are written."""

import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import small_network
from cloud_files import write_every_format
from conftest import ROOT, SMALL

import pointnet_tf
from pointnet_tf.cli import main
from pointnet_tf.data.writers.ply import write_points
from pointnet_tf.models.build import NETWORKS


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


def run_lines(text, **more_flags):
    """In this process, and with more flags for a command where the docs' run would take minutes."""
    for line in text.splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "make":
            if words == ["demo"]:
                recipe = ["make", "--silent", "--dry-run", "--old-file=V/.installed", "VENV=V", "demo"]
                run_lines(subprocess.check_output(recipe, cwd=ROOT, text=True).replace("V/bin/", ""), **more_flags)
            else:
                assert words == ["test"]
        elif program == "python":
            with mock.patch("sys.argv", words + more_flags.get(Path(words[0]).stem, [])):
                try:
                    runpy.run_path(str(ROOT / words[0]), run_name="__main__")
                except SystemExit as end:
                    assert not end.code, line
        else:
            assert program == "pointnet-tf"
            assert main(words + more_flags.get(words[0], [])) == 0, line


def run_commands(page, **more_flags):
    run_lines("".join(blocks(page, "sh")), **more_flags)


@pytest.fixture
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, height in (("bolt", 6), ("nut", 0.2)):
        for batch in range(2):
            files = write_every_format(tmp_path / "made", rng.normal(size=(300, 3)) * [1, 1, height])
            (tmp_path / "my_scans" / name).mkdir(parents=True, exist_ok=True)
            for file in files:
                file.rename(tmp_path / "my_scans" / name / f"{batch}_{file.name}")
    shutil.copy(write_every_format(tmp_path / "made", rng.normal(size=(500, 3)) * [5, 5, 1])[0], "new_scan.ply")


def test_the_readme(scans, tmp_path, capsys):
    small = ["--num_point=32", "--learning_rate=0.01", SMALL, "--max_epoch=2"]
    run_commands("README.md", prepare=["--num_point=32"], train=small)
    assert re.search(r"new_scan\.ply: (nut|bolt) ", capsys.readouterr().out)
    assert (tmp_path / "demo/dump/metrics.json").exists() and (tmp_path / "log/saved_model").is_dir()


def test_the_guide_to_your_own_data(no_export, scans, tmp_path, capsys):
    run_commands(
        "docs/own-data.md",
        train=["--max_epoch=25", "--num_point=64", "--early_points=0", "--learning_rate=0.01", SMALL],
    )
    assert "new_scan.ply: nut " in capsys.readouterr().out
    assert (tmp_path / "new_scan_pointnet.png").exists() and (tmp_path / "dump/confusion.png").exists()


def test_the_catalogue(no_export, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my_scans").mkdir()
    rng, (table,) = np.random.default_rng(0), blocks("docs/catalogue.md", "csv")
    for at in range(12):
        write_points(Path(f"my_scans/bolt_{at}.ply"), (rng.random((40, 3)) * [1, at + 1, 1]).T)
        table += f"bolt_{at};{'nut' if at < 6 else 'bolt'};{at},5;\n" * bool(at)
    Path("my_scans/labels.csv").write_text(table)
    run_commands("docs/catalogue.md", prepare=["--num_point=32"], train=["--num_point=32", "--max_epoch=2", SMALL])
    exec(*blocks("docs/catalogue.md", "python"), {})
    assert re.search(r"bolt_0.ply: height .*bolt_\d+.ply 0\.\d", capsys.readouterr().out, re.DOTALL)
    assert Path("matches.png").exists() and Path("dump/suspects.csv").exists()


def test_serving(run, tmp_path, monkeypatch, capsys):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(run, "log")
    run_commands("docs/serving.md")
    for code in blocks("docs/serving.md", "python"):
        capsys.readouterr()
        exec(code, {})
        assert re.search("flat|round|long", capsys.readouterr().out)


def test_the_python_api(no_export, tmp_path, monkeypatch):
    for name in NETWORKS:  # the calls are what is tested here, and a small network compiles sooner
        monkeypatch.setitem(NETWORKS, name, small_network.get_model)
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in blocks("docs/python.md", "python") + blocks("docs/networks.md", "python"):
        exec(code, names)
    assert len(names["result"].top) == 5 and (tmp_path / "model.keras").exists() and (tmp_path / "model.onnx").exists()
    assert pointnet_tf.get_model(4, model=names["get_model"]).output_shape == (None, 4)
    assert names["model"](np.ones((2, 7, 3))).shape == (2, 10)
