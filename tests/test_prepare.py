"""`prepare`, from folders and zips to shards that the original's loader reads."""

import json
import re
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest

from pointnet_tf import cli
from pointnet_tf.data import clouds, shard_writer, shards
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.errors import PointNetError
from pointnet_tf.training.plan import make_plan
from pointnet_tf.training.run_folder import RunFolder


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names, root="scans", columns=3):
    for number, name in enumerate(names):
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(path, np.random.default_rng(number).random((24, columns)), delimiter=",")


def make_classes(count=5, classes=("chair", "table")):
    make(*(f"{name}/{number}.xyz" for name in classes for number in range(count)))


def prepare(*words, source="scans"):
    return cli.main(["prepare", source, "--data_dir", "shards", "--num_point", "16", *words])


def load(split, key="data"):
    """As the original's provider does: each line of the list is a path from the working directory."""
    parts = []
    for line in Path(f"shards/{split}_files.txt").read_text().splitlines():
        with h5py.File(line) as shard:
            parts.append(shard[key].asstr()[:] if key == "source" else shard[key][:])
    return np.concatenate(parts)


def stored(split):
    """source -> class name"""
    names = Path("shards/shape_names.txt").read_text(encoding="utf-8").splitlines()
    return {source: names[label] for source, (label,) in zip(load(split, "source"), load(split, "label"), strict=True)}


