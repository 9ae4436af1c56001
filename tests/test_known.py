"""Scanned shapes and non-objects in training; calibration and `known` after it."""

import json
from contextlib import closing

import numpy as np
import pytest
from conftest import write_shards
from scipy.special import softmax
from test_networks import serve

import pointnet_tf as pn
from pointnet_tf import geometry
from pointnet_tf.cli import main
from pointnet_tf.data.augment import Augmentation
from pointnet_tf.data.non_objects import random_non_object
from pointnet_tf.geometry.spec import CloudSpec
from pointnet_tf.tasks import calibration
from pointnet_tf.tasks.scores import Scores
from pointnet_tf.training.plan import make_plan
from pointnet_tf.training.run_folder import RunFolder

RNG = np.random.default_rng(0)


def test_a_scan_of_a_ball_is_normalised_and_mostly_one_sided_and_labels_follow_it():
    balls = geometry.unit_length(RNG.normal(size=(200, 1024, 3))).astype("f")
    labelled = np.concatenate([balls, balls, np.sign(balls[..., :1]) + 1], axis=-1)
    scans = Augmentation(scanned=1)(labelled, ("xyz", "normal"), RNG)
    np.testing.assert_allclose(np.linalg.norm(scans[..., :3], axis=-1).max(axis=1), 1, atol=1e-5)
    own = scans[..., -1] >= 0
    assert (scans[own, -1] == np.sign(scans[own, 3]) + 1).all() and 0.03 < np.mean(~own.all(axis=1)) < 0.25
    assert 0.6 < np.mean(np.linalg.norm(scans[..., 3:6].mean(axis=1), axis=1) > 0.2) < 0.9  # normals face one way
    counts = [len(np.unique(scan, axis=0)) for scan in scans]
    assert 32 <= min(counts) < 50 < 500 < max(counts)
    assert 60 < (Augmentation(scanned=0.5)(balls, ["xyz"], RNG) == balls).all(axis=(1, 2)).sum() < 140


@pytest.mark.parametrize("count", [1, 2, 5, 40])
@pytest.mark.parametrize("size", [0, 1, 300])
def test_scans_and_non_objects_of_any_cloud_are_finite_and_of_its_size(count, size):
    clouds = (RNG.normal(size=(60, count, 4)) * size).astype("f")
    assert np.isfinite(Augmentation(scanned=1, normalize="center")(clouds, ("xyz", "intensity"), RNG)).all()
    made = np.array([random_non_object(cloud, CloudSpec(channels="xyz,intensity"), RNG) for cloud in clouds])
    radii = [np.linalg.norm(geometry.normalize(some, "center")[..., :3], axis=-1).max(1) for some in (clouds, made)]
    np.testing.assert_allclose(*radii, rtol=1e-3)
    assert np.isin(made[..., 3], clouds[..., 3]).all()


def test_neither_a_box_nor_colours_nor_normals_give_a_non_object_away():
    xyz, spec = (
        geometry.normalize(RNG.normal(size=(1024, 3)), "box"),
        CloudSpec(channels="xyz,normal,rgb", normalize="box"),
    )
    made = np.array([random_non_object(np.c_[xyz, xyz, xyz], spec, RNG) for _ in range(40)])
    np.testing.assert_allclose(geometry.normalize(made, "box"), made, atol=1e-5)
    assert np.abs(made[..., 6:] - made[..., :3]).mean() < 0.7 * np.abs(made[:, ::-1, 6:] - made[..., :3]).mean()
    flat = made[np.ptp(made[..., 1], axis=1) < 0.4]
    assert np.median(np.abs(flat[..., 4])) > 0.9


@pytest.mark.parametrize(("classes", "temperature"), [(2, 0.5), (5, 3.0), (40, 0.65)])
def test_the_temperature_that_drew_the_labels_is_found(classes, temperature):
    logits = RNG.normal(0, 2, (5000, classes))
    labels = (logits / temperature + RNG.gumbel(size=logits.shape)).argmax(axis=1)
    assert (found := calibration.fit_temperature(logits, labels)) == pytest.approx(temperature, rel=0.06)
    assert Scores(labels, logits, 0, found).calibration_error < 0.025 < Scores(labels, logits, 0).calibration_error


