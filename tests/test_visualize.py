import numpy as np
import pytest
from conftest import randomized
from matplotlib import image

from pointnet_tf import get_model
from pointnet_tf.cli import main
from pointnet_tf.data import clouds
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.graph.runtime import Runtime
from pointnet_tf.prediction.explain import Explanation, explain
from pointnet_tf.prediction.loading import from_keras

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    "settings", [{}, {"model": "pointnet_cls_basic", "activation": "leaky_relu"}, {"rotation_invariant": True}]
)
def test_the_critical_points_alone_give_the_same_global_feature(settings):
    """Theorem 2 of the paper."""
    model, cloud = from_keras(randomized(get_model(**settings))), RNG.random((2000, 3), np.float32)
    network, found = model.network, explain(model, cloud, "y")
    (points,), whole = Runtime().run([network.features], {network.input: cloud[None]}), network(cloud[None])

    def difference(some):
        return np.abs(network(some, start=network.features)["global_feature"] - whole["global_feature"]).max()

    assert len(found.critical) < 0.75 * len(cloud)
    assert difference(points[:, found.critical]) < 1e-5 < 1e-3 < difference(np.delete(points, found.winners, axis=1))


def test_distance_from_a_rotation():
    def distance(matrix):
        return Explanation(None, None, None, matrix, None, None, None, None).distance_from_rotation

    rotation = random_rotations("so3", 1, RNG)[0]
    assert [distance(rotation), distance(2 * rotation), distance(-rotation)] == pytest.approx([0, 3**0.5, 2], abs=1e-5)


def test_visualize_writes_a_picture_and_points_of_the_file(run, tmp_path):
    cloud = RNG.normal(size=(100, 3)) + np.array([665_171.37, 5_648_340.49, 233.5])
    np.save(source := tmp_path / r"$\bad$ 椅子.npy", cloud)
    assert main(["visualize", str(source), f"--model_path={run}", f"--output={tmp_path / 'out.png'}"]) == 0
    assert image.imread(tmp_path / "out.png").std() > 0.05
    critical = np.column_stack(clouds.read_scan(tmp_path / "out_critical.ply").channels["xyz"])
    assert len(critical) > 10 and set(map(tuple, critical)) <= set(map(tuple, cloud))
    assert main(["visualize", str(tmp_path / "out_critical.ply"), f"--output={tmp_path / 'out.png'}"]) == 1


def test_visualize_replaces_its_own_files_and_no_others(tmp_path, capsys):
    np.save(tmp_path / "a.npy", RNG.normal(size=(100, 3)))
    command = ["visualize", str(tmp_path / "a.npy"), f"--output={tmp_path / 'a.png'}"]
    assert main(command) == main(command) == 0
    for name in ("a_critical.ply", "a.png"):
        (tmp_path / name).write_text("mine")
        assert main(command) == 1 and (tmp_path / name).read_text() == "mine"
        (tmp_path / name).unlink()


def test_repeated_points_count_once():
    cloud = np.resize(RNG.random((50, 3), np.float32), (1024, 3))
    found = explain(from_keras(randomized(get_model())), cloud, "y")
    assert len(found.distinct) == 50 and set(found.winners) <= set(found.critical) <= set(found.distinct)
