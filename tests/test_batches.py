"""The store, the split, the order, the augmentation and the recipes: all that decides what a step sees."""

import dataclasses
import json
from contextlib import closing
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from conftest import write_shards

from pointnet_tf import geometry
from pointnet_tf.data.augment import Augmentation, random_rotations
from pointnet_tf.data.held_out import hold_out
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.sampling import spread_first
from pointnet_tf.training.plan import make_plan
from pointnet_tf.training.recipes import for_set
from pointnet_tf.training.run_folder import RunFolder, differences
from pointnet_tf.training.schedules import learning_rate
from pointnet_tf.training.settings import Settings

CLOUDS = geometry.normalize(np.random.default_rng(0).normal(size=(200, 64, 3)), "sphere").astype(np.float32)


def augmented(clouds=CLOUDS, channels=("xyz",), **settings):
    return Augmentation(**settings)(clouds, channels, np.random.default_rng(1))


def test_an_epoch_has_every_shape_in_full_batches_and_can_start_anywhere(tmp_path):
    given = {"num_point": 32, "batch_size": 4, "rotation": "none", "jitter": 0.0}
    with closing(make_plan(write_shards(tmp_path, train=9), RunFolder(tmp_path), "paper", given)) as plan:
        batches, stored = list(plan.batches.epoch(0, 32, Augmentation())), plan.batches.store.read(np.arange(9))
        assert [len(labels) for _, labels in batches] == [4, 4, 4]  # not a leftover of one
        seen = {(cloud.tobytes(), label) for batch in batches for cloud, label in zip(*batch, strict=True)}
        assert seen == {(cloud.tobytes(), index % 3) for index, cloud in enumerate(stored)}
        np.testing.assert_allclose(np.linalg.norm(stored, axis=-1).max(axis=1), 1, rtol=1e-6)
        np.testing.assert_array_equal(next(plan.batches.epoch(0, 32, Augmentation(), first_step=2))[0], batches[2][0])
        assert not np.array_equal(next(plan.batches.epoch(1, 32, Augmentation()))[0], batches[0][0])
        shuffled = next(plan.batches.epoch(0, 10, Augmentation()))[0]
        assert not np.array_equal(shuffled[:, :10], batches[0][0][:, :10])
        np.testing.assert_array_equal(np.sort(shuffled, axis=1), np.sort(batches[0][0], axis=1))


def test_the_validation_split_is_stratified_and_needs_no_test_split(tmp_path):
    labels = np.repeat([0, 1, 2, 3], [100, 20, 2, 1])
    training, validation = hold_out(labels, 0.1, seed=0)
    assert np.bincount(labels[validation], minlength=4).tolist() == [10, 2, 1, 0]
    assert sorted([*training, *validation]) == list(range(123))
    assert validation.tolist() != hold_out(labels, 0.1, seed=1)[1].tolist()
    folder = write_shards(tmp_path, test=0)
    with closing(make_plan(folder, RunFolder(tmp_path), "paper", {"num_point": 32, "val_fraction": 0.25})) as plan:
        assert (len(plan.batches.indices), len(plan.eval_indices), plan.eval_split) == (9, 3, "validation")


def test_the_papers_schedule_and_its_scaling():
    paper = for_set("paper", {}, 9840)
    rates = [learning_rate(paper, step, 32, 10**6) for step in (0, 6249, 6250, 12500, 10**6)]
    assert rates == pytest.approx([1e-3, 1e-3, 7e-4, 4.9e-4, 1e-5])
    assert for_set("paper", {}, 492).decay_step == 10_000
    assert for_set("paper", {"decay_step": 7}, 492).decay_step == 7


def test_the_fast_recipe_scales_and_yields_to_flags():
    assert for_set("fast", {}, 400).max_epoch > for_set("fast", {}, 9840).max_epoch
    fast = for_set("fast", {"learning_rate": 0.001, "max_epoch": 16}, 400)
    assert (fast.learning_rate, fast.optimizer) == (Settings().learning_rate, "adamw")
    assert [fast.points_in(epoch) for epoch in (0, 14, 15)] == [128, 128, 1024]
    assert sum(Settings(max_epoch=70, early_points=8).points_in(epoch) > 8 for epoch in range(70)) == 7
    rates = [learning_rate(fast, step, 32, 1000) for step in range(1000)]
    assert rates[0] < 1e-4 < 9e-4 < max(rates) and rates[-1] < 1e-7


@pytest.mark.parametrize(
    ("shapes", "epochs"), [(2, 120), (400, 120), (401, 119), (600, 80), (750, 64), (9840, 64), (10**7, 64)]
)
def test_best_is_fast_three_times_over_with_a_finish_and_on_fewer_points_than_the_paper(shapes, epochs):
    paper, fast, best = (for_set(name, {}, shapes) for name in ("paper", "fast", "best"))
    assert (paper.max_epoch, fast.max_epoch) == (250, epochs)
    assert best.max_epoch // 3 == epochs
    finish = {"finish_share": 0.3, "finish_points": 384, "finish_rotation": "quarter", "approximate": False}
    assert best == for_set("fast", {"max_epoch": best.max_epoch, **finish}, shapes)
    assert sum(map(best.points_in, range(best.max_epoch))) < paper.max_epoch * paper.num_point / 2


