"""Similar shapes, and the tables of `evaluate`."""

import csv
import json
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import write_shards

import pointnet_tf as pn
from pointnet_tf.cli import main
from pointnet_tf.data import demo
from pointnet_tf.data.augment import random_rotations
from pointnet_tf.data.samples import draw_sample
from pointnet_tf.evaluation.tables import write_table
from pointnet_tf.prediction import embedding
from pointnet_tf.tasks.scores import Scores


@pytest.fixture
def solids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("known").mkdir()
    rng = np.random.default_rng(0)
    for name in ("box", "cone", "table"):
        for at in range(3):
            np.save(f"known/{name}{at}.npy", draw_sample(demo._solid(name, rng), 1024, ["xyz"], 1024).values["xyz"])


def test_a_rotated_thinned_copy_finds_its_original_and_then_its_kind(solids, capsys):
    rng = np.random.default_rng(0)
    np.save("query.npy", rng.permutation(np.load("known/cone1.npy"))[:600] @ random_rotations("so3", 1, rng)[0] * 40)
    Path("known/bad.ply").write_text("no")
    assert main(["similar", "query.npy", "known/box0.npy", "--among=known", "--json", "--output=a.png"]) == 0
    out, err = capsys.readouterr()
    first, second = ([Path(one["file"]).stem for one in json.loads(line)["nearest"]] for line in out.splitlines())
    assert first[0] == "cone1" and sorted(first[1:3]) == ["cone0", "cone2"] and len(second) == 5
    assert "box0" not in second and "bad.ply" in err and Path("a.png").exists()
    assert (
        len(list(Path("known").iterdir())) == 10 and pn.similar(np.load("known/box2.npy"), "known")[0].distance < 0.002
    )


def test_features_are_kept_until_a_file_or_the_model_changes(solids, run, monkeypatch):
    calls, embed, query = [], embedding.embed, np.load("known/box0.npy")
    monkeypatch.setattr(embedding, "embed", lambda *given: calls.append(1) or embed(*given))

    def search():
        calls.clear()
        return [Path(match.file).stem for match in pn.similar(query, "known", "model.keras", top_k=2)], len(calls) - 1

    shutil.copy(run / "model.keras", "model.keras")
    assert [search()[1], search()[1]] == [9, 0]
    before = Path("known/cone2.npy").stat()
    np.save("known/cone2.npy", query)
    os.utime("known/cone2.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("known/box0.npy").unlink()
    nearest, described = search()
    assert (nearest[0], described) == ("cone2", 1)
    shutil.copy(pn.load().stored.path, "model.keras")
    assert search()[1] == 8
    for cache in Path(os.environ["XDG_CACHE_HOME"]).rglob("*.npy"):
        cache.write_bytes(cache.read_bytes()[:300])
    assert search()[1] == 8


def test_a_link_that_comes_and_goes_shifts_no_feature(solids, run):
    Path("known/a").mkdir()
    Path("known/a/box0.npy").symlink_to("../box0.npy")
    before = pn.similar("known/table1.npy", "known", run, top_k=20)
    Path("known/a/box0.npy").unlink()
    assert pn.similar("known/table1.npy", "known", run, top_k=20) == [one for one in before if "/a/" not in one.file]


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_precision_recall_and_f1():
    rows = Scores(np.array([0, 0, 0, 1, 2]), np.eye(3)[[0, 0, 1, 1, 1]], 0).by_class
    found = [[rows[label][key] for key in ("precision", "recall", "f1")] for label in range(3)]
    np.testing.assert_allclose(found, [[1, 2 / 3, 0.8], [1 / 3, 1, 0.5], [0, 0, 0]])


def test_predictions_and_suspects(run, tmp_path):
    shards = write_shards(tmp_path / "shards", train=60)
    with h5py.File(shards / "train0.h5", "r+") as file:
        file["label"][[5, 30], 0] = 0, 2
    scores = pn.evaluate(run, shards, split="train", dump_dir=tmp_path / "dump")
    rows, ranked = (table(tmp_path / "dump" / name) for name in ("predictions.csv", "suspects.csv"))
    assert np.mean([row["truth"] == row["prediction"] for row in rows]) == scores["accuracy"] and len(rows) == 60
    assert {(row["file"], row["likeliest"]) for row in ranked[:2]} == {
        ("train0.h5[5]", "long"),
        ("train0.h5[30]", "flat"),
    }
    assert (
        pn.evaluate(run, shards, dump_dir=tmp_path / "dump")["count"] == 5
        and not (tmp_path / "dump/suspects.csv").exists()
    )
    (tmp_path / "dump/predictions.csv").write_text("mine")
    for flags, words in (({"dump_dir": tmp_path / "dump"}, "not replaced"), ({"split": "val"}, "no validation")):
        with pytest.raises(pn.PointNetError, match=words):
            pn.evaluate(run, shards, **flags)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    risky, plain = ["=1+1", "@a", "-x", " +1", "007", "1e5", "3-4"], ["a,b", 'c"', "12", "椅子"]
    write_table(tmp_path / "a.csv", ["text", "number"], [(text, -0.5) for text in risky + plain])
    assert table(tmp_path / "a.csv") == [
        {"text": text, "number": "-0.5"} for text in [f"'{one}" for one in risky] + plain
    ]
