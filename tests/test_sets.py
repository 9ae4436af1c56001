"""What `prepare` decides for a whole set reaches training, `predict`, `evaluate` and the exports."""

import json
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest
from cloud_files import write_every_format, write_las
from conftest import SMALL, randomized

from pointnet_tf import PointNetError, geometry, get_model, load
from pointnet_tf.api.prepare import prepare
from pointnet_tf.cli import main
from pointnet_tf.data import orientation
from pointnet_tf.data.clouds import read_scan
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.training.plan import make_plan
from pointnet_tf.training.run_folder import RunFolder

Z_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # from y up


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_set(make, count=12, save=np.save, suffix="npy", root="scans"):
    """`make(label, rng)` gives a shape of class 0 or 1."""
    rng = np.random.default_rng(0)
    for label in (0, 1):
        Path(root, "ab"[label]).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            save(Path(root, "ab"[label], f"{number}.{suffix}"), make(label, rng))


def cone(label, rng):
    """On its base or its tip, y up."""
    height, angle = rng.random(100) ** 0.5, rng.uniform(0, 7, 100)
    return np.column_stack([height * np.cos(angle), height * (6 * label - 3), height * np.sin(angle)])


def blob(label, rng):
    return rng.normal(size=(100, 3))


def planned(recipe="fast", shards="shards", **given):
    with closing(make_plan(Path(shards), RunFolder(Path("log")), recipe, {"num_point": 32, **given})) as plan:
        return plan


def model_of(plan):
    randomized(get_model(**{**vars(plan.spec), "model": "pointnet_cls_basic"})).save("model.keras")
    return load("model.keras")


def stored(shards="shards"):
    """source -> cloud"""
    found = {}
    for path in Path(shards).glob("*.h5"):
        with h5py.File(path) as file:
            found |= zip(file["source"].asstr(), file["data"], strict=True)
    return found


@pytest.mark.parametrize("axis", "xyz")
def test_the_up_axis_is_inferred_and_the_flag_overrides_it(axis, capsys):
    write_set(lambda *both: geometry.change_up_axis(cone(*both), "y", axis, ["xyz"]))
    assert main(["prepare", "scans", "--data_dir=shards", "--num_point=64"]) == 0
    assert f"; {axis} up)" in capsys.readouterr().out and planned().spec.up_axis == axis
    assert prepare("scans", "flagged", num_point=64, up_axis="x").spec.up_axis == "x"


def test_random_headings_show_the_axis_and_two_classes_that_face_one_way_do_not():
    rng, labels = np.random.default_rng(0), np.arange(80) % 2
    arms = np.repeat(np.diag([1, 0.8, 0.55]) + 0.1, 100, axis=0)
    parts = np.array([rng.random((300, 3)) * arms * [1 - 2 * label, 1, 1] for label in labels])
    for clouds, axis in ((parts @ geometry.rotation_about_y(rng.uniform(0, 7, 80)), "y"), (parts, None)):
        assert orientation.infer_up_axis(np.array(list(map(orientation.profile, clouds))), labels) == axis


def test_a_set_that_shows_no_axis_is_not_rotated_about_a_guess(capsys):
    write_set(blob)
    assert main(["prepare", "scans", "--data_dir=shards", "--num_point=32"]) == 0
    assert "up axis is unknown" in capsys.readouterr().err
    for recipe in ("paper", "fast", "best"):
        settings = planned(recipe).settings
        assert {settings.augmentation_in(epoch).rotation for epoch in range(settings.max_epoch)} == {"none"}
    assert (planned(up_axis="z").settings.rotation, planned(rotation_invariant=True).settings.rotation) == ("up", "so3")
    with pytest.raises(PointNetError, match="unknown"):
        model_of(planned()).predict(np.eye(3), up_axis="z")


def test_a_formats_own_axis_holds_in_prepare_and_predict_unless_the_flag_overrode_it():
    write_set(blob, 3, write_las, "las", "las")
    assert prepare("las", "z", num_point=32).spec.up_axis == "z"
    shape = cone(1, np.random.default_rng(1))
    write_set(cone)
    write_las(Path("scans/b/new.las"), shape @ Z_UP)
    assert prepare("scans", "shards", num_point=64).spec.up_axis == "y"
    model = model_of(planned(num_point=64))
    np.testing.assert_allclose(stored()["scans/b/new.las"], model.load_cloud(shape), atol=1e-5)
    np.testing.assert_allclose(model.predict("scans/b/new.las").logits, model.predict(shape).logits, atol=1e-4)

    prepare("las", "y", num_point=32, up_axis="y")
    model = model_of(planned(shards="y"))
    np.testing.assert_allclose(model.load_cloud("scans/b/new.las"), model.load_cloud(shape @ Z_UP), atol=1e-5)


