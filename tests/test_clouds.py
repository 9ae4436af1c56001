"""From stored points or a mesh to the cloud that a model sees."""

import numpy as np
import pytest
from cloud_files import write_every_format, write_las

from pointnet_tf import geometry
from pointnet_tf.data import clouds, folders
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import sampling

RNG = np.random.default_rng(0)
XYZ = RNG.normal(size=(600, 3)) * [5, 3, 1]
RGB = RNG.integers(0, 256, (600, 3), dtype=np.uint8)
LARGE = RNG.normal(size=(3 * sampling.POOL, 3))
GRID = np.mgrid[:9, :7, :5].reshape(3, -1).T * 0.1
UTM = np.array([665_171.3, 5_648_340.7, 233.5])
# Two right triangles, in the planes z = 0 and x = 5, with areas of 1/2 and 9/2.
MESH = (
    "COFF\n6 2 0\n0 0 0 0 0 0\n1 0 0 255 0 0\n0 1 0 0 255 0\n5 0 0 0 0 9\n5 3 0 0 0 9\n5 0 3 0 0 9\n3 0 1 2\n3 3 4 5\n"
)


@pytest.fixture
def mesh(tmp_path):
    (tmp_path / "mesh.off").write_text(MESH)
    return tmp_path / "mesh.off"


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1000, 0), (0.0254, UTM)])
@pytest.mark.parametrize("xyz", [XYZ, GRID], ids=["scan", "grid"])
def test_format_unit_and_offset_do_not_matter(tmp_path, xyz, scale, offset):
    expected = clouds.load_cloud(np.hstack([xyz, RGB[: len(xyz)]]), 128, ("xyz", "rgb"))
    for path in write_every_format(tmp_path, xyz * scale + offset, RGB[: len(xyz)]):
        np.testing.assert_allclose(clouds.load_cloud(path, 128, ("xyz", "rgb")), expected, atol=1e-5, err_msg=path.name)


def test_turning_a_cloud_does_not_change_the_choice():
    turned = geometry.change_up_axis(LARGE, "z", "y", ["xyz"])
    expected = geometry.change_up_axis(clouds.load_cloud(LARGE, 256), "z", "y", ["xyz"])
    np.testing.assert_allclose(clouds.load_cloud(turned, 256), expected, atol=1e-6)


def test_a_longer_cloud_starts_with_the_shorter(mesh):
    for source in (XYZ, LARGE, mesh):
        longest = clouds.load_cloud(source, sampling.POOL + 500, normalize="none")
        for count in (1, 1024, sampling.POOL + 100):
            np.testing.assert_array_equal(clouds.load_cloud(source, count, normalize="none"), longest[:count])


@pytest.mark.parametrize("apart", [0, 1e3])
def test_each_point_is_the_farthest_from_those_before(apart):
    xyz = np.vstack([LARGE[:600].clip(-2, 2), LARGE[-200:].clip(-2, 2) + np.array([apart, 0, 0])]).astype(np.float32)
    cloud = clouds.load_cloud(xyz, 300, normalize="none").astype(float)
    to_earlier = np.minimum.accumulate(np.linalg.norm(cloud[:, None] - xyz, axis=2))
    for step in range(1, 300):
        assert np.linalg.norm(cloud[:step] - cloud[step], axis=1).min() >= 0.994 * to_earlier[step - 1].max()


def test_a_large_scan_is_drawn_from_end_to_end():
    line = np.arange(100_000.0)[:, None] * [1, 0, 0]
    assert np.diff(np.sort(np.r_[0, clouds.load_cloud(line, 100, normalize="none")[:, 0], 100_000])).max() < 2000


@pytest.mark.parametrize("xyz", [GRID, LARGE], ids=["small", "large"])
def test_duplicates_and_non_finite_points_are_dropped(xyz):
    dirty = np.vstack([[[np.nan, 0, 0]], np.repeat(xyz, 2, axis=0), [[0, np.inf, 0]], np.where(xyz == 0, -0.0, xyz)])
    np.testing.assert_array_equal(clouds.load_cloud(dirty, 400), clouds.load_cloud(xyz, 400))


def test_too_few_points_are_repeated_evenly():
    points, counts = np.unique(clouds.load_cloud(XYZ[:5], 12, normalize="none"), axis=0, return_counts=True)
    np.testing.assert_array_equal(points, np.unique(XYZ[:5].astype(np.float32), axis=0))
    assert sorted(counts) == [2, 2, 2, 3, 3]
    assert not clouds.load_cloud(np.ones((4, 3)), 3).any()


