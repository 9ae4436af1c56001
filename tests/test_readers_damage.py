"""Seeded damage to files of every format ends in a sound cloud or a named error, in bounded memory."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from cloud_files import write_every_format
from test_readers import MESHES, RGB, XYZ

from pointnet_tf.data import clouds
from pointnet_tf.errors import PointNetError

TRIALS = 40
INSERTS = [
    b"\0",
    b"\n",
    b" ",
    b"-",
    b"#",
    b",",
    b'"',
    b"\\",
    b"\xff\xfe",
    b"nan",
    b"1e999",
    b"99999999999",
    b"\xff\xff\xff\x7f",
]


def damage(content: bytes, rng: np.random.Generator) -> bytes:
    at = int(rng.integers(min(len(content), 400) if rng.random() < 0.7 else len(content)))  # headers matter most
    insert = INSERTS[rng.integers(len(INSERTS))]
    return [
        content[:at],
        content[:at] + rng.bytes(1) + content[at + 1 :],
        content[:at] + insert + content[at:],
        content[:at] + insert + content[at + len(insert) :],
        content[:at] + content[at + int(rng.integers(1, 30)) :],
    ][rng.integers(5)]


@pytest.fixture(scope="module")
def files(tmp_path_factory) -> list[Path]:
    folder = tmp_path_factory.mktemp("whole")
    for name, content in MESHES.items():
        (folder / f"mesh_{name}").write_bytes(content.encode() if isinstance(content, str) else content)
    return [*sorted(folder.iterdir()), *write_every_format(folder, XYZ[:30], RGB[:30])]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damage_gives_a_cloud_or_a_named_error(files, tmp_path):
    rng, refused = np.random.default_rng(0), 0
    tracemalloc.start()
    try:
        for whole in files:
            path = tmp_path / whole.name
            channels = ("xyz", "normal") if whole.name.startswith("mesh") else ("xyz", "rgb")
            for _ in range(TRIALS):
                path.write_bytes(damage(whole.read_bytes(), rng))
                try:
                    cloud = clouds.load_cloud(path, 8, channels)
                except PointNetError as error:
                    assert str(error).startswith(f"{path}: ")
                    refused += 1
                else:
                    assert cloud.shape == (8, 6) and np.abs(cloud).max() <= 1 + 1e-6, path.read_bytes()
                assert tracemalloc.get_traced_memory()[1] < 200e6, path.read_bytes()
    finally:
        tracemalloc.stop()
    assert 0.3 < refused / (TRIALS * len(files)) < 1


def test_a_stray_byte_in_a_line_of_points_is_never_read_past(files, tmp_path):
    rng = np.random.default_rng(1)
    for whole in files:
        if (
            whole.name in ("text.ply", "text.pcd")
            or whole.suffix in (".xyz", ".txt", ".csv", ".pts")
            or whole.name in ("cloud.off", "cloud.obj")
        ):
            lines = whole.read_bytes().splitlines(keepends=True)
            for line in [len(lines) - 30, len(lines) - 1, *rng.integers(len(lines) - 30, len(lines), 5)]:
                at = int(rng.integers(2, len(lines[line]) - 1))
                stray = lines[line][:at] + rng.choice([b"\x01", b"\xff", b"x", b"?"]) + lines[line][at:]
                (tmp_path / whole.name).write_bytes(b"".join([*lines[:line], stray, *lines[line + 1 :]]))
                with pytest.raises(PointNetError, match=f"line {line + 1}:"):
                    clouds.load_cloud(tmp_path / whole.name, 8)
