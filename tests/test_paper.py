import dataclasses
import json

import numpy as np
import pytest
from conftest import ROOT, write_shards

from pointnet_tf.cli import main
from pointnet_tf.data.names import MODELNET40
from pointnet_tf.data.shard_file import Shard
from pointnet_tf.data.shards import Dataset
from pointnet_tf.evaluation.protocol import Protocol
from pointnet_tf.geometry.spec import CloudSpec, ModelSpec
from pointnet_tf.tasks.scores import Scores
from pointnet_tf.training import versus_paper
from pointnet_tf.training.recipes import for_set
from pointnet_tf.training.run_folder import RunFolder
from utils import results_page


def differences(folder, recipe="paper", epochs=250, shapes=9840, votes=1, digest="a", shards=(), **given):
    settings = for_set(recipe, {"channels": "xyz", "up_axis": "y", "normalize": "sphere", **given}, shapes)
    config = {
        "settings": dataclasses.asdict(settings),
        "data_dir": "",
        "data": {"train_count": shapes, "eval_sha256": "a"},
    }
    RunFolder(folder).write_config(config)
    (folder / "metrics.jsonl").write_text("{}\n" * epochs)
    official = Dataset(folder, {"test": [Shard(folder, np.arange(2468) % 40, 2048, 3)]}, MODELNET40, **dict(shards))
    spec = ModelSpec(MODELNET40, **settings.fields_of(ModelSpec))
    return versus_paper.differences(
        folder / "model.keras", spec, official, digest, Protocol(num_votes=votes, num_point=1024)
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({}, []),
        ({"seed": 3, "eval_every": 10, "normalize": "none", "weight_decay": 1.0}, []),
        ({"shards": {"spec": CloudSpec(), "official": True}}, []),
        ({"digest": "b"}, ["trained on another copy of the data than the one scored"]),
        ({"up_axis": "z"}, ["the network has --up_axis z, not y"]),
        ({"epochs": 7}, ["trained for 7 epoch(s), not 250"]),
        ({"votes": 12}, ["scored with --num_votes 12, not 1"]),
        ({"num_point": 512}, ["trained with --num_point 512, not 1024"]),
        ({"model": "pointnet_cls_basic"}, ["the network has --model pointnet_cls_basic, not pointnet_cls"]),
        ({"init_from": "log"}, ["trained with --init_from log"]),
        ({"shapes": 9000, "decay_step": 200_000}, ["trained on 9,000 shapes, not 9,840"]),
    ],
)
def test_each_difference_from_the_paper_is_named_once(tmp_path, change, named):
    assert differences(tmp_path, **change) == named


def test_evaluate_sets_modelnet40_beside_the_paper(tmp_path, capsys):
    shards = write_shards(tmp_path / "shards", test=6, names=MODELNET40)
    assert (
        main(["evaluate", "--model_path=bundled", f"--data_dir={shards}", f"--dump_dir={tmp_path}", "--num_point=32"])
        == 0
    )
    printed, metrics = capsys.readouterr().out, json.loads((tmp_path / "metrics.json").read_text())
    low, high = metrics["accuracy_interval"]
    assert f"{metrics['accuracy']:.1%} ({100 * low:.1f} to {100 * high:.1f})" in printed and "89.2%" in printed
    for words in (
        "not the official",
        "6 test shapes",
        "--num_point 32",
        "--rotation_invariant True",
        "may differ",
        "6 of the 40",
    ):
        assert any(words in line and line in printed for line in metrics["paper"]["differences"]), words


def test_a_part_of_modelnet40s_classes_is_not_set_beside_the_paper(tmp_path, capsys):
    shards = write_shards(tmp_path / "shards", names=MODELNET40[:3])
    assert (
        main(["evaluate", "--model_path=bundled", f"--data_dir={shards}", f"--dump_dir={tmp_path}", "--num_point=32"])
        == 0
    )
    assert "89.2" not in (printed := capsys.readouterr().out) and "95% interval is" in printed


def test_intervals_cover_the_truth():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(10), [20, 100] * 5)
    truth = rng.uniform(0.5, 1, 10)
    runs = [Scores(labels, np.eye(10)[labels - (rng.random(600) > truth[labels])], 0) for _ in range(400)]
    for name, value in (("accuracy", truth[labels].mean()), ("class_accuracy", truth.mean())):
        low, high = np.array([getattr(run, f"{name}_interval") for run in runs]).T
        assert 0.92 < np.mean((low < value) & (value < high)) < 0.99
    all_right = Scores(np.zeros(10, int), np.ones((10, 1)), 0)
    assert all_right.accuracy_interval == pytest.approx((0.7225, 1), abs=1e-4)


@pytest.mark.parametrize("section", results_page.SECTIONS)
def test_the_results_page_says_what_the_committed_metrics_say(section):
    assert section(results_page.read_runs()) in (ROOT / "docs/results.md").read_text(encoding="utf-8")


def test_two_runs_are_compared_shape_by_shape():
    def run(right):
        return results_page.Run({"scores_by_votes": {"1": {"right": right}}}, [])

    assert run("10" * 50).gain_over(run("10" * 50)) == "+0.0 ± 0.0"
    assert run("10" * 50).gain_over(run("01" * 50)) == "+0.0 ± 19.6"
    assert run("0" * 10 + "1" * 90).gain_over(run("1" * 100)) == "-10.0 ± 5.9"


@pytest.mark.parametrize(("classes", "each", "chance"), [(3, 3, 0.75), (2, 10, 0.9), (10, 2, 0.85), (40, 20, 0.85)])
def test_the_class_average_lies_in_its_interval_on_small_sets_too(classes, each, chance):
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(classes), each)
    predictions = np.where(rng.random((600, len(labels))) < chance, labels, (labels + 1) % classes)
    low, high = np.array([Scores(labels, np.eye(classes)[row], 0).class_accuracy_interval for row in predictions]).T
    assert 0.935 < ((low <= chance) & (chance <= high)).mean() < 0.999
