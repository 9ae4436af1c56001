"""`prepare modelnet40`, against a server on loopback."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import h5py
import numpy as np
import pytest

from pointnet_tf import cli, geometry
from pointnet_tf.data import download
from pointnet_tf.data.shards import open_dataset

DATA = np.random.default_rng(0).normal(size=(4, 32, 3)).astype(np.float32)
NORMALS = DATA / np.linalg.norm(DATA, axis=2, keepdims=True)


def official_zip() -> bytes:
    content, folder = io.BytesIO(), "modelnet40_ply_hdf5_2048"
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(f"{folder}/shape_names.txt", "bed\nairplane\n")
        archive.writestr(f"{folder}/ply_data_test_0_id2file.json", json.dumps([f"bed/{n}.ply" for n in range(4)]))
        archive.writestr("../escape.txt", "never unpacked")
        for split in ("train", "test"):
            shard = io.BytesIO()
            with h5py.File(shard, "w") as file:
                file.update(data=DATA, normal=NORMALS, label=np.array([[0], [1], [1], [0]], np.uint8))
            archive.writestr(f"{folder}/ply_data_{split}0.h5", shard.getvalue())
            archive.writestr(f"{folder}/{split}_files.txt", f"data/{folder}/ply_data_{split}0.h5\n")
    return content.getvalue()


ZIP = official_zip()
SHA256 = hashlib.sha256(ZIP).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path == "/flaky":
            return self.send_a_piece(int(self.headers.get("Range", "bytes=0-")[6:-1]))
        self.send_response({"/moved": 302, "/gone": 404}.get(self.path, 200))
        self.send_header("Location", "/whole")
        self.send_header("Content-Length", str(0 if self.path == "/moved" else len(ZIP)))
        self.end_headers()
        self.wfile.write({"/whole": ZIP, "/cut": ZIP[:999], "/altered": ZIP[:-1] + b"x"}.get(self.path, b""))

    def send_a_piece(self, start):
        """Breaks off after 1,000 bytes, and is down when its `pieces` are spent."""
        self.server.pieces -= 1
        if self.server.pieces < 0:
            return self.send_error(503)
        self.send_response(206 if start else 200)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("Content-Length", str(len(ZIP) - start))
        self.end_headers()
        self.wfile.write(ZIP[start : start + 1000])

    def log_message(self, *arguments):
        """Keeps the server out of the captured output."""


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(download, "URL", f"{server.url}/moved")
        monkeypatch.setattr(download, "_PAUSE_SECONDS", 0)
        monkeypatch.setattr(download, "SHA256", SHA256)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def prepare(*words):
    return cli.main(["prepare", "--data_dir", "shards", "--num_point", "16", *words])


def test_download(server):
    assert prepare("modelnet40", "--channels", "xyz,normal") == 0
    assert open_dataset("shards").official
    with h5py.File("shards/shard_test_0.h5") as shard:
        expected = geometry.normalize(np.concatenate([DATA, NORMALS], axis=2)[:, :16], "sphere")
        np.testing.assert_allclose(shard["data"], expected, atol=1e-6)
        assert shard["label"][:, 0].tolist() == [0, 1, 1, 0] and shard["source"].asstr()[3] == "bed/3.ply"
    assert Path("shards/shape_names.txt").read_text() == "bed\nairplane\n"
    assert not list(Path("shards").glob(".*"))
    assert prepare("modelnet40") == 1
    assert server.requests == ["/moved", "/whole"]


@pytest.mark.parametrize(("path", "message"), [("gone", "404"), ("cut", "after 999"), ("altered", "wrong checksum")])
def test_failed_downloads_leave_nothing(server, capsys, path, message):
    assert prepare("modelnet40", "--url", f"{server.url}/{path}") == 1
    assert message in capsys.readouterr().err
    assert not list(Path("shards").iterdir())


def test_a_download_goes_on_from_where_it_stopped_even_in_the_next_run(server, capsys):
    server.pieces = 3
    assert prepare("modelnet40", "--url", f"{server.url}/flaky") == 1 and "resumes it" in capsys.readouterr().err
    server.pieces = -(-len(ZIP) // 1000) - 3
    assert prepare("modelnet40", "--url", f"{server.url}/flaky") == 0 and not list(Path("shards").glob(".*"))


@pytest.mark.parametrize("words", [["modelnet40", "a.zip"], ["a.zip"]])
def test_a_zip_on_disk_needs_no_network(server, capsys, words):
    Path("a.zip").write_bytes(ZIP)
    assert prepare(*words) == 0
    with h5py.File("shards/shard_train_0.h5") as shard:
        assert shard["source"].asstr()[2] == "ply_data_train0.h5[2]"
    assert not server.requests and not capsys.readouterr().err and not Path("escape.txt").exists()


def test_an_unknown_zip_on_disk_is_pointed_out_or_refused(capsys):
    Path("a.zip").write_bytes(ZIP + b"\0")
    assert prepare("modelnet40", "a.zip", "--sha256", SHA256) == 1 and "wrong checksum" in capsys.readouterr().err
    assert prepare("modelnet40", "a.zip", "--num_point", "64") == 1 and "32 points" in capsys.readouterr().err
    assert prepare("modelnet40", "a.zip") == 0 and "not a known copy" in capsys.readouterr().err


def test_help_and_impossible_channels_fetch_nothing(server):
    assert prepare("modelnet40", "--help") == 0
    assert prepare("modelnet40", "--channels", "xyz,rgb") == 1
    assert not server.requests