def test_a_few_right_answers_do_not_make_a_model_certain():
    logits = np.tile([3.0, 0], (8, 1))
    assert softmax(logits[0] / calibration.fit_temperature(logits, np.zeros(8, int)))[0] == pytest.approx(27 / 28)


@pytest.mark.parametrize("count", [3, 5, 12, 40, 400])
def test_the_threshold_keeps_nineteen_in_twenty_new_scores(count):
    kept = [
        np.mean(RNG.normal(size=500) >= calibration.fit_threshold(RNG.normal(size=count), RNG.normal(0.3, 1, 30)))
        for _ in range(400)
    ]
    assert 0.94 < np.mean(kept) < 0.995


@pytest.mark.parametrize(
    ("train", "flags", "spared"),
    [(90, {}, 9), (12, {}, 3), (9, {}, 0), (9000, {}, 400), (90, {"val_fraction": 0.2}, 18)],
)
def test_calibration_takes_shapes_that_are_neither_learnt_nor_in_the_test_split(tmp_path, train, flags, spared):
    shards = write_shards(tmp_path / "shards", train=train, points=8)
    with closing(make_plan(shards, RunFolder(tmp_path), "fast", {"num_point": 8, **flags})) as plan:
        store, rows = plan.calibration
        assert store is plan.batches.store and len(plan.batches.indices) == train - spared
        assert len(np.setdiff1d(rows, plan.batches.indices)) == spared


def test_headings_that_tell_classes_apart_are_not_averaged(tmp_path):
    bars = RNG.uniform(-1, 1, (40, 64, 3)) * np.tile([[[1, 0.2, 0.2]], [[0.2, 0.2, 1]]], (20, 1, 1))
    for labels, averaged in ((np.arange(40) % 2, False), (np.arange(40) // 20, True)):
        pn.prepare((bars, labels), tmp_path / "shards", num_point=64, up_axis="y", overwrite=True)
        given = {"model": "pointnet_local", "num_point": 64}
        with closing(make_plan(tmp_path / "shards", RunFolder(tmp_path), "best", given)) as plan:
            assert plan.spec.average_headings == averaged


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("known")
    pn.prepare("demo", folder / "shards", num_point=128)
    pn.train(
        folder / "shards",
        folder / "log",
        model="pointnet_local",
        recipe="fast",
        num_point=128,
        anchors=16,
        max_epoch=40,
    )
    return folder


def test_a_run_knows_its_classes_and_not_noise_in_every_interface(trained, capsys):
    model, scores = pn.load(trained / "log"), pn.evaluate(trained / "log", trained / "shards")
    assert scores["accuracy"] > 0.9 and scores["known"] > 0.85 and scores["calibration_error"] < 0.1
    ball = geometry.unit_length(RNG.normal(size=(500, 3)))
    clouds = [ball, RNG.laplace(size=(500, 3)), np.linspace([0, 0, 0], [1, 2, 3], 500)]
    answers = model.predict(clouds)
    assert [answer.known for answer in answers] == [True, False, False]
    assert answers[0].label == "sphere" and answers[0].probability > 0.9 > softmax(answers[0].logits).max()
    served = serve(trained / "log/saved_model", np.stack([model.load_cloud(cloud) for cloud in clouds]))
    assert served["known"].tolist() == [True, False, False]
    np.testing.assert_allclose(served["probabilities"].max(axis=1), [one.probability for one in answers], atol=1e-3)
    np.save(trained / "line.npy", clouds[2])
    for flags in ([], ["--json"]):
        assert main(["predict", str(trained / "line.npy"), f"--model_path={trained / 'log'}", *flags]) == 0
    text, record = capsys.readouterr().out.splitlines()
    assert "unknown" in text and json.loads(record)["known"] is False and json.loads(record)["label"] in text


def test_the_papers_recipe_has_neither(run):
    answer = pn.load(run).predict(RNG.normal(size=(50, 3)))
    assert answer.as_json()["known"] is None and answer.probability == pytest.approx(softmax(answer.logits).max())
    assert "known" not in serve(run / "saved_model", np.ones((1, 32, 3), "f"))
