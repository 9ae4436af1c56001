import tracemalloc

import numpy as np
import pytest
from scipy.spatial import KDTree

from pointnet_tf import geometry
from pointnet_tf.geometry import anchors
from pointnet_tf.geometry.spec import ModelSpec

SPEC = ModelSpec(("a", "b"), model="pointnet_local")


def box(count, sides=(3, 2, 1)):
    """[1, count, 3] on its surface."""
    xyz = np.random.default_rng(0).uniform(-1, 1, (count, 3))
    return (xyz / np.abs(xyz).max(axis=1, keepdims=True) * sides)[None].astype("f")


@pytest.mark.parametrize("invariant", [False, True])
def test_anchors_lie_near_the_surface_and_cover_it(invariant):
    xyz = geometry.normalize(box(1024), "sphere")
    places = anchors.place(xyz, xyz, 128, invariant)[0, :, :3]
    assert np.median(KDTree(xyz[0]).query(places)[0]) < 0.06
    assert KDTree(places).query(xyz[0])[0].max() < KDTree(xyz[0, :128]).query(xyz[0])[0].max()


@pytest.mark.parametrize("count", [1, 2, 7, 64, 3000])
def test_neither_order_nor_repeating_the_points_matters(count):
    cloud = box(count)
    found = SPEC.features(cloud)
    assert found.shape == (1, 128, len(SPEC.feature_names)) and np.isfinite(found).all()
    np.testing.assert_allclose(
        SPEC.features(np.random.default_rng(0).permutation(np.tile(cloud, (1, 3, 1)), axis=1)), found, atol=4e-3
    )


@pytest.mark.parametrize("degrees", [0, 10, 40, -30])
def test_a_box_is_measured_along_its_own_sides_at_any_heading(degrees):
    cloud = box(4000) @ geometry.rotation_about_y(np.radians(degrees))
    extents = SPEC.features(cloud)[0, 0, SPEC.feature_names.index("box 9") :][:3]
    np.testing.assert_allclose(extents / extents[1], [1.5, 1, 0.5], atol=0.05)


def test_colours_follow_their_points():
    xyz = box(1024)
    spec = ModelSpec(("a", "b"), model="pointnet_local", channels="xyz,intensity")
    found = dict(zip(spec.feature_names, spec.features(np.dstack([xyz, xyz[..., 1] / 2]))[0].T, strict=True))
    np.testing.assert_allclose(found["intensity 0"], found["xyz 1"] / 2, atol=1e-5)


def test_memory_grows_in_proportion_to_the_points():
    peaks = []
    for cloud in (box(2000), box(20_000)):
        tracemalloc.start()
        SPEC.features(cloud)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 11 * peaks[0]


def test_early_epochs_have_fewer_anchors_and_a_whole_small_cloud_has_them_all():
    assert [SPEC.features(box(points), np, 32).shape[1] for points in (64, 32)] == [32, 128]
