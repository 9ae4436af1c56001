import itertools
import json

import numpy as np
import pytest
import tensorflow as tf
from conftest import randomized
from keras import ops

from pointnet_tf import geometry, get_model, load
from pointnet_tf.cli import main
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.geometry import anchors, invariance
from pointnet_tf.prediction.loading import from_keras, read_model
from utils.processes import read_metrics

RNG = np.random.default_rng(0)
GRID = np.array(list(itertools.product(np.linspace(-1, 1, 7), repeat=3)))


def swept(radii):
    """A surface of revolution whose two shorter axes are exactly equal."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    return np.array(
        [(r * np.cos(a), y, r * np.sin(a)) for y, r in zip(np.linspace(-1, 1, 12), radii, strict=True) for a in angles]
    )


SHAPES = {
    "irregular": RNG.gamma(2, size=(300, 3)) * [3, 2, 1],
    "nearly round": RNG.normal(size=(300, 3)),
    "bottle": swept([0.4] * 8 + [0.15] * 4),
    "cone": swept(np.linspace(1.5, 0.1, 12)),
    "cube": GRID[np.abs(GRID).max(axis=1) == 1],
    "square": GRID[GRID[:, 2] == 0],
    "flat": RNG.random((200, 3)) * [2, 1, 0],
    "line": RNG.random((100, 1)) * [1, 2, 3],
    "two points": np.eye(3)[:2],
    "one point": np.ones((1, 3)),
}


def moved(cloud, count):
    """Copies in other orientations, sizes, places and orders."""
    copies = np.stack([RNG.permutation(cloud) for _ in range(count)]) @ random_rotations("so3", count, RNG)
    return ((copies + RNG.normal(size=(count, 1, 3))) * 10 ** RNG.uniform(-3, 3, (count, 1, 1))).astype(np.float32)


@pytest.fixture(scope="module", params=["pointnet_cls", "pointnet_local"])
def network(request):
    return from_keras(randomized(get_model(model=request.param, rotation_invariant=True))).network


@pytest.mark.parametrize("shape", SHAPES)
def test_any_weights_give_one_finite_answer_in_every_orientation(network, shape):
    logits = network(moved(SHAPES[shape], 6))["logits"]
    assert np.isfinite(logits).all()
    assert np.ptp(logits, axis=0).max() < 2e-3 * np.abs(logits).max()


def test_shapes_are_still_told_apart(network):
    logits = np.concatenate(
        [network(moved(SHAPES[shape], 1))["logits"] for shape in ("bottle", "cone", "cube", "line")]
    )
    assert min(np.abs(a - b).max() for a, b in itertools.combinations(logits, 2)) > 0.02 * np.abs(logits).max()


def test_the_axes_are_the_eigenvectors():
    for _ in range(50):
        rotation, variances = random_rotations("so3", 1, RNG)[0], np.sort(RNG.random(3) + np.array([0, 1.1, 2.2]))[::-1]
        axes, found = invariance.principal_axes((rotation * variances @ rotation.T).reshape(1, 1, 9).astype("f"))
        np.testing.assert_allclose(np.abs(axes[0].T @ rotation), np.eye(3), atol=1e-4)
        np.testing.assert_allclose(found[0, 0], variances, atol=1e-5)
        assert np.linalg.det(axes[0]) == pytest.approx(1, abs=1e-4)


def test_xla_finds_the_axes_of_every_cloud():
    clouds = np.random.default_rng(0).normal(size=(2000, 40, 3)).astype("f")
    found = tf.function(lambda x: anchors.describe(x, ["xyz"], 4, True, ops), jit_compile=True)(clouds)
    errors = np.abs(np.abs(found) - np.abs(anchors.describe(clouds, ["xyz"], 4, True))).max(axis=(1, 2))
    assert (errors > 0.1).sum() <= 1  # two points may be equally far


def test_the_features_are_those_that_models_of_the_first_release_learnt():
    cloud = (np.random.default_rng(1).gamma(2, size=(1, 200, 3)) * [3, 2, 1]).astype("f")
    mixed = np.cos(np.outer([1, 2, 3], range(200))) @ invariance.describe(cloud, ["xyz"])[0] @ np.cos(range(56))
    np.testing.assert_allclose(mixed, [-2.042, 2.241, -5.726], atol=0.03)


@pytest.mark.parametrize("model", ["pointnet_cls", "pointnet_local"])
def test_normals_turn_with_the_cloud_and_colours_do_not(model):
    channels = ("xyz", "normal", "rgb")
    network = from_keras(randomized(get_model(model=model, rotation_invariant=True, channels=channels))).network
    cloud = np.hstack([SHAPES["irregular"], RNG.normal(size=(300, 6))]).astype(np.float32)
    logits = network(geometry.rotate(np.stack([cloud] * 4), random_rotations("so3", 4, RNG), channels))["logits"]
    assert np.ptp(logits, axis=0).max() < 2e-3 * np.abs(logits).max()


def test_fine_tuning_the_bundled_model_stays_invariant_in_every_interface(train_flags, shards, tmp_path):
    log = tmp_path / "log"
    assert main(["train", *train_flags[:-1], f"--log_dir={log}", "--init_from=bundled", "--max_epoch=1"]) == 0
    assert read_model(log).spec.rotation_invariant and not read_model(log).spec.input_transform
    command = ["evaluate", f"--model_path={log}", f"--data_dir={shards}", f"--dump_dir={tmp_path}", "--rotation=so3"]
    assert main(command) == 0
    upright = read_metrics(log)[-1]["eval_loss"]
    assert json.loads((tmp_path / "metrics.json").read_text())["loss"] == pytest.approx(upright, rel=1e-3)
    copies = moved(SHAPES["irregular"][:32], 3)
    served = tf.saved_model.load(str(log / "saved_model")).signatures["serving_default"](points=copies)["logits"]
    predicted = [prediction.logits for prediction in load(log).predict(copies)]
    np.testing.assert_allclose([*served.numpy(), *predicted], [predicted[0]] * 6, atol=5e-3)


def test_the_bundled_model_knows_a_cone_in_any_orientation_and_unit(tmp_path, capsys):
    radius, angle = np.sqrt(RNG.random(3000)), RNG.uniform(0, 2 * np.pi, 3000)
    height = np.where(np.arange(3000) < 800, 0, 2.5 * (1 - radius))
    for number, copy in enumerate(moved(np.stack([radius * np.cos(angle), height, radius * np.sin(angle)], 1), 3)):
        np.save(tmp_path / f"{number}.npy", copy)
    assert main(["predict", str(tmp_path), "--json"]) == 0
    printed = capsys.readouterr()
    assert [json.loads(line)["label"] for line in printed.out.splitlines()] == ["cone"] * 3
    assert "bundled model" in printed.err
