"""`--task regress`, from arrays to every export."""

import csv
import json

import numpy as np
import pytest
import small_network
from test_networks import serve

import pointnet_tf as pn
from pointnet_tf.cli import main
from pointnet_tf.training.recipes import RECIPES, for_set


def boxes(count, seed):
    """In millimetres and far from the origin, with their heights and a number of another magnitude."""
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(200, 900, (count, 1, 3))
    corners = np.stack(np.meshgrid(*[[0, 0.5, 1]] * 3), -1).reshape(-1, 3)
    return corners * sizes + 5e4, np.c_[sizes[:, 0, 1], 7 + sizes[:, 0, 0] / 1e4]


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("regress")
    pn.prepare({"train": boxes(96, 0), "test": boxes(20, 1)}, folder / "shards", task="regress", num_point=27)
    settings = {"recipe": "fast", "num_point": 27, "max_epoch": 60, "learning_rate": 0.01, "eval_every": 30}
    pn.train(folder / "shards", folder / "log", model=small_network.get_model, **settings)
    return folder


def test_the_scores_are_those_of_the_predictions_in_the_users_units(measured, tmp_path):
    clouds, truth = boxes(20, 1)
    errors = np.array([one.values for one in pn.load(measured / "log").predict(clouds)]) - truth
    for data in (measured / "shards", (clouds, truth)):
        scores = pn.evaluate(measured / "log", data, dump_dir=tmp_path)
        assert scores["mae"] == pytest.approx(np.abs(errors).mean(axis=0), rel=1e-2)
        assert scores["r2"] == pytest.approx(1 - (errors**2).mean(axis=0) / truth.var(axis=0), abs=1e-3)
    assert min(scores["r2"]) > 0.85 and (tmp_path / "values.png").exists() and (measured / "log/curves.png").exists()
    header, first, *_ = csv.reader((tmp_path / "predictions.csv").read_text("utf-8-sig").splitlines())
    assert header[1:3] == ["truth value 0", "prediction value 0"]
    assert list(map(float, first[1:3])) == pytest.approx([truth[0, 0], truth[0, 0] + errors[0, 0]], rel=1e-3)


@pytest.mark.parametrize("name", ["served", "model.onnx", "model.tflite"])
def test_exports_give_values(measured, tmp_path, name):
    pn.export(measured / "log", tmp_path / name)
    clouds = boxes(3, 2)[0].astype(np.float32)
    outputs, expected = (
        serve(tmp_path / name, clouds),
        [one.values for one in pn.load(measured / "log").predict(clouds)],
    )
    assert outputs.keys() == {"values", "global_feature"}
    np.testing.assert_allclose(outputs["values"], expected, rtol=1e-3)
    np.testing.assert_allclose(pn.load(tmp_path / name).predict(clouds[0]).values, expected[0], rtol=1e-3)


def test_the_commands(measured, tmp_path, capsys):
    np.save(file := tmp_path / "box.npy", boxes(1, 3)[0][0])
    model = f"--model_path={measured / 'log'}"
    assert main(["predict", str(file), "gone.ply", model, "--json"]) == 1
    good, bad = map(json.loads, capsys.readouterr().out.splitlines())
    assert good["values"][0] == pytest.approx(boxes(1, 3)[1][0, 0], abs=120)
    assert bad == {"file": "gone.ply", "error": "No such file or directory"}
    assert main(["visualize", str(file), model, f"--output={tmp_path / 'a.png'}"]) == 0


def test_the_default_network_learns_and_exports(no_export, tmp_path):
    data = {"train": boxes(96, 0), "test": (test := boxes(20, 1))}
    model = pn.train(data, tmp_path / "log", task="regress", recipe="fast", num_point=27, anchors=8, max_epoch=24)
    pn.export(model, tmp_path / "model.onnx")
    assert model.spec.model == "pointnet_local" and min(pn.evaluate(tmp_path / "model.onnx", test)["r2"]) > 0.8


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("network", ["pointnet_local", "pointnet_cls"])
def test_no_recipe_changes_a_length(recipe, network):
    settings, clouds = (
        for_set(recipe, {"model": network}, 100, task="regress"),
        np.random.default_rng(0).random((9, 50, 3)),
    )
    for epoch in (0, settings.max_epoch - 1):
        changed = settings.augmentation_in(epoch)(clouds, ["xyz"], np.random.default_rng(0))
        np.testing.assert_allclose(np.ptp(changed, axis=1), np.ptp(clouds, axis=1))


def test_a_change_of_size_is_refused_or_pointed_out(measured, tmp_path, capsys):
    pn.load(measured / "log").predict(boxes(1, 0)[0] / 1000)
    assert "another unit" in capsys.readouterr().err
    for flags in ({"scale": 1.2}, {"rotation_invariant": True}):
        with pytest.raises(pn.PointNetError, match="size"):
            pn.train(measured / "shards", tmp_path, num_point=27, **flags)
