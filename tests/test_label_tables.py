"""`prepare` with a table of labels."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pointnet_tf as pn
from pointnet_tf.data.held_out import hold_out
from pointnet_tf.data.shards import open_dataset

CLEAN = [["file", "label", "split"]] + [
    [f"{at:03}.xyz", ["nut", "hex, bolt"][at % 2], "test" if at > 3 else "train"] for at in range(6)
]
WANTED = {name: (label, split) for name, label, split in CLEAN[1:]}


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for at in range(6):
        np.savetxt(f"scans/{at:03}.xyz", np.random.default_rng(at).random((30, 3)))


def text_of(rows, separator=","):
    return "".join(separator.join(f'"{c}"' if separator in c else c for c in row) + "\n" for row in rows)


def prepare(text, source="scans", **flags):
    Path("scans/labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return pn.prepare(source, "shards", num_point=16, overwrite=True, **flags)


def stored():
    dataset = open_dataset("shards")
    return {
        Path(file).name: (dataset.names()[label] if label.ndim == 0 else label.tolist(), split)
        for split in dataset.splits
        for file, label in zip(dataset.sources(split), dataset.targets(split), strict=True)
    }


def renamed(change):
    return [CLEAN[0], *([change(name), *rest] for name, *rest in CLEAN[1:])]


SPELLINGS = {
    **{repr(mark): text_of(CLEAN, mark) for mark in ",;\t|"},
    "Excel": "\ufeffsep=;\r\nParts, by file;;\r\n;;\r\n"
    + text_of([*CLEAN[:3], [""] * 3, *CLEAN[3:]], ";").replace("\n", "\r\n"),
    "case": text_of([[" File Name", "CLASS", "Split "], *([a.upper(), b, c.title()] for a, b, c in CLEAN[1:])]),
    "one label's case": text_of(CLEAN).replace("nut", "Nut", 1),
    "no suffix": text_of(renamed(lambda name: name[:3])),
    "no zeros": text_of(renamed(lambda name: name[2])),
    "Windows folders": text_of(renamed(lambda name: f"C:\\my\\scans\\{name}")),
    "more columns": text_of([["", split, "note", label, name] for name, label, split in CLEAN]),
    "only the test files marked": text_of(CLEAN).replace("train", ""),
    "a row twice": text_of([*CLEAN, CLEAN[1]]),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_table_as_it_is_saved_gives_the_same(name):
    prepare(SPELLINGS[name])
    assert stored() == WANTED


def test_a_zip_and_a_table_elsewhere():
    Path("other.csv").write_text(text_of(CLEAN))
    prepare("file,label\n000,a\n", labels="other.csv")
    assert stored() == WANTED
    shutil.copy("other.csv", "scans/labels.csv")
    pn.prepare(shutil.make_archive("a", "zip", ".", "scans"), "shards", num_point=16, overwrite=True)
    assert stored() == WANTED


def test_what_does_not_pair_up_is_named():
    notes = "\n".join(prepare(text_of([*CLEAN[:2], ["001", "", ""], *CLEAN[4:], ["gone", "nut", ""]])).notes)
    assert all(
        words in notes for words in ("no label are left out:\n  line 3", "no file:\n  line 7: gone", "out:\n  002.xyz")
    )
    with pytest.raises(pn.PointNetError, match=r"000.xyz: has two labels, nut train on line 2 and cap train on line 8"):
        prepare(text_of([*CLEAN, ["000", "cap", "train"]]))
    for folder in "ab":
        Path("scans", folder).mkdir()
        shutil.copy("scans/000.xyz", f"scans/{folder}/x.xyz")
    with pytest.raises(pn.PointNetError, match=r"x could be a/x.xyz or b/x.xyz"):
        prepare(text_of([*CLEAN, ["x", "nut", "train"]]))


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        (text_of(CLEAN).encode("utf-16"), {}, "CSV UTF-8"),
        (text_of(CLEAN).replace("nut", "Öse").encode("cp1252"), {}, "CSV UTF-8"),
        ("name,kind\n000,a\n", {}, "column called file"),
        ("file,a,b\n000,1,2\n", {}, "--label_field"),
        ("file,label\n000,1,5\n", {}, "line 2: has 3 cells"),
        ('file,label\n000,"a\n001,b\n', {}, "quote"),
        (text_of(CLEAN).replace("test", "later"), {}, "line 6: the split"),
        ("file,label\n000,1.5\n001,2.5\n002,3\n", {}, "--task regress"),
        ("file,label\n000,1.5\n001,tall\n", {"task": "regress"}, "line 3: expected a number"),
        ('file,label\n000,"1,250"\n001,980\n', {"task": "regress"}, "thousands"),
        ("file,label,split,group\n000,a,train,G\n001,b,test,g\n", {}, "both sides"),
    ],
)
def test_a_doubtful_table_is_refused(text, flags, words):
    with pytest.raises(pn.PointNetError, match=words):
        prepare(text, **flags)


def test_values_with_decimal_commas():
    rows = [f"{at};{at},25;x;1.00{at},5" for at in range(6)]
    prepare("\n".join(["file;Höhe;note;weight", *rows]), task="regress", label_field="weight, höhe")
    assert {name: values for name, (values, _) in stored().items()} == {
        f"{at:03}.xyz": [1000.5 + at, at + 0.25] for at in range(6)
    }
    assert (open_dataset("shards").names(), open_dataset("shards").spec.normalize) == (("weight", "Höhe"), "center")


@pytest.mark.parametrize("seed", range(4))
def test_a_group_stays_on_one_side(seed):
    for at in range(6, 40):
        np.savetxt(f"scans/{at:03}.xyz", np.random.default_rng(at).random((30, 3)))
    prepare(
        text_of([["file", "label", "group"], *([str(at), "ab"[at % 2], f"g{at % 10}"] for at in range(40))]),
        seed=seed,
        workers=1,
    )
    sides = {(int(name[:3]) % 10, split) for name, (_, split) in stored().items()}
    assert len(sides) == 10 and len(dict(map(reversed, sides))) == 2
    dataset = open_dataset("shards")
    halves = hold_out(dataset.labels("train"), 0.4, seed, dataset.groups("train"))
    assert set.isdisjoint(*({dataset.sources("train")[at][-5] for at in half} for half in halves))


def test_files_that_are_marked_train_stay_there():
    prepare(text_of(CLEAN).replace("test", ""))
    assert {name: WANTED[name] for name in stored()} == stored()


def test_a_row_of_another_folder_labels_no_file_and_a_shape_in_another_unit_is_named():
    Path("scans/a").mkdir()
    for at in range(6):
        np.savetxt(f"scans/a/{at}.xyz", np.loadtxt(f"scans/00{at}.xyz") * (1000 if at else 1))
        Path(f"scans/00{at}.xyz").unlink()
    rows = [["file", "Height, mm"], *([f"a/{at}", str(at)] for at in range(5)), ["b/5.xyz", "9"]]
    notes = "\n".join(prepare(text_of(rows), task="regress", label_field="height, mm").notes)
    assert "no file:\n  line 7" in notes and "unit?\n  scans/a/0.xyz" in notes and "from 0 to 4" in notes


def test_some_other_labels_csv_beside_class_folders_is_passed_over():
    for at in range(6):
        Path("scans", "ab"[at % 2]).mkdir(exist_ok=True)
        shutil.move(f"scans/{at:03}.xyz", Path("scans", "ab"[at % 2]))
    assert prepare("0,ä\n1,b\n".encode("latin-1")).class_names == ["a", "b"]
