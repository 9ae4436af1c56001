"""HDF5, MAT and GLB: finding the cloud in a file that may hold anything."""

import json
import struct
import sys

import h5py
import numpy as np
import pytest
from cloud_files import values, write_and_read
from test_readers import CORNERS, RGB, TRIANGLES, XYZ

from pointnet_tf.data import clouds
from pointnet_tf.errors import PointNetError


def read_h5(path, contents):
    with h5py.File(path, "w") as file:
        file.update(contents)
    return clouds.read_scan(path)


@pytest.mark.parametrize(
    "contents",
    [
        {"data": XYZ[None], "label": [3]},
        {"scan/points": XYZ, "scan/name": "chair"},
        {"chair": XYZ.T, "pose": np.eye(4)},
        {"xyz": XYZ.reshape(12, 20, 3)},
        dict(zip("XYZ", XYZ.T, strict=True)),
        {"table": np.rec.fromarrays(XYZ.T, names="x,y,z"), "label": [3]},
    ],
    ids=range(6),
)
def test_h5_with_one_cloud(tmp_path, contents):
    np.testing.assert_array_equal(values(read_h5(tmp_path / "a.h5", contents)), XYZ)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"data": XYZ.reshape(12, 20, 3), "label": range(12)}, "shard of 12 shapes"),
        ({"points": XYZ.reshape(12, 20, 3), "labels": range(12)}, "shard of 12 shapes"),
        ({"a/points": XYZ, "b/points": XYZ}, "holds 2 shapes"),
    ],
)
def test_h5_with_many_shapes_is_refused(tmp_path, contents, message):
    with pytest.raises(PointNetError, match=message):
        read_h5(tmp_path / "a.h5", contents)


def test_h5_never_opens_another_file(tmp_path):
    read_h5(tmp_path / "other.h5", {"points": XYZ})
    with pytest.raises(PointNetError, match="none"):
        read_h5(tmp_path / "a.h5", {"points": h5py.ExternalLink(tmp_path / "other.h5", "points")})
    XYZ.tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("points", XYZ.shape, XYZ.dtype, external=str(tmp_path / "raw"))
    with pytest.raises(PointNetError, match="never opened"):
        clouds.read_scan(tmp_path / "b.h5")


def test_mat(tmp_path):
    save = pytest.importorskip("scipy.io").savemat
    save(tmp_path / "a.mat", {"scan": {"Location": XYZ, "Color": RGB, "name": "chair"}}, do_compression=True)
    scan = clouds.read_scan(tmp_path / "a.mat")
    np.testing.assert_array_equal(np.c_[values(scan), values(scan, "rgb")], np.c_[XYZ, RGB])
    save(tmp_path / "b.mat", {"vertices": CORNERS, "faces": np.add(TRIANGLES, 1.0)})
    assert clouds.read_scan(tmp_path / "b.mat").triangles.tolist() == TRIANGLES


def test_mat_7_3(tmp_path):
    pytest.importorskip("scipy")
    with h5py.File(tmp_path / "a.mat", "w", userblock_size=512) as file:
        file["P"] = XYZ.reshape(12, 20, 3).T
    with (tmp_path / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    np.testing.assert_array_equal(values(clouds.read_scan(tmp_path / "a.mat")), XYZ)


def glb(mode=4, **changes):
    """One triangle with colours, placed twice: by a scaled child of a shifted node, and mirrored."""
    pytest.importorskip("trimesh")
    data = np.float32([*CORNERS[:3], *[[-1, 0.5, 2]] * 3]).tobytes()
    accessor = {"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}
    header = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0, 2]}],
        "nodes": [
            {"translation": [10, 0, 0], "children": [1]},
            {"mesh": 0, "scale": [2, 2, 2]},
            {"mesh": 0, "scale": [-1, 1, 1]},
        ],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0, "COLOR_0": 1}, "mode": mode}]}],
        "accessors": [accessor, accessor | {"byteOffset": 36}],
        "bufferViews": [{"buffer": 0, "byteLength": 72}],
        "buffers": [{"byteLength": 72}],
    }
    text = json.dumps(header | changes).encode().ljust(1000)
    return struct.pack("<4sIII4s", b"glTF", 2, 1100, 1000, b"JSON") + text + struct.pack("<I4s", 72, b"BIN") + data


@pytest.mark.parametrize("mode", [0, 4], ids=["points", "triangles"])
def test_glb_nodes_place_their_meshes(tmp_path, mode):
    scan = write_and_read(tmp_path, "a.glb", glb(mode))
    assert sorted(values(scan).tolist()) == [[-1, 0, 0], [-1, 1, 0], [0, 0, 0], [10, 0, 0], [12, 0, 0], [12, 2, 0]]
    assert (values(scan, "rgb").tolist(), scan.up_axis) == ([[0, 0.5, 1]] * 6, "y")
    if mode:
        a, b, c = values(scan)[scan.triangles.T]
        assert sorted(np.cross(b - a, c - a)[:, 2]) == [1, 4]
    else:
        assert scan.triangles is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"buffers": [{"byteLength": 72, "uri": "other.bin"}]}, "never opened"),
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "KHR_draco_mesh_compression"),
        ({"mode": 6}, "triangle fans"),
    ],
)
def test_glb_refusals(tmp_path, changes, message):
    with pytest.raises(PointNetError, match=message):
        write_and_read(tmp_path, "a.glb", glb(**changes))


@pytest.mark.parametrize(("suffix", "library"), [("e57", "pye57"), ("glb", "trimesh.exchange.gltf")])
def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch, suffix, library):
    monkeypatch.delitem(sys.modules, f"pointnet_tf.data.readers.{suffix}", raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(PointNetError, match=r"pip install '\.\[formats\]'"):
        write_and_read(tmp_path, f"a.{suffix}", "x")
