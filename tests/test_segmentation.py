"""Parts and scenes through the commands."""

import json
import shutil

import h5py
import laspy
import numpy as np
import pytest
from cloud_files import write_las
from conftest import write_shards
from labelled_clouds import GROUND, ROOF, TREE, lamp, village
from test_docs import run_commands
from test_networks import serve
from test_segment_networks import own_network

import pointnet_tf as pn
from pointnet_tf import PointNetError
from pointnet_tf.cli import main
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.prediction import labelling
from pointnet_tf.prediction.doubts import doubts
from pointnet_tf.tasks.point_scores import PointScores, iou_counts

QUICK = {"recipe": "fast", "model": own_network, "max_epoch": 2}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which the manual's commands have run."""
    folder, rng = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    for name in ("tiles/train/a", "tiles/train/b", "tiles/train/c", "tiles/test/d", "new_tile"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        xyz, labels = village(rng, 40)
        write_las(folder / f"{name}.laz", xyz, classification=labels)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run_commands("docs/segmentation.md", train=["--max_epoch=16"])
    return folder


def test_the_manuals_commands_label_a_tile(site):
    truth, found = (np.array(laspy.read(site / name).classification) for name in ("new_tile.laz", "labelled.laz"))
    assert set(found) == {GROUND, TREE, ROOF} and all(
        (found[truth == code] == code).mean() > 0.85 for code in set(truth)
    )
    assert (site / "dump/0_labels.png").exists() and (site / "log/curves.png").exists()


def test_evaluate_scores_what_predict_answers_on_every_point(site):
    las, metrics = laspy.read(site / "tiles/test/d.laz"), json.loads((site / "dump/metrics.json").read_text())
    truth, found = np.array(las.classification), pn.load(site / "log").predict(site / "tiles/test/d.laz")
    ious = [
        np.sum((truth == code) & (found.labels == code)) / np.sum((truth == code) | (found.labels == code))
        for code in set(truth)
    ]
    assert metrics["miou"] == pytest.approx(np.mean(ious)) and metrics["points"] == len(truth)
    assert metrics["protocol"]["miou"].startswith("sem_seg")
    assert pn.evaluate(site / "log", ([las.xyz], [truth]))["miou"] == pytest.approx(metrics["miou"])
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1, atol=1e-5)


def test_every_stored_point_is_labelled_whatever_its_order_and_company(site):
    model, (xyz, _) = pn.load(site / "log"), village(rng := np.random.default_rng(1))
    clean, order = model.predict(xyz).labels, rng.permutation(len(xyz))
    messy = model.predict(np.vstack([xyz[order], xyz, [[np.nan] * 3, [1e7, 0, 0]], np.zeros((50, 3))])).labels
    assert len(messy) == 2 * len(xyz) + 52 and set(messy) <= {GROUND, TREE, ROOF}
    assert (messy[: len(xyz)] == messy[len(xyz) : 2 * len(xyz)][order]).all() and np.mean(
        messy[: len(xyz)] == clean[order]
    ) > 0.999
    assert np.mean(model.predict(xyz[:, [0, 2, 1]] * [1, 1, -1], up_axis="y").labels == clean) > 0.999
    assert len(model.predict(xyz[:1]).labels) == 1


def test_there_are_no_seams(site, monkeypatch):
    model, (xyz, _) = pn.load(site / "log"), village(np.random.default_rng(2), 100, 4)
    whole = model.predict(xyz)
    monkeypatch.setattr(labelling, "_WINDOW", 1)
    assert np.mean(model.predict(xyz).labels == whole.labels) > 0.995
    blocks = (xyz[:, 0] - xyz[:, 0].min()) / model.spec.typical_ranges["xyz"][1]
    before, after = (
        whole.probabilities[(np.abs(blocks % 1 - at) < 0.02) & (whole.labels == GROUND), 0] for at in (0.98, 0.02)
    )
    assert before.mean() == pytest.approx(after.mean(), abs=0.01)