def contents(folder="shards"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def sides():
    return {source: split for split in ("train", "test") for source in stored(split)}


def test_a_folder_a_class_is_split_by_seed_within_each_class(capsys):
    make_classes(50, ("chair", "стол 1"))
    assert prepare("--up_axis", "z", "--normalize", "box", "--workers=1") == 0
    train, test = stored("train"), stored("test")
    tested = Counter(test.values())
    assert capsys.readouterr().out.splitlines()[1].split() == ["chair", str(50 - tested["chair"]), str(tested["chair"])]
    assert 4 <= min(tested.values()) <= max(tested.values()) <= 17 and len({*train, *test}) == 100
    assert all(Path(source).parent.name == name for source, name in (train | test).items())
    for source, cloud in zip(train, load("train"), strict=True):
        np.testing.assert_array_equal(cloud, clouds.load_cloud(source, 16, normalize="box"))
    assert (load("train").dtype, load("train", "label").dtype) == (np.float32, np.uint8)
    description = json.loads(Path("shards/dataset.json").read_text())
    assert description.items() >= {"format_version": 2, "up_axis": "z", "normalize": "box"}.items()

    assert prepare("--overwrite", "--workers=1") == 0 and list(stored("train")) == list(train)
    assert prepare("--overwrite", "--workers=1", "--seed", "1") == 0 and stored("test") != test
    assert prepare("--overwrite", "--workers=1", "--test_fraction", "0.5") == 0 and 38 <= len(stored("test")) <= 62


@pytest.mark.parametrize("earlier_shards", [True, False])
def test_a_file_keeps_its_side_as_the_set_grows(earlier_shards):
    before = {}
    for count in (2, 3, 9, 14) if earlier_shards else (20, 21, 30):
        make(*(f"{name}/{number}.xyz" for number in range(count) for name in ("chair", "table")))
        if earlier_shards and before:  # saved again, with other bytes
            for path in Path("scans").rglob("*.xyz"):
                path.write_text(path.read_text() + "\n" * count)
        elif before:
            shutil.rmtree("shards")
        assert prepare("--overwrite", "--workers=1") == 0
        assert sides().items() >= before.items() and len(sides()) == 2 * count
        assert set(stored("test").values()) == set(stored("train").values()) == {"chair", "table"}
        before = sides()


def test_copies_in_any_form_stay_on_one_side_of_every_split_that_is_drawn():
    make_classes(15)
    rng = np.random.default_rng(0)
    for path in list(Path("scans").rglob("*.xyz")):
        xyz = rng.permutation(np.loadtxt(path, delimiter=",")) @ random_rotations("so3", 1, rng)[0]
        np.savetxt(path.with_suffix(".txt"), xyz * 3.28 + 5000, "%.2f")
    assert prepare("--workers=1", "--test_fraction=0.4") == 0
    found = sides()
    assert all(found[source] == found[source[:-3] + "xyz"] for source in found) and len(stored("test")) > 8
    with closing(
        make_plan(Path("shards"), RunFolder(Path("log")), "paper", {"num_point": 16, "val_fraction": 0.3})
    ) as plan:
        held = {source[:-3] for source in load("train", "source")[plan.eval_indices]}
        assert len(plan.eval_indices) == 2 * len(held) > 0


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("form", ["{name}/{split}/a.xyz", "Set/v2/{name}/{split}/a.xyz", "{split}/{name}/day 1/a.xyz"])
def test_given_splits_are_kept(form, zipped):
    files = {
        (name, split): form.format(name=name, split=split) for name in ("car", "train") for split in ("Train", "test")
    }
    make(
        *files.values(),
        "__MACOSX/car/test/a.xyz",
        "README.txt",
        ".DS_Store",
        files["car", "test"].replace("a.xyz", "._a.xyz"),
    )
    source = Path(shutil.make_archive("scans", "zip", "scans")).name if zipped else "scans"
    assert prepare(source=source) == 0
    for split in ("Train", "test"):
        assert stored(split.lower()) == {f"{source}/{files[name, split]}": name for name in ("car", "train")}


def test_val_is_the_validation_split_or_else_the_test_split():
    make("train/a/1.xyz", "train/b/1.xyz", "val/a/2.xyz", "val/b/2.xyz")
    assert prepare() == 0 and list(stored("test")) == ["scans/val/a/2.xyz", "scans/val/b/2.xyz"]
    make("test/b/3.xyz")
    assert prepare("--overwrite") == 0
    assert [len(stored(split)) for split in ("train", "val", "test")] == [2, 2, 1]
    with closing(make_plan(Path("shards"), RunFolder(Path("log")), "paper", {"num_point": 16})) as plan:
        assert (plan.eval_split, len(plan.eval_indices)) == ("validation", 2)
    shutil.rmtree("scans/val")
    assert prepare("--overwrite") == 0 and not list(Path("shards").glob("*val*"))


@pytest.mark.parametrize("form", ["{split}/{name}/a.xyz", "{name}/{split}/a.xyz"])
@pytest.mark.parametrize(
    ("train", "test"),
    [("train_set", "test_set"), ("train", "holdout"), ("Training Data", "Hold-Out"), ("1_train", "Eval")],
)
def test_the_usual_spellings_are_splits(form, train, test):
    make(*(form.format(split=split, name=name) for split in (train, test) for name in "ab"))
    assert prepare() == 0
    assert stored("test") == {f"scans/{form.format(split=test, name=name)}": name for name in "ab"}


@pytest.mark.parametrize("zipped", [False, True])
def test_every_folder_is_used_or_named_and_names_stay_text(zipped, capsys):
    classes = (".22 cal", "a\\b")
    make(*(f"{split}/{name}/x\\1.xyz" for split in ("train", "test", "later") for name in classes), "train/.old/1.xyz")
    Path("scans/train/empty").mkdir()
    source = Path(shutil.make_archive("scans", "zip", "scans")).name if zipped else "scans"
    assert prepare(source=source) == 0
    assert stored("test") == {f"{source}/test/{name}/x\\1.xyz": name for name in classes}
    assert re.findall(r"left out the folder (.*), which", capsys.readouterr().err) == [
        "later",
        "train/.old",
        "train/empty",
    ]


def test_a_zip_with_backslashes_between_its_folders():
    make_classes(2)
    with zipfile.ZipFile("scans.zip", "w") as archive:
        for path in Path("scans").rglob("*.xyz"):
            archive.writestr("\\".join(path.parts), path.read_bytes())
    assert prepare(source="scans.zip") == 0 and set(stored("train").values()) == {"chair", "table"}


def test_modelnet_with_normals_and_list_files():
    make("bed/bed_0001.txt", "bed/bed_0002.txt", "tv_stand/tv_stand_0001.txt", "tv_stand/tv_stand_0002.txt", columns=6)
    lists = {"10_train": "bed_0001", "10_test": "bed_0002", "40_shape_names": "bed\ntv_stand"}
    lists |= {"40_train": "bed_0002\r\ntv_stand_0001\r\n\r\n", "40_test": "bed_0001\ntv_stand_0002"}
    for name, text in lists.items():
        Path(f"scans/modelnet{name}.txt").write_text(text)
    assert prepare("--channels", "xyz,normal") == 0
    assert [Path(source).stem for source in stored("test")] == ["bed_0001", "tv_stand_0002"]
    np.testing.assert_allclose(np.linalg.norm(load("test")[..., 3:], axis=-1), 1, atol=1e-6)
    Path("scans/bed/bed_0001.txt").unlink()
    assert prepare("--overwrite") == 1


def test_channels_name_the_columns_and_xyz_comes_first():
    make("a/1.xyz", "a/2.xyz", "b/1.xyz", columns=5)
    assert prepare("--channels", "intensity,skip,xyz", "--normalize", "none") == 0
    table = np.loadtxt(load("test", "source")[0], delimiter=",", dtype=np.float32)
    assert {tuple(row) for row in load("test")[0]} <= {tuple(row) for row in table[:, [2, 3, 4, 0]]}
    assert json.loads(Path("shards/dataset.json").read_text())["channels"] == ["xyz", "intensity"]


def test_every_bad_file_is_listed_and_nothing_is_written(capsys):
    make_classes()
    assert prepare() == 0
    before = contents()
    Path("scans/chair/empty.ply").touch()
    Path("scans/table/stray.xyz").write_text("1 2 3\n4 5 6\n7 8 x9\n")
    capsys.readouterr()
    assert prepare("--overwrite") == 1
    message = capsys.readouterr().err
    assert "empty.ply: is empty" in message and "stray.xyz: line 3" in message and "--skip_bad" in message
    assert contents() == before
    assert prepare("--overwrite", "--skip_bad") == 0
    assert "skipped scans/chair/empty.ply" in capsys.readouterr().err
    assert len(stored("train") | stored("test")) == 10


def test_overwrite_replaces_only_the_shards(monkeypatch, capsys):
    make_classes()
    make("notes.txt", "mine.h5", root="shards")
    mine = contents()
    with monkeypatch.context() as patch:
        patch.setattr(shard_writer, "SHARD_SHAPES", 3)
        assert prepare() == 0
    assert len(list(Path("shards").glob("shard_train_*.h5"))) == -(-len(stored("train")) // 3) > 1
    assert prepare() == 1 and "--overwrite" in capsys.readouterr().err
    assert prepare("--overwrite") == 0
    assert len(list(Path("shards").glob("shard_train_*.h5"))) == 1 and mine.items() <= contents().items()


def test_a_crash_between_renames_never_leaves_a_set_that_looks_whole(monkeypatch):
    monkeypatch.setattr(shard_writer, "SHARD_SHAPES", 3)
    make_classes()
    assert prepare() == 0
    replace, opens = Path.replace, []

    def watched(path, target):
        try:
            opens.append(bool(shards.open_dataset("shards")))
        except PointNetError:
            opens.append(False)
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", watched)
    assert prepare("--overwrite") == 0
    assert opens == [False] * len(contents())
    assert len(shards.open_dataset("shards").labels("train")) == len(stored("train"))


def test_a_full_disk_is_a_message_and_leaves_nothing():
    pytest.importorskip("resource")
    make_classes()
    code = "import resource, sys; from pointnet_tf import cli; resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))"
    words = [sys.executable, "-B", "-c", f"{code}; sys.exit(cli.main())", "prepare", "scans", "--data_dir", "shards"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and "a scratch file in" in done.stderr
    assert not list(Path("shards").glob("*"))


def test_shards_may_lie_inside_the_source(capsys):
    make_classes()
    for _ in range(2):
        assert prepare("--overwrite", "--data_dir", "scans/out") == 0
        assert Path("scans/out/shape_names.txt").read_text().split() == ["chair", "table"]
    assert prepare("--data_dir", "scans") == 1


def test_training_shapes_are_shuffled_across_shards_and_workers_change_nothing(monkeypatch):
    monkeypatch.setattr(shard_writer, "SHARD_SHAPES", 16)
    make_classes(20)
    shutil.make_archive("scans", "zip", "scans")
    assert prepare("--workers", "1", source="scans.zip") == 0
    alone = load("train"), load("train", "label")
    assert 3 < alone[1][:16].sum() < 13
    assert prepare("--workers", "2", "--overwrite", source="scans.zip") == 0
    np.testing.assert_array_equal(load("train"), alone[0])
    np.testing.assert_array_equal(load("train", "label"), alone[1])


def test_labels_widen_past_256_classes():
    shapes = [shard_writer.Shape(split, 299, "a", np.zeros((4, 3))) for split in ("train", "test")]
    shard_writer.write_shards(
        shard_writer.Target(Path("shards")), shard_writer.Report(list(map(str, range(300)))), shapes
    )
    assert stored("test") == {"a": "299"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.xyz", "b.xyz"], "a folder for each class"),
        (["chair/a.xyz", "chair/b.xyz"], "fewer than two"),
        (["train/a.xyz", "test/a.xyz"], "has no class"),
        (["a/1.xyz", "b/1.xyz"], "no test shapes"),
        (["a/train/1.xyz", "b/test/1.xyz"], "no readable training shape of b"),
        (["a/train/1.xyz", "a/2.xyz", "b/test/1.xyz"], "2.xyz is in neither"),
        (["a/1.jpg"], "holds no file"),
        (["train/a/1.xyz", "train/b/1.xyz", "rest/a/1.xyz"], "call them train, val and test"),
        ([], "no such folder"),
    ],
)
def test_unusable_sources(names, message, capsys):
    make(*names)
    assert prepare() == 1
    assert message in capsys.readouterr().err
    assert not list(Path("shards").glob("*"))


def test_a_damaged_zip(capsys):
    make_classes()
    archive = Path(shutil.make_archive("scans", "zip", "scans"))
    whole = archive.read_bytes()
    at = whole.index(b"chair/0.xyz") + 100
    archive.write_bytes(whole[:at] + bytes(20) + whole[at + 20 :])
    assert prepare(source="scans.zip") == 1 and "scans.zip/chair/0.xyz: is damaged" in capsys.readouterr().err
    archive.write_bytes(whole[:-50])
    assert prepare(source="scans.zip") == 1 and "not a zip" in capsys.readouterr().err


def test_demo_is_seeded_and_its_classes_differ():
    assert prepare("--num_point", "64", source="demo") == 0
    train, labels = load("train"), load("train", "label")[:, 0]
    assert np.bincount(labels).tolist() == [32] * 6 and len(stored("test")) == 60

    def outline(data):
        return np.hstack([np.sort(data[..., 1]), np.sort(np.hypot(data[..., 0], data[..., 2]))])

    nearest = np.linalg.norm(outline(load("test"))[:, None] - outline(train), axis=2).argmin(axis=1)
    assert np.mean(labels[nearest] == load("test", "label")[:, 0]) > 0.8
    assert prepare("--num_point", "64", source="demo") == 1
    assert prepare("--num_point", "64", "--overwrite", source="demo") == 0
    np.testing.assert_array_equal(load("train"), train)


def test_shards_inside_the_source_are_not_taken_for_a_class(tmp_path):
    for name in ("a/1", "a/2", "b/1", "b/2"):
        (tmp_path / "scans" / name).parent.mkdir(parents=True, exist_ok=True)
        np.savetxt(tmp_path / f"scans/{name}.xyz", np.random.default_rng(list(name.encode())).random((9, 3)))
    for output in (tmp_path / "scans/shards", tmp_path / "again"):
        assert cli.main(["prepare", str(tmp_path / "scans"), f"--data_dir={output}", "--workers=1"]) == 0
        assert (output / "shape_names.txt").read_text().split() == ["a", "b"]


def test_copies_in_two_classes_or_in_both_splits_are_named(capsys):
    make(*(f"{name}/{split}/a.xyz" for name in ("chair", "table") for split in ("train", "test")))
    shutil.copy("scans/chair/train/a.xyz", "scans/chair/train/harmless.xyz")
    assert prepare() == 0 and "copies" not in capsys.readouterr().err
    shutil.copy("scans/table/train/a.xyz", "scans/table/test/leak.xyz")
    shutil.copy("scans/chair/test/a.xyz", "scans/table/test/mixed.xyz")
    assert prepare("--overwrite") == 0
    notes = capsys.readouterr().err
    assert "1 shape(s) have copies in two classes:\n  chair/test/a.xyz = table/test/mixed.xyz" in notes
    assert "flatters the test score:\n  table/test/leak.xyz = table/train/a.xyz" in notes
