"""Labels are read from where people keep them, and written back with nothing else changed."""

import json

import h5py
import laspy
import numpy as np
import pyproj
import pytest
from cloud_files import ply_header, values, write_every_format, write_las
from labelled_clouds import lamp
from pypcd4 import Encoding, PointCloud

import pointnet_tf as pn
from pointnet_tf import PointNetError
from pointnet_tf.data import clouds, point_labels, readers, writers
from pointnet_tf.data.readers import unnamed
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.geometry.spec import ModelSpec

RNG = np.random.default_rng(0)
XYZ, RGB, IDS = (RNG.random((40, 3)) * 9 + 1).round(4), RNG.integers(0, 256, (40, 3), np.uint8), RNG.integers(0, 3, 40)
SPEC = ModelSpec(("low", "=middle", "very high"), task="scenes", codes=(2, 7, 30))
CODES = np.array(SPEC.codes)[IDS]


def read_labels(path, field=None, layout=()):
    with path.open("rb") as file:
        scan, words, *_ = point_labels.with_labels(readers.read(file, path.name, layout), layout, field, None)
    return scan, np.array([*words, "none"])[scan.channels["label"][0]].tolist()


def relabel(source, output, class_ids=IDS, layout=(), spec=SPEC):
    with source.open("rb") as file:
        writers.write(source, output, readers.read(file, source.name, layout), spec, layout, class_ids)
    return output


def test_every_format_gains_a_label_and_then_has_it_replaced(tmp_path):
    for source in write_every_format(tmp_path, XYZ, RGB):
        layout, suffix = ("xyz", "rgb", "label"), writers.suffix_for(source)
        first = relabel(source, tmp_path / f"first{suffix}", IDS[::-1], layout)
        scan, labels = read_labels(second := relabel(first, tmp_path / f"second{suffix}", IDS, layout), None, layout)
        before = clouds.read_scan(source, layout)
        assert labels == list(map(str, CODES)), source
        assert (values(scan) == values(before)).all() and len(scan.fields) == len(
            clouds.read_scan(first, layout).fields
        )
        assert suffix != source.suffix or (values(scan, "rgb") == values(before, "rgb")).all(), second


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_another_library_reads_a_labelled_pcd(encoding, tmp_path):
    PointCloud.from_xyzi_points(np.column_stack([XYZ, RGB[:, 0]]).astype("f")).save(tmp_path / "a.pcd", encoding)
    before, after = (
        PointCloud.from_path(path) for path in (tmp_path / "a.pcd", relabel(tmp_path / "a.pcd", tmp_path / "b.pcd"))
    )
    assert (after.pc_data["label"] == CODES).all() and (after.numpy(before.fields) == before.numpy()).all()


def test_a_laz_keeps_its_system_its_precision_and_every_other_field(tmp_path):
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.add_crs(pyproj.CRS.from_epsg(2154))
    header.add_extra_dim(laspy.ExtraBytesParams("width", "f4"))
    header.scales, header.offsets = [0.01, 0.01, 0.001], [650_000, 6_800_000, 0]
    las = laspy.LasData(header)
    las.x, las.y, las.z = (XYZ + header.offsets).T
    las.width, las.gps_time, las.withheld, las.classification = XYZ[:, 0], XYZ[:, 1], IDS == 1, np.full(40, 18)
    las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("someone", 1, "notes", b"kept")])
    las.write(tmp_path / "a.laz")
    after = laspy.read(relabel(tmp_path / "a.laz", tmp_path / "b.laz"))
    assert (after.classification == CODES).all() and after.header.are_points_compressed
    before = laspy.read(tmp_path / "a.laz")
    assert [record.record_data_bytes() for record in after.vlrs] == [
        record.record_data_bytes() for record in before.vlrs
    ]
    after.classification = las.classification
    assert after.points.array.tobytes() == las.points.array.tobytes() and after.evlrs[0].record_data == b"kept"
    assert after.header.parse_crs().to_epsg() == 2154 and (after.header.scales == header.scales).all()


