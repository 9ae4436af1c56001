"""Cells, blocks and local features, against plain loops and their own symmetries."""

import numpy as np
import pytest
from keras import ops
from labelled_clouds import lamp, village

from pointnet_tf import geometry
from pointnet_tf.data import orientation, scene_scale
from pointnet_tf.data.augment import Augmentation
from pointnet_tf.geometry import blocks, cells, scene_features, shape_features
from pointnet_tf.geometry.spec import ModelSpec

SPEC = ModelSpec(("a", "b"), task="scenes", model="pointnet_local", up_axis="z", typical_ranges={"xyz": (0, 10.3)})


@pytest.mark.parametrize("xp", [np, ops])
@pytest.mark.parametrize("reach", [3, 300])
def test_sums_over_neighbours_are_those_of_the_kernel(xp, reach):
    rng = np.random.default_rng(reach)
    xyz, values = rng.uniform(-reach, reach, (60, 3)).astype("f"), rng.random((60, 2), "f")
    xyz[30:] = xyz[:30] + rng.normal(0, 0.5, (30, 3))
    owners = rng.integers(1, 3, 60).astype("f")
    weights = (owners[:, None] == owners).astype(float)
    for along in xyz.T:
        shares = np.maximum(1 - np.abs(along[:, None] - np.arange(-reach - 4, reach + 5)), 0)
        weights *= shares @ shares.T
    found = cells.nearby_total(values, [xp.array(part) for part in (owners, *xyz.T)], xp)
    np.testing.assert_allclose(found, weights @ values, atol=1e-4)


def test_a_scene_is_described_alike_in_any_order_and_place():
    xyz, _ = village(rng := np.random.default_rng(0), 20)
    order = rng.permutation(len(xyz))
    first, second = (SPEC.voxel_downsample(SPEC.preprocess(cloud).astype("f")) for cloud in (xyz, xyz[order] - 1024))
    assert first[0].shape[1] == len(SPEC.feature_names) and np.isfinite(first[0]).all()
    np.testing.assert_allclose(first[0][first[1]][order], second[0][second[1]], atol=1e-3)
    in_a_model = scene_features.describe(SPEC.preprocess(xyz).astype("f")[None], ["xyz"])[0]
    np.testing.assert_allclose(in_a_model, first[0][first[1]], atol=1e-3)


def test_a_point_far_below_the_ground_moves_few_heights():
    xyz, _ = village(np.random.default_rng(0), 20)
    scene = SPEC.preprocess(xyz).astype("f")
    clean, numbers = SPEC.voxel_downsample(scene)
    noisy, others = SPEC.voxel_downsample(np.vstack([scene, scene[:1] - np.float32([0, 2, 0])]))
    assert np.abs(noisy[others[:-1]] - clean[numbers]).max() < 0.1
    grounded = [blocks.on_the_ground(points[None, :, :3])[0, :, 1] for points in (clean[numbers], noisy[others])]
    assert np.abs(grounded[0] - grounded[1][:-1]).max() < blocks.CELL


@pytest.mark.parametrize("seed", range(5))
def test_windows_and_chunks_cover_every_point(seed):
    rng = np.random.default_rng(seed)
    xyz = (rng.random((3000, 3)) * rng.uniform(1, 20, 3) - 3).astype("f")
    windows = list(blocks.windows(xyz, 2, 1.0))
    assert sorted(np.concatenate([rows[:own] for rows, own in windows])) == list(range(3000))
    for rows, own in windows:
        near = np.abs(xyz[:, None, ::2] - xyz[rows[:own:20], ::2]).max(axis=2).min(axis=1) < 0.99
        assert set(np.flatnonzero(near)) <= set(rows) and len(set(rows)) == len(rows)
    chunks = blocks.chunks(xyz, 50, rng.random(), rng)
    assert set(chunks.ravel()) == set(range(3000)) and np.ptp(xyz[chunks][..., ::2], axis=1).max() < blocks.BLOCK


def test_the_block_follows_the_unit_of_the_scenes():
    xyz, labels = village(np.random.default_rng(0), 60, 20)
    scene = np.column_stack([(xyz - xyz.min(axis=0))[:, [0, 2, 1]], labels])
    in_metres, in_feet = (scene_scale.block_width([scene * [k, k, k, 1]], 1, False) for k in (1, 3.28))
    assert in_feet == pytest.approx(3.28 * in_metres) and 5 < in_metres <= 60
    scene[:, 3] = np.random.default_rng(1).integers(0, 3, len(scene))  # labels that no cell keeps apart
    assert 2 < scene_scale.block_width([scene], 1, False) < in_metres


def test_features_of_a_large_object_come_from_all_over_it():
    xyz, _ = lamp(np.random.default_rng(0), 6000)
    xyz = xyz[np.argsort(xyz[:, 1])].astype("f")[None]  # as scanners order them
    found, tensors = shape_features.upright(xyz, np, None), shape_features.upright(ops.array(xyz), ops, None)
    assert found.shape == (1, 6000, 3 + shape_features.WIDTH) and np.isfinite(found).all()
    np.testing.assert_allclose(tensors, found, atol=0.02)
    assert np.ptp(cells.evenly(xyz, 1024)[..., 1]) > 0.99 * np.ptp(xyz[..., 1])


@pytest.mark.parametrize("seed", range(4))
def test_labels_follow_their_points_through_every_augmentation(seed):
    rng = np.random.default_rng(seed)
    clouds = rng.random((4, 100, 5), "f")
    clouds[..., 3] = clouds[..., 4] = np.arange(100)  # an intensity that names the point, and its label
    changed = Augmentation("so3", True, 1.3, 0.1, 0.01, 0.5, 0.3)(clouds, ["xyz", "intensity"], rng)
    labelled = changed[..., 4] >= 0
    assert 0 < labelled.mean() < 1 and (changed[..., 3] == changed[..., 4])[labelled].all()
    moved = Augmentation("up", point_dropout=0.5)(clouds, ["xyz", "intensity"], rng)
    np.testing.assert_allclose(moved[..., 1], np.take_along_axis(clouds[..., 1], moved[..., 4].astype(int), 1))


def test_parts_that_face_one_way_are_told_from_those_that_do_not():
    rng = np.random.default_rng(0)
    clouds = rng.normal(size=(60, 100, 4))
    clouds[..., 3] = clouds[..., 0] > 0.5
    assert orientation.parts_keep_their_place(clouds)
    rotated = geometry.rotate(clouds, geometry.rotation_about_y(rng.uniform(0, 7, 60)), ["xyz"])
    assert not orientation.parts_keep_their_place(rotated)