def test_the_saved_model_labels_a_block_as_predict_does(site):
    model, (xyz, _) = pn.load(site / "log"), village(np.random.default_rng(3), 20)
    outputs = serve(site / "log/saved_model", model.load_cloud(xyz)[None])
    assert np.mean(outputs["class_id"][0] == model.predict(xyz).class_ids) > 0.99


def test_a_folder_is_labelled_and_no_input_is_replaced(site, tmp_path, capsys):
    shutil.copytree(site / "tiles", tiles := tmp_path / "tiles")
    (tiles / "empty.las").touch()
    (tmp_path / "link.laz").symlink_to(tile := tiles / "test/d.laz")
    before, flags = tile.read_bytes(), [f"--model_path={site / 'log'}", "--overwrite"]
    for source, output, message in [
        (tiles, tiles, "is an input"),
        (tile, tmp_path / "link.laz", "is an input"),
        (tile, tmp_path / "d.pcd", "can be written as .laz, .ply"),
        (tiles, tmp_path / "all.laz", "must be a folder"),
    ]:
        assert main(["predict", str(source), f"--output={output}", *flags]) == 1 and message in capsys.readouterr().err
    for _ in range(2):
        assert main(["predict", str(tiles), f"--output={tiles / 'done'}", "--json", *flags]) == 1
        assert capsys.readouterr().out.count('output": ') == 4 == len(list((tiles / "done").rglob("*.laz")))
    assert main(["predict", str(tile), f"--output={tiles / 'done/test/d.laz'}", flags[0]]) == 1
    assert tile.read_bytes() == before


def test_a_run_on_scenes_resumes_exactly_and_can_be_fine_tuned(site, no_export, tmp_path, capsys):
    flags = QUICK | {"schedule": "step", "val_fraction": 0.3}
    whole = pn.train(site / "shards", tmp_path / "whole", **flags)
    pn.train(site / "shards", tmp_path / "halves", **flags | {"max_epoch": 1})
    resumed = pn.train(site / "shards", tmp_path / "halves", **flags)
    np.testing.assert_equal(list(resumed.stored.weights.values()), list(whole.stored.weights.values()))
    pn.train(
        site / "shards", tmp_path / "tuned", recipe="fast", max_epoch=1, init_from=site / "log", learning_rate=1e-5
    )
    assert "the head is kept" in capsys.readouterr().err
    assert pn.evaluate(tmp_path / "tuned", site / "shards")["miou"] > 0.8


def test_another_task_is_refused(site, run, tmp_path):
    with pytest.raises(PointNetError, match="for the task scenes, and the model is for classify"):
        pn.evaluate(run, site / "shards")
    with pytest.raises(PointNetError, match="pointnet_cls is not for that"):
        pn.train(site / "shards", tmp_path / "log", model="pointnet_cls")
    shutil.copy(site / "shards/shard_test_0.h5", write_shards(tmp_path / "mixed") / "test0.h5")
    with pytest.raises(PointNetError, match=r"test0\.h5 is a shard for the task scenes"):
        pn.train(tmp_path / "mixed", tmp_path / "log")


def test_the_originals_part_shards_with_two_categories(no_export, tmp_path):
    rng = np.random.default_rng(0)
    for split, count in (("train", 32), ("val", 4), ("test", 6)):
        xyz, labels = map(np.array, zip(*(lamp(rng, 64) for _ in range(count)), strict=True))
        with h5py.File(tmp_path / f"ply_data_{split}0.h5", "w") as file:
            file["data"], file["label"] = xyz, (category := np.arange(count)[:, None] % 2)
            file["pid"] = (labels + 10 * category).astype(np.uint8)
        (tmp_path / f"{split}_hdf5_file_list.txt").write_text(f"ply_data_{split}0.h5\n")
    (tmp_path / "all_object_categories.txt").write_text("Lamp\t036\nStand\t042\n")
    model = pn.train(
        tmp_path,
        tmp_path / "log",
        recipe="fast",
        model="pointnet_local",
        max_epoch=30,
        batch_size=8,
        learning_rate=0.02,
    )
    metrics = pn.evaluate(model, tmp_path, dump_dir=tmp_path / "dump", num_votes=2, robustness=True)
    assert metrics["miou"] > 0.85 and metrics["per_category"]["Stand"]["count"] == 3
    xyz, labels = lamp(rng, 500)
    assert np.mean(model.predict(xyz * 1000 + 50, category="Stand").labels == labels + 10) > 0.85
    with pytest.raises(PointNetError, match="--category must be one of Lamp, Stand"):
        model.predict(xyz)