@pytest.mark.parametrize(
    ("given", "phases"),
    [
        ({}, [(128, "up", 134), (384, "quarter", 57), (1024, "quarter", 1)]),
        ({"finish_share": 0}, [(128, "up", 191), (1024, "up", 1)]),
        ({"rotation": "up"}, [(128, "up", 134), (384, "up", 57), (1024, "up", 1)]),
        ({"rotation_invariant": True}, [(128, "so3", 134), (384, "so3", 57), (1024, "so3", 1)]),
        ({"rotation": "so3", "finish_rotation": "up"}, [(128, "so3", 134), (384, "up", 57), (1024, "up", 1)]),
        ({"early_points": 512}, [(512, "up", 134), (512, "quarter", 57), (1024, "quarter", 1)]),
        ({"early_points": 0}, [(1024, "up", 134), (1024, "quarter", 58)]),
        ({"num_point": 256}, [(128, "up", 134), (256, "quarter", 58)]),
    ],
)
def test_bests_finish_yields_to_flags_and_never_has_fewer_points(given, phases):
    best = for_set("best", given, 9840)
    by_epoch = [(best.points_in(epoch), best.augmentation_in(epoch).rotation) for epoch in range(best.max_epoch)]
    assert by_epoch == [(points, rotation) for points, rotation, epochs in phases for _ in range(epochs)]


@pytest.mark.parametrize("given", [{}, {"max_epoch": 250}])
@pytest.mark.parametrize("shapes", [400, 700, 2000, 9840, 10**7])
def test_the_fast_recipe_ends_on_just_enough_whole_clouds_to_settle_batch_norm(shapes, given):
    fast = for_set("fast", given, shapes)
    late_epochs = sum(fast.points_in(epoch) == fast.num_point for epoch in range(fast.max_epoch))
    assert 1900 <= late_epochs * shapes <= 2000 + shapes


def test_best_does_not_take_over_a_fast_run_of_a_set_so_small_that_only_their_epochs_differ(tmp_path):
    shards, folder, configs = write_shards(tmp_path / "shards"), RunFolder(tmp_path / "log"), {}
    for recipe in ("fast", "best"):
        with closing(make_plan(shards, folder, recipe, {"num_point": 32})) as plan:
            configs[recipe] = plan.config()
    folder.write_config(configs["fast"])
    (folder.path / "model.keras").touch()
    folder.admit(configs["fast"])
    with pytest.raises(PointNetError, match="--recipe was fast, now best"):
        folder.admit(configs["best"])


@pytest.mark.parametrize(
    ("recipe", "given", "idle"),
    [
        ("best", {}, ""),
        ("best", {"finish_share": 0}, "share points rotation"),
        ("best", {"rotation": "quarter", "finish_rotation": "quarter"}, "rotation"),
        ("best", {"finish_points": 128}, "points"),
        ("best", {"late_share": 0.3}, "points"),
        ("best", {"early_points": 0}, "points"),
        ("fast", {"finish_share": 0.3}, "share points rotation"),
    ],
)
def test_a_finish_that_changes_nothing_is_named(recipe, given, idle):
    unused = for_set(recipe, given, 9840).unused()
    assert [name.removeprefix("finish_") for name in unused if "finish" in name] == idle.split()


def test_a_run_older_than_a_flag_had_its_default_and_the_chief_tells_the_workers(tmp_path):
    shards, folder = write_shards(tmp_path / "shards"), RunFolder(tmp_path / "log")
    with closing(make_plan(shards, folder, "best", {"num_point": 32})) as plan:
        old = json.loads(json.dumps(plan.config()))
    old["settings"] = {name: value for name, value in old["settings"].items() if "finish" not in name}
    old["settings"].update(keep_prob=0.5, scale=1.5)
    folder.write_config(old)
    (folder.path / "checkpoints").mkdir()
    (folder.path / "checkpoints/epoch_1.npz").touch()
    old = folder.resumed_config("best")
    assert "--finish_share was 0.0, now 0.3" in differences(old, plan.config())

    strategy = SimpleNamespace(ask_chief=lambda _work: old)
    with closing(make_plan(shards, RunFolder(tmp_path / "not shared"), "best", {"num_point": 32}, strategy)) as resumed:
        pass
    assert differences(old, resumed.config()) == []
    assert (resumed.spec.keep_prob, resumed.settings.augmentation_in(0).scale) == (0.5, 1.5)


def test_a_run_under_way_keeps_its_recipe_as_it_was():
    old = {**vars(for_set("fast", {}, 9840)), "early_points": 256, "max_epoch": 24, "seed": 5}
    old["late_share"] = 0.1
    resumed = for_set("fast", {}, 9840, old)
    assert (resumed.early_points, resumed.max_epoch, resumed.late_share, resumed.seed) == (256, 24, 0.1, 0)
    assert for_set("fast", {"max_epoch": 30}, 9840, old).max_epoch == 30
    assert for_set("fast", {}, 9840, old | {"mirror": True, "scale": 1.2}).augmentation == Augmentation(
        "up", True, 1.2, 0.05
    )