def test_a_code_that_the_field_cannot_hold_is_refused(tmp_path):
    write_las(tmp_path / "a.las", XYZ)
    with pytest.raises(PointNetError, match="cannot hold the code 64"):
        relabel(tmp_path / "a.las", tmp_path / "b.las", spec=ModelSpec(tuple("abc"), task="scenes", codes=(1, 2, 64)))
    assert [path.name for path in tmp_path.iterdir()] == ["a.las"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            '\ufeffX;Y;Z;note\r\n1,50;2;3;"a;b"\r\n\r\n4;5;6,0;c\r\n7;8;9;',
            '\ufeffX;Y;Z;note;label\r\n1,50;2;3;"a;b";2\r\n\r\n4;5;6,0;c;7\r\n7;8;9;;30',
        ),
        (
            "# x y z class\n1.0  2 3   9 # one\n4 5 6 9\n# gap\n7 8 9 9\n",
            "# x y z class\n1.0  2 3   2 # one\n4 5 6 7\n# gap\n7 8 9 30\n",
        ),
        (
            "class,x,y,z\ntree,1,2,3\nbush,4,5,6\ntree,7,8,9\n",
            'class,x,y,z\nlow,1,2,3\n"\'=middle",4,5,6\n"very high",7,8,9\n',
        ),
    ],
)
def test_a_table_keeps_its_spelling(before, after, tmp_path):
    (tmp_path / "a.csv").write_bytes(before.encode())
    assert relabel(tmp_path / "a.csv", tmp_path / "b.csv", np.arange(3)).read_bytes().decode() == after


def test_a_mesh_keeps_its_faces_and_its_points_take_the_nearest_corners_label(tmp_path):
    corners = np.rec.fromrecords([(0, 0, 0, 1), (1, 0, 0, 1), (0, 3, 0, 8)], formats="f4,f4,f4,u1", names="x,y,z,part")
    header = ply_header("binary_little_endian", corners, "element face 1\nproperty list uchar int vertex_indices\n")
    for name in ("train", "test"):
        (tmp_path / "set" / name).mkdir(parents=True)
        (source := tmp_path / "set" / name / "a.ply").write_bytes(
            header + corners.tobytes() + b"\3" + np.arange(3, dtype="<i4").tobytes()
        )
    corners.part = SPEC.codes
    assert (
        relabel(source, tmp_path / "b.ply", np.arange(3)).read_bytes()
        == header + corners.tobytes() + source.read_bytes()[-13:]
    )
    pn.prepare(tmp_path / "set", tmp_path / "shards", task="parts", num_point=64, normalize="none")
    ((cloud,),) = open_dataset(tmp_path / "shards").blocks("train", 64, ["xyz"])
    assert (cloud[cloud[:, 1] > 1.5, -1] == 1).all() and (cloud[cloud[:, 1] < 1, -1] == 0).all()