def test_the_originals_room_shards(no_export, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(2):
        with h5py.File(tmp_path / f"ply_data_all_{number}.h5", "w") as file:
            file["data"] = data = rng.random((12, 32, 9), np.float32)
            file["label"] = np.where(data[..., 8] > 0.5, 0, 1).astype(np.uint8)
    (tmp_path / "all_files.txt").write_text("".join(f"indoor3d/ply_data_all_{number}.h5\n" for number in range(2)))
    (tmp_path / "room_filelist.txt").write_text(
        "Area_1_office_1\n" * 10 + "Area_5_office_1\n" * 5 + "Area_6_hallway_2\n" * 9
    )
    model = pn.train(tmp_path, tmp_path / "log", **QUICK | {"max_epoch": 30, "test_area": 5, "learning_rate": 0.03})
    assert [pn.evaluate(model, tmp_path, test_area=area)["count"] for area in (None, 6)] == [5, 9]
    room = np.hstack([rng.random((3000, 3)) * [3, 2, 1], rng.integers(0, 256, (3000, 3))])
    assert np.mean(model.predict(room).names == np.where(room[:, 2] > 0.5, "ceiling", "floor")) > 0.9


def test_arrays_with_names_for_points(no_export, tmp_path):
    rng = np.random.default_rng(0)
    clouds, codes = zip(*(lamp(rng, 50 + number) for number in range(10)), strict=True)
    labels = [np.where(some == 9, "shade", "rest") for some in codes]
    model = pn.train((clouds, labels), tmp_path, **QUICK | {"num_point": 32})
    assert model.class_names == ("rest", "shade") and pn.evaluate(model, (clouds, labels))["points"] == 545


def test_the_two_protocols():
    pairs = [([0, 0, 1, 1, -1], [0, 1, 1, 1, 2]), ([3, 3, 3, 3], [3, 3, 3, 4])]
    tallies = np.array([iou_counts(np.array(truth), np.array(found), 5) for truth, found in pairs])
    parts = ModelSpec(tuple("abcde"), task="parts", categories={"first": [0, 1, 2], "second": [3, 4]})
    assert PointScores(tallies, 0, parts).miou == pytest.approx(((1 / 2 + 2 / 3 + 1) / 3 + (3 / 4 + 0) / 2) / 2)
    scenes = PointScores(tallies, 0, ModelSpec(tuple("abcde"), task="scenes"))
    assert (scenes.miou, scenes.accuracy) == pytest.approx(((1 / 2 + 2 / 3 + 3 / 4) / 3, 6 / 8))


def test_a_scene_in_another_unit_or_with_another_intensity_is_noticed():
    spec = ModelSpec(
        ("a", "b"), task="scenes", channels="xyz,intensity", typical_ranges={"xyz": (0, 8), "intensity": (0, 0.05)}
    )
    xyz = village(np.random.default_rng(0))[0]
    cloud = np.c_[xyz - xyz.min(axis=0), np.full(len(xyz), 0.03)]
    assert not list(doubts(cloud, spec))
    assert "sparser" in next(doubts(cloud * [1000, 1000, 1000, 1], spec))
    bright = cloud * [1, 1, 1, 16]
    assert "another scale" in next(doubts(bright, spec))
    np.testing.assert_allclose(spec.preprocess(np.stack([cloud, bright]))[..., 3].max(axis=1), [0.6, 0], rtol=1e-6)