@pytest.mark.parametrize("count", [1, 8, 16, 63])
def test_early_points_are_spread_and_the_cloud_keeps_all_its_rows(count):
    clouds = np.concatenate([CLOUDS, CLOUDS[..., :1] * 100], axis=-1)[:20]
    clouds[0] = clouds[0, :1]  # one point, repeated
    ordered = spread_first(clouds, count)
    for before, after in zip(clouds, ordered, strict=True):
        assert sorted(before.tolist()) == sorted(after.tolist())
        distances = np.linalg.norm(after[: 4 * count, None, :3] - after[:count, :3], axis=-1)
        closest_pair = (distances[:count] + 99 * np.eye(count)).min()
        assert distances.min(axis=1).max() <= closest_pair + 1e-3  # as only farthest points have it
    np.testing.assert_array_equal(spread_first(clouds[3:5], count), ordered[3:5])  # whatever the batch


@pytest.mark.parametrize("rotation", ["up", "quarter", "so3"])
def test_rotations_are_proper_and_cover_their_range(rotation):
    matrices = random_rotations(rotation, 4000, np.random.default_rng(0))
    np.testing.assert_allclose(np.linalg.det(matrices), 1, atol=1e-5)
    np.testing.assert_allclose(matrices.mean(axis=0), np.diag([0, rotation != "so3", 0]), atol=0.05)
    assert np.allclose(matrices, matrices.round(), atol=1e-5) == (rotation == "quarter")


def test_normals_stay_normal_to_the_surface_and_colours_stay():
    flat = CLOUDS - (CLOUDS @ [0.6, 0.8, 0])[..., None] * [0.6, 0.8, 0]
    clouds = np.concatenate([flat, CLOUDS, np.broadcast_to([0.6, 0.8, 0], flat.shape)], -1, dtype=np.float32)
    result = augmented(clouds, ("xyz", "rgb", "normal"), rotation="so3", mirror=True, scale=1.5)
    np.testing.assert_allclose((result[..., :3] * result[..., 6:]).sum(-1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(result[..., 6:], axis=-1), 1, atol=1e-5)
    np.testing.assert_array_equal(result[..., 3:6], CLOUDS)


def test_each_augmentation_does_what_its_flag_says():
    np.testing.assert_array_equal(augmented(), CLOUDS)
    assert (augmented(jitter=0.01) - CLOUDS).std() == pytest.approx(0.01, rel=0.03)
    assert 0.19 < np.abs(augmented(shift=0.2) - CLOUDS).max() < 0.2001
    ratios = augmented(scale=1.5) / CLOUDS
    assert (ratios.min(), ratios.max()) == pytest.approx((1 / 1.5, 1.5), rel=0.02)
    assert (augmented(mirror=True) / CLOUDS).mean(axis=(0, 1)) == pytest.approx([0, 1, 1], abs=0.2)
    assert (augmented(outliers=0.4) != CLOUDS).mean() == pytest.approx(0.2, abs=0.03)
    kept = [len(np.unique(cloud, axis=0)) for cloud in augmented(point_dropout=0.5)]
    assert min(kept) in range(32, 36) and max(kept) > 60


def test_point_dropout_thins_the_first_points_and_brings_no_later_one_among_them():
    firsts = augmented(point_dropout=0.9)[:, :16]
    assert (firsts[:, :, None] == CLOUDS[:, None, :16]).all(axis=-1).any(axis=-1).all()
    assert np.mean([len(np.unique(cloud, axis=0)) for cloud in firsts]) == pytest.approx(16 * 0.55, abs=1)
    repeats = np.concatenate(
        [np.unique(cloud, axis=0, return_counts=True)[1] for cloud in augmented(point_dropout=0.5)]
    )
    assert (repeats > 2).mean() < 0.03


def test_the_model_remembers_how_unlabelled_shards_were_read(tmp_path):
    folder, given = write_shards(tmp_path, width=6), {"num_point": 32, "channels": "normal,xyz", "up_axis": "z"}
    with closing(make_plan(folder, RunFolder(tmp_path), "paper", given)) as plan:
        stored, spec = plan.eval_store.read(np.arange(5)), plan.spec
    with h5py.File(folder / "test0.h5") as file:
        xyz = geometry.normalize(file["data"][..., 3:], "sphere")
    np.testing.assert_allclose(stored[..., 1], xyz[..., 2], atol=1e-5)
    prepared_z_up = dataclasses.replace(spec, shard_up_axis="y")  # as for a model trained on `prepare`'s shards
    with closing(CloudStore(open_dataset(folder), "test", prepared_z_up, tmp_path)) as store:
        np.testing.assert_allclose(store.read(np.arange(5))[..., :3], xyz, atol=1e-5)