def test_fast_and_best_erase_neither_handedness_nor_proportions_nor_heading():
    def bracket(label, rng):  # left and right are each other, seen from behind
        arms = rng.random((200, 3)) * np.where(np.arange(200)[:, None] % 2, [1, 0.1, 0.1], [0.1, 1, 0.1])
        return arms * [2 * label - 1, 1, 1]

    write_set(bracket, 15)
    prepare("scans", "shards", num_point=128, up_axis="y")
    for recipe in ("fast", "best"):
        settings = planned(recipe, num_point=128).settings
        used = {(a.rotation, a.mirror, a.scale) for a in map(settings.augmentation_in, range(settings.max_epoch))}
        assert used == {("none", False, 1)}
    assert planned("paper").settings.rotation == "up"
    write_set(cone, 15)
    prepare("scans", "shards", num_point=128, overwrite=True, up_axis="y")
    assert planned(num_point=128).settings.rotation == "up"


@pytest.mark.parametrize(("dim", "bright"), [((0, 250), (0, 300)), ((-30, -10.5), (-1.5, 4)), ((0, 0.9), (0, 40.5))])
def test_intensity_has_one_scale_in_a_set_and_in_its_model(dim, bright):
    write_set(lambda label, rng: np.column_stack([blob(label, rng), np.linspace(*(dim, bright)[label], 100)]), 3)
    prepare("scans", "shards", num_point=100, channels="xyz,intensity")
    model, values = model_of(planned(num_point=100)), []
    for source, cloud in stored().items():
        np.testing.assert_array_equal(model.load_cloud(source), cloud)
        values += zip(np.sort(np.load(source)[:, 3]), np.sort(cloud[:, 3]), strict=True)
    assert np.corrcoef(np.transpose(values))[0, 1] == pytest.approx(1, abs=1e-6)
    seen = np.stack([model.spec.preprocess(cloud) for cloud in stored().values()])[..., 3]
    assert (seen.min(), seen.max()) == pytest.approx((0, 1), abs=0.03)


def test_intensity_on_another_scale_is_converted_in_shards_and_refused_in_a_file():
    write_set(lambda label, rng: np.column_stack([blob(label, rng), np.linspace(0, 250, 100)]), 3)
    prepare("scans", "shards", num_point=32, channels="xyz,intensity")
    model = model_of(planned())
    np.save("scans/a/bright.npy", np.column_stack([np.eye(3), [1, 2, 300]]))
    prepare("scans", "grown", num_point=32, channels="xyz,intensity")
    dataset = open_dataset("grown")
    with closing(CloudStore(dataset, "test", model.spec, Path())) as store:
        expected = model.spec.preprocess(model.load_cloud(dataset.sources("test")[0]))
        np.testing.assert_allclose(store.read(np.array([0]))[0], expected, atol=1e-5)
    with pytest.raises(PointNetError, match=r"had 0\.\.255"):
        model.predict(np.column_stack([np.eye(3), [20_000, 30_000, 40_000]]))