def test_arrays_with_names_of_their_own(tmp_path):
    np.savez(tmp_path / "a.npz", points=XYZ, seg=np.zeros((40, 1), np.uint8), pose=np.eye(4))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["points"], file["labels"], file.attrs["site"] = XYZ, np.zeros(40, "f"), "north"
    np.save(tmp_path / "a.npy", np.rec.fromarrays([*XYZ.T, RGB[:, 0]], names="x,y,z,class"))
    for suffix in (".npz", ".h5", ".npy"):
        assert read_labels(relabel(tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"))[1] == list(map(str, CODES))
    assert (np.load(tmp_path / "b.npz")["pose"] == np.eye(4)).all() and h5py.File(tmp_path / "b.h5").attrs[
        "site"
    ] == "north"


@pytest.mark.parametrize(
    ("columns", "field", "layout", "taken"),
    [
        ("xyz rgb label", None, (), {"rgb"}),
        ("xyz intensity rgb label", None, (), {"rgb", "intensity"}),
        ("xyz normal label", None, (), {"normal"}),
        ("label xyz rgb", "0", ("xyz", "rgb"), {"rgb"}),
        ("xyz label intensity", "3", (), {"intensity"}),
        ("xyz rgb label", "-1", ("xyz",), set()),
        ("xyz label rgb", None, ("xyz", "label", "rgb"), {"rgb"}),
    ],
)
def test_columns_without_names(columns, field, layout, taken, tmp_path):
    grey = RGB[:, :1] // 2 + RGB // 16
    known = {"xyz": XYZ, "rgb": grey, "label": CODES[:, None], "intensity": RGB[:, 1:2]}
    known["normal"] = (XYZ - 5) / np.linalg.norm(XYZ - 5, axis=1, keepdims=True)
    np.save(tmp_path / "a.npy", np.hstack([known[name] for name in columns.split()]))
    scan, labels = read_labels(tmp_path / "a.npy", field, layout)
    assert labels == list(map(str, CODES)) and scan.channels.keys() == {"xyz", "label", *taken}
    assert all((values(scan, name) == known[name]).all() for name in {"xyz", *taken})


def test_missing_and_negative_labels_are_no_class():
    numbers, words = point_labels.numbered(np.array(["3.0", "", "nan", "-1", "3", "wall"]))
    assert (numbers.tolist(), words) == ([0, -1, -1, -1, 0, 1], ["3", "wall"])


def stored_codes(shards, split):
    dataset = open_dataset(shards)
    blocks = np.concatenate(list(dataset.blocks(split, None, dataset.spec.channels)))
    return blocks[..., :3], np.array([*dataset.spec.codes, -1])[blocks[..., -1].astype(int)]


def test_shapenetparts_folders(tmp_path):
    (root := tmp_path / "set").mkdir()
    (root / "synsetoffset2category.txt").write_text("Lamp\t036\nStand\t042\n")
    for synset in ("036", "042"):
        for number in range(3):
            xyz, labels = lamp(RNG)
            xyz, labels = np.vstack([[np.nan] * 3, [90, 0, 0], xyz[:9], xyz]), np.r_[4, 4, labels[:9], labels]
            for folder, suffix, table in (("points", "pts", xyz), ("points_label", "seg", labels)):
                (root / synset / folder).mkdir(parents=True, exist_ok=True)
                np.savetxt(root / synset / folder / f"{synset}{number}.{suffix}", table, "%g")
    for split, numbers in (("train", "01"), ("test", "2")):
        shapes = [f"shape_data/{synset}/{synset}{number}" for synset in ("036", "042") for number in numbers]
        (root / f"shuffled_{split}_file_list.json").write_text(json.dumps(shapes))
    report = pn.prepare(root, tmp_path / "shards", task="parts", num_point=150, normalize="none", ignore_label=1)
    assert report.class_names == ["Lamp 4", "Lamp 9", "Stand 4", "Stand 9"] and report.counts["test", 1] == 1
    assert report.spec.categories == {"Lamp": [0, 1], "Stand": [2, 3]}
    xyz, codes = stored_codes(tmp_path / "shards", "train")
    assert (
        (xyz[codes == -1, 1] == 0).all() and (xyz[codes == 9, 1] > 1.5).all() and np.abs(xyz[codes == 4, 0]).max() < 0.1
    )


def test_rooms_with_annotations(tmp_path):
    for area in (1, 2):
        (room := tmp_path / f"set/Area_{area}/office_1/Annotations").mkdir(parents=True)
        for height, name in enumerate(("floor_1", "chair_1", "chair_12", "stairs_1")):
            np.savetxt(room / f"{name}.txt", np.column_stack([XYZ[:, :2] * area, np.full(40, height), RGB]), "%g")
        np.savetxt(room.parent / "office_1.txt", np.hstack([XYZ, RGB]))
    report = pn.prepare(tmp_path / "set", tmp_path / "shards", task="scenes")
    assert (report.class_names, report.spec.codes, report.spec.channels) == (
        ["floor", "chair", "clutter"],
        (1, 8, 12),
        ("xyz", "rgb"),
    )
    xyz, codes = stored_codes(tmp_path / "shards", "test")
    assert (codes == np.array([1, 8, 8, 12])[xyz[..., 2].astype(int)]).all() and np.ptp(xyz[..., 0]) > 10


@pytest.mark.parametrize(
    "names",
    [
        "ground\npole\nroof",
        "Name\nground\npole\nroof",
        "ground 2\npole 7\nroof 30",
        "code,name\n2,ground\n7,pole\n30,roof",
        "roof: 30\r\npole: 7\r\nground: 2",
    ],
)
def test_codes_have_names_and_the_noise_code_is_a_class(names, tmp_path):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/class_names.txt").write_text(names)
    for number in range(3):
        write_las(tmp_path / f"set/{number}.laz", XYZ * (number + 1), classification=CODES)
    report = pn.prepare(tmp_path / "set", tmp_path / "shards", task="scenes")
    assert report.class_names == ["ground", "pole", "roof"] and report.spec.up_axis == "z"
    assert (stored_codes(tmp_path / "shards", "test")[1] == CODES).all()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train/a.seg", "1\n2\n", r"a\.xyz: has 40 points and 2 labels"),
        ("train/b.xyz", "1 2 3\n4 5 6\n7 8 9\n", r"b\.xyz: has no label field"),
        ("train/b.xyz", "1 2 3 0.5\n4 5 6 0.25\n7 8 9 1\n", "has the label 0.25; expected whole numbers"),
        ("test/b.xyz", "1 2 3 2\n4 5 6 11\n7 8 8 2\n", r"b\.xyz is in the test split, and has points of 11, which no"),
        ("train/b.las", "", r"b\.las: is empty"),
        ("classes.txt", "a\nb\nc\nd", "4 class names do not fit"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(name, content, message, tmp_path):
    for number, split in enumerate(("train", "test")):
        (tmp_path / "set" / split).mkdir(parents=True)
        np.savetxt(tmp_path / "set" / split / "a.xyz", np.column_stack([XYZ + number, CODES]))
    (tmp_path / "set" / name).write_text(content)
    with pytest.raises(PointNetError, match=message):
        pn.prepare(tmp_path / "set", tmp_path / "shards", task="scenes")
    assert not (tmp_path / "shards").exists()


def test_only_labels_are_ever_replaced(tmp_path):
    np.savetxt(tmp_path / "a.pts", table := np.column_stack([XYZ, RGB[:, 0]]), "%g")  # an intensity, where labels were
    assert (
        np.loadtxt(
            relabel(
                tmp_path / "a.pts", tmp_path / "b.pts", layout=unnamed.for_prediction(table.T, ("xyz", "label"), CODES)
            )
        )
        == np.c_[table, CODES]
    ).all()
    np.savetxt(tmp_path / "a.xyz", np.hstack([XYZ, RGB]), "%g")
    relabel(tmp_path / "a.xyz", tmp_path / "b.xyz", layout=("xyz", "label", "rgb"))
    assert (np.loadtxt(tmp_path / "b.xyz") == np.c_[XYZ, CODES, RGB]).all()
    np.savez(tmp_path / "a.npz", features=np.ones((40, 8)), points=np.c_[XYZ, IDS], label=3)
    after = np.load(relabel(tmp_path / "a.npz", tmp_path / "b.npz", layout=("xyz", "label")))
    assert (after["features"] == 1).all() and after["label"] == 3 and (after["points"][:, 3] == CODES).all()


def test_a_field_that_was_given_by_its_index_is_the_one_written(tmp_path):
    (tmp_path / "set").mkdir()
    for number in range(2):
        np.savetxt(
            tmp_path / f"set/{number}.csv", np.c_[XYZ + number, CODES, IDS * 0], "%g", ",", header="x,y,z,truth,class"
        )
    spec = ModelSpec(
        tuple("abc"), **vars(pn.prepare(tmp_path / "set", tmp_path / "shards", task="scenes", label_field=3).spec)
    )
    after = np.loadtxt(relabel(tmp_path / "set/0.csv", tmp_path / "b.csv", IDS[::-1], spec=spec), delimiter=",")
    assert (after[:, 3:] == np.c_[CODES[::-1], IDS * 0]).all()


def test_words_in_a_table_without_a_header(tmp_path):
    (tmp_path / "a.txt").write_text("1 2 3 tree\n4 5 7 tree\n7 9 9 roof\n")
    assert read_labels(tmp_path / "a.txt")[1] == ["tree", "tree", "roof"]
    assert read_labels(relabel(tmp_path / "a.txt", tmp_path / "b.txt", np.array([0, 2, 0])))[1] == [
        "low",
        "very high",
        "low",
    ]


@pytest.mark.parametrize("seed", range(6))
def test_a_drawn_split_trains_on_every_class_and_no_channel_gives_the_label_away(seed, tmp_path):
    clouds = [np.c_[XYZ + number, np.where(IDS, CODES, 30 + (number == 2))] for number in range(4)]
    labels = [np.where(IDS == 1, "unknown", cloud[:, 3].astype(int)) for cloud in clouds]
    clouds = [np.tile(cloud, (2, 1)) for cloud in clouds]
    report = pn.prepare((clouds, np.tile(labels, 2)), tmp_path, task="scenes", seed=seed, ignore_label="unknown")
    assert report.spec.codes == (30, 31) and report.points["train", 1] and report.spec.channels == ("xyz",)


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([RGB], "xyz,rgb,label"),
        ([RGB, CODES], "xyz,rgb,label"),
        ([RGB, 0 * CODES], "xyz,rgb,label"),
        ([RGB // 8 + 90, 0 * CODES + 255], "xyz,rgb,skip"),
        ([XYZ[:, 0] * 100 - 500, RGB], "xyz,intensity,rgb"),
    ],
)
def test_the_columns_of_a_file_to_predict_for(extra, expected):
    found = unnamed.for_prediction(list(np.column_stack([XYZ, *extra]).T), ("xyz", "rgb", "label"), SPEC.codes)
    assert ",".join(found) == expected


@pytest.mark.parametrize(
    ("extra", "message"), [([RGB], "last three look like rgb"), ([RGB, CODES, IDS], "--label_field 6 or 7")]
)
def test_a_doubtful_label_column_is_refused(extra, message, tmp_path):
    np.save(tmp_path / "a.npy", np.column_stack([XYZ, *extra]))
    with pytest.raises(PointNetError, match=message):
        read_labels(tmp_path / "a.npy")
