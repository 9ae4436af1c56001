import json
import subprocess
import sys

import numpy as np
from cloud_files import write_every_format

from pointnet_tf import cli


def test_json_has_the_box_of_the_finite_stored_points(tmp_path, capsys):
    path = tmp_path / "a.off"
    path.write_text("OFF\n6 1 0\n0 0 0\n1 0 0\n1 2 0\n0 2 0\n-9 5648340.125 3\nnan 99 99\n4 0 1 2 3\n")
    assert cli.main(["inspect", str(path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["points"], facts["non_finite_points"], facts["triangles"], facts["channels"]) == (5, 1, 2, ["xyz"])
    assert (facts["bbox_min"], facts["bbox_max"]) == ([-9, 0, 0], [1, 5648340.125, 3])


def test_channels_name_the_columns(tmp_path, capsys):
    path = tmp_path / "a.xyz"
    path.write_text("1 2 3 0 128 255\n4 5 6 0 0 0\n")
    assert cli.main(["inspect", str(path), "--channels", "xyz,rgb"]) == 0
    assert "xyz, rgb (stored as 0..255)" in capsys.readouterr().out
    assert cli.main(["inspect", str(path), "--channels", "xyz,intensity"]) == 1
    assert "6 columns without names" in capsys.readouterr().err


def test_a_bad_file_does_not_lose_the_others(tmp_path, capsys):
    np.save(tmp_path / "good.npy", np.eye(3))
    assert cli.main(["inspect", str(tmp_path / "gone.ply"), str(tmp_path / "good.npy")]) == 1
    printed = capsys.readouterr()
    assert "gone.ply" in printed.err and "good.npy" in printed.out
    assert cli.main(["inspect"]) == 2


def test_no_format_imports_tensorflow(tmp_path):
    paths = write_every_format(tmp_path, np.random.default_rng(0).normal(size=(200, 3)))
    code = (
        "import sys; from pointnet_tf import cli; sys.exit(cli.main() or len({'tensorflow', 'keras'} & {*sys.modules}))"
    )
    done = subprocess.run([sys.executable, "-c", code, "inspect", "--json", *paths], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert [json.loads(line)["points"] for line in done.stdout.splitlines()] == [200] * len(paths)