def test_normalisations():
    sphere, box = (clouds.load_cloud(XYZ + UTM, 64, normalize=mode) for mode in ("sphere", "box"))
    assert sphere.dtype == np.float32
    np.testing.assert_allclose([*sphere.mean(axis=0), np.linalg.norm(sphere, axis=1).max()], [0, 0, 0, 1], atol=1e-6)
    np.testing.assert_allclose([box[:, 0].min(), box[:, 0].max()], [-1, 1], atol=1e-6)


def test_meshes_are_sampled_by_area_with_face_normals_and_blended_colours(mesh):
    cloud = clouds.load_cloud(mesh, sampling.POOL, ("normal", "xyz", "rgb"), "none")
    small = cloud[cloud[:, 0] < 2]
    assert len(small) / len(cloud) == pytest.approx(0.1, abs=0.015)
    np.testing.assert_allclose(small[:, :3].mean(axis=0), [1 / 3, 1 / 3, 0], atol=0.03)
    np.testing.assert_array_equal(np.unique(cloud[:, 3:6], axis=0), [[0, 0, 1], [1, 0, 0]])
    np.testing.assert_allclose(small[:, 6:], small[:, :3], atol=1e-6)


def test_faces_with_a_non_finite_corner_are_dropped(mesh):
    mesh.write_text(MESH.replace("5 3 0", "nan 3 0"))
    assert clouds.load_cloud(mesh, 64, normalize="none").max() <= 1


@pytest.mark.parametrize(("low", "high"), [(0, 1), (0, 255), (0, 65535), (-2048, 2047)])
def test_intensity_has_one_range(low, high):
    shade = RGB[:, :1] / 255
    cloud = clouds.load_cloud(np.hstack([XYZ, low + shade * (high - low)]), 64, ("xyz", "intensity"))
    np.testing.assert_allclose(cloud, clouds.load_cloud(np.hstack([XYZ, shade]), 64, ("xyz", "intensity")), atol=1e-6)
    assert 0.9 < cloud[:, 3].max() <= 1


def test_dark_integer_colours_stay_dark(tmp_path):
    write_las(tmp_path / "a.las", XYZ, **dict.fromkeys(("red", "green", "blue"), np.ones(len(XYZ), np.uint16)))
    np.testing.assert_allclose(clouds.load_cloud(tmp_path / "a.las", 8, ("xyz", "rgb"))[:, 3:], 1 / 255)


def test_normals_are_unit_and_points_without_one_are_dropped():
    normals = np.where(XYZ[:, :1] > 0, XYZ, np.where(XYZ[:, 1:2] > 0, 0, np.nan))
    cloud = clouds.load_cloud(np.hstack([XYZ, normals]), 64, ("xyz", "normal"), "none")
    assert (cloud[:, 0] > 0).all()
    np.testing.assert_allclose(cloud[:, 3:], cloud[:, :3] / np.linalg.norm(cloud[:, :3], axis=1)[:, None], atol=1e-6)


def test_columns_name_the_source_and_channels_the_result():
    cloud = clouds.load_cloud(np.hstack([RGB, XYZ]), 32, columns=("rgb", "xyz"))
    np.testing.assert_array_equal(cloud, clouds.load_cloud(XYZ, 32))


@pytest.mark.parametrize(
    ("array", "channels", "message"),
    [
        (XYZ, ("xyz", "rgb"), "has no rgb"),
        (np.hstack([XYZ, XYZ]), ("xyz", "rgb"), "rgb values run from -"),
        (np.hstack([XYZ, RGB]), ("xyz", "normal"), "colours"),
        (XYZ * np.nan, ("xyz",), "NaN"),
        (XYZ * 1e30, ("xyz",), "damaged"),
    ],
)
def test_refusals(array, channels, message):
    with pytest.raises(PointNetError, match=message):
        clouds.load_cloud(array, 8, channels)


def test_missing_files_and_folders_are_named(tmp_path):
    with pytest.raises(PointNetError, match=r"gone\.ply: No such file"):
        clouds.load_cloud(tmp_path / "gone.ply", 8)
    with pytest.raises(PointNetError, match="is not a file"):
        clouds.load_cloud(tmp_path, 8)


def test_find_files(tmp_path):
    for name in ("b/c.PLY", "a.xyz", ".a.xyz", ".git/a.ply", "__MACOSX/a.ply", "README.txt", "b/photo.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "circle").symlink_to(tmp_path)
    assert folders.find_files(tmp_path, pytest.fail) == [str(tmp_path / "a.xyz"), str(tmp_path / "b" / "c.PLY")]
