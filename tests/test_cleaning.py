"""What scanners add to an object is dropped, and the object is not."""

import json

import numpy as np
import pytest
from cloud_files import write_las

from pointnet_tf import PointNetError, geometry
from pointnet_tf.cli import main
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.data.clouds import load_cloud
from pointnet_tf.geometry.cleaning import strays

GRID = np.mgrid[:30, :25, :14].reshape(3, -1).T * 0.1


def shell(count, near=1.0, far=1.0, seed=0):
    rng = np.random.default_rng([seed, count])
    return geometry.unit_length(rng.normal(size=(count, 3))) * rng.uniform(near**3, far**3, (count, 1)) ** (1 / 3)


def egg(count):
    return shell(count) * [1, 0.7, 0.5]


@pytest.mark.parametrize("count", [200, 1024, 30_000])
@pytest.mark.parametrize(
    "kind", ["one", "clumps", "a far clump", "markers", "near and far", "one percent", "empty pixels"]
)
def test_the_cloud_is_that_of_the_clean_scan(count, kind):
    added = {
        "one": [[3, 0, 0]],
        "clumps": np.repeat(shell(2, 2, 3), 3, axis=0) + shell(6) / 100,
        "a far clump": shell(min(count // 100 + 1, 7)) / 20 + [9, 0, 0],
        "markers": [[-9999] * 3, [-9999] * 3, [np.finfo("f").max] * 3],
        "near and far": [[0, 0, 1.7], [0, 40, 0], [-1e6, 0, 0], [1e12, 0, 1e12]],
        "one percent": shell(count // 100, 2, 4),
        "empty pixels": np.zeros((count // 2, 3)),
    }[kind]
    scan = np.random.default_rng(0).permutation(np.vstack([egg(count), added]))
    np.testing.assert_array_equal(load_cloud(scan, 256), load_cloud(egg(count), 256))


@pytest.mark.parametrize("count", [500, 100_000])
@pytest.mark.parametrize("points", [12, 40])
def test_masts_and_wires_keep_their_points(count, points):
    mast = np.linspace([0, 0.7, 0], [0, 3.5, 0], points)
    wire = np.linspace([-2, 0, 2], [2, 0, 2], 3 * points)  # which does not touch the object
    assert not strays(np.vstack([egg(count), mast, wire])).any()


@pytest.mark.parametrize("count", [1, 5, 12, 30, 80])
def test_sparse_objects_keep_their_points(count):
    assert not any(strays(shell(count, 0, 1, seed)).any() for seed in range(20))


def test_a_true_point_at_the_origin_stays():
    for copies in (1, 6):
        cloud = load_cloud(np.tile(GRID[:200], (copies, 1)), 200, normalize="none")
        assert (cloud == 0).all(axis=1).sum() == 1
    with pytest.raises(PointNetError, match="only empty pixels"):
        load_cloud(np.zeros((50, 3)), 8)


def test_a_speck_of_a_mesh_is_a_stray(tmp_path):
    square, speck = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nf 1 2 3 4\n", "v 9 0 0\nv 9 .012 0\nv 9 0 .012\nf 5 6 7\n"
    (tmp_path / "a.obj").write_text(square + speck)
    assert load_cloud(tmp_path / "a.obj", 64, normalize="none").max() <= 1


def test_inspect_counts_what_is_dropped_by_cause_and_keeps_the_stored_box(tmp_path, capsys):
    xyz = np.vstack([egg(500) + 5, egg(500)[:7] + 5, [[20, 5, 5]], np.zeros((40, 3)), [[np.nan, 0, 0]]])
    np.save(tmp_path / "a.npy", xyz)
    write_las(tmp_path / "b.las", egg(500), classification=np.r_[[7] * 9, [2] * 491], withheld=np.arange(500) > 497)
    assert main(["inspect", str(tmp_path / "a.npy"), str(tmp_path / "b.las"), "--json"]) == 0
    array, las = map(json.loads, capsys.readouterr().out.splitlines())
    assert (array["points"], array["kept_points"], array["bbox_min"], array["bbox_max"][0]) == (548, 500, [0, 0, 0], 20)
    assert array["dropped"] == {"non_finite": 1, "flagged": 0, "empty_pixels": 40, "repeats": 7, "strays": 1}
    assert (las["points"], las["dropped"]["flagged"], las["kept_points"]) == (500, 11, 489)


@pytest.mark.parametrize(
    "xyz", [egg(700), egg(100_000), GRID, GRID[GRID @ [1, 2, 3] < 6]], ids=["small", "large", "grid", "cut grid"]
)
def test_row_order_unit_and_offset_do_not_change_the_cloud(xyz):
    moved = np.random.default_rng(1).permutation(xyz) * 39.37 + [665_171.3, 5_648_340.7, 233.5]
    np.testing.assert_allclose(load_cloud(moved, 512), load_cloud(xyz, 512), atol=1e-6)


@pytest.mark.parametrize(
    "xyz", [egg(700), egg(100_000), GRID[GRID @ [1, 2, 3] < 6]], ids=["small", "large", "cut grid"]
)
def test_a_rotated_scan_gives_the_rotated_cloud(xyz):
    rotation = np.linalg.qr(random_rotations("so3", 1, np.random.default_rng(0))[0].astype(float))[0]
    rotation *= np.linalg.det(rotation)
    np.testing.assert_allclose(load_cloud(xyz[::-1] @ rotation, 512), load_cloud(xyz, 512) @ rotation, atol=1e-6)


def test_order_does_not_matter_to_repeats_of_another_colour_or_to_faces(tmp_path):
    rng = np.random.default_rng(0)
    table = np.hstack([np.tile(egg(100), (2, 1)), rng.integers(0, 256, (200, 3))])
    np.testing.assert_array_equal(load_cloud(table[::-1], 64, ("xyz", "rgb")), load_cloud(table, 64, ("xyz", "rgb")))
    faces = rng.permuted(np.tile(np.arange(30), (40, 1)), axis=1)[:, :3]
    np.savez(tmp_path / "a.npz", vertices=egg(30), faces=faces)
    np.savez(tmp_path / "b.npz", vertices=egg(30)[::-1], faces=np.roll(29 - faces[::-1], 1, axis=1))
    np.testing.assert_allclose(load_cloud(tmp_path / "a.npz", 64), load_cloud(tmp_path / "b.npz", 64), atol=1e-6)


def test_a_marker_in_the_first_row_hides_no_other_stray():
    assert np.flatnonzero(strays(np.vstack([[1e17] * 3, [4, 4, 4], egg(500)]))).tolist() == [0, 1]