def test_the_same_values_in_another_format_or_as_fractions_give_the_same_cloud():
    def save(path, xyz):
        shades = np.linspace(0, 300 if path.parent.name == "a" else 200, 100).astype(int)
        write_las(path, xyz, intensity=shades // 2, **dict.fromkeys(("red", "green", "blue"), shades))

    write_set(blob, 3, save, "las")
    prepare("scans", "shards", num_point=100, channels="xyz,rgb,intensity")
    model, scan = model_of(planned(num_point=100)), read_scan("scans/b/0.las")
    table = np.column_stack([column for name in model.spec.channels for column in scan.channels[name]])
    for same in (table, table / [1, 1, 1, 65535, 65535, 65535, 255]):
        np.testing.assert_allclose(model.load_cloud(same), model.load_cloud("scans/b/0.las"), atol=1e-6)


def test_a_model_that_records_no_ranges_or_axis_is_scored_on_new_shards_as_it_predicts():
    def save(path, xyz):
        write_las(path, xyz, intensity=np.linspace(0, 300 if path.parent.name == "a" else 200, 100))

    write_set(blob, 3, save, "las")
    prepare("scans", "shards", num_point=32, channels="xyz,intensity")
    get_model(2, model="pointnet_cls_basic", channels="xyz,intensity", normalize="sphere", num_point=32).save(
        "old.keras"
    )
    model, dataset = load("old.keras"), open_dataset("shards")
    with closing(CloudStore(dataset, "train", model.spec, Path())) as store:
        expected = [model.load_cloud(source) for source in dataset.sources("train")]
        np.testing.assert_allclose(store.read(np.arange(len(store))), expected, atol=1e-5)


def test_dark_16_bit_colour_stays_dark_beside_8_bit_formats():
    rng = np.random.default_rng(0)
    files = write_every_format(Path("scans/a"), blob(0, rng), np.full((100, 3), 51, np.uint8))
    Path("scans/b").mkdir()
    for name in ("1", "2"):
        write_las(
            Path(f"scans/b/{name}.las"), blob(0, rng), **dict.fromkeys(("red", "green", "blue"), np.full(100, 200))
        )
    prepare("scans", "shards", num_point=32, channels="xyz,rgb")
    model, clouds = model_of(planned()), stored()
    for path, shade in [*((path, 0.2) for path in files), (Path("scans/b/1.las"), 200 / 65535)]:
        for cloud in (clouds[path.as_posix()], model.load_cloud(path)):
            np.testing.assert_allclose(cloud[:, 3:], shade, rtol=1e-5, err_msg=path.name)


def test_center_keeps_size_at_any_offset_and_in_any_stated_unit():
    def save(path, xyz):
        unit, factor = ("m", 1) if path.stem == "0" else ("mm", 1000)
        np.savetxt(path, xyz * factor, header=f"x ({unit}) y ({unit}) z ({unit})")

    write_set(lambda label, rng: geometry.unit_length(blob(label, rng)) * (0.1, 0.2)[label] + 5e5, 4, save, "txt")
    prepare("scans", "shards", num_point=100, normalize="center")
    model = model_of(planned(num_point=100))
    for source, cloud in stored().items():
        assert np.linalg.norm(cloud, axis=1).mean() == pytest.approx(100 if "/a/" in source else 200, rel=0.03)
        np.testing.assert_array_equal(model.load_cloud(source), cloud)
        assert 0.25 < np.linalg.norm(model.spec.preprocess(cloud + 7), axis=1).mean() < 4
    for mode in ("none", "box"):
        prepare("scans", mode, num_point=100, normalize=mode)
        assert planned(shards=mode).spec.normalize == mode
    with pytest.raises(PointNetError, match="erased the shapes' sizes"):
        CloudStore(open_dataset("box"), "test", model.spec, Path())


def test_brightness_and_size_are_learnt_and_every_interface_agrees():
    import tensorflow as tf

    def make(kind, rng):
        return np.column_stack(
            [blob(0, rng) * (2, 3)[kind % 2] / 1000 + 40, rng.uniform(200, (250, 300)[kind // 2], 100)]
        )

    rng = np.random.default_rng(0)
    for kind in range(4):
        Path(f"scans/{kind}").mkdir(parents=True)
        for number in range(24):
            np.save(f"scans/{kind}/{number}.npy", make(kind, rng))
    prepare("scans", "shards", num_point=64, channels="xyz,intensity", normalize="center", up_axis="z", workers=1)
    training = ["--recipe=fast", "--learning_rate=0.01", "--max_epoch=12", "--batch_size=8", SMALL, "--num_point=64"]
    assert main(["train", "--data_dir=shards", "--eval_every=12", *training]) == 0
    assert main(["evaluate", "--data_dir=shards", "--model_path=log"]) == 0
    assert json.loads(Path("dump/metrics.json").read_text())["accuracy"] >= 0.9
    model, files = load("log"), open_dataset("shards").sources("test")
    served = tf.saved_model.load("log/saved_model").signatures["serving_default"]
    logits = served(points=np.stack([model.load_cloud(file) for file in files]))["logits"].numpy()
    np.testing.assert_allclose([result.logits for result in model.predict(files)], logits, atol=1e-3)
    assert np.loadtxt("dump/pred_label.txt", delimiter=",")[:, 0].tolist() == logits.argmax(axis=1).tolist()
