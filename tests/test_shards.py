import json
import tracemalloc

import h5py
import numpy as np
import pytest
from conftest import write_shards

from pointnet_tf import PointNetError
from pointnet_tf.cli import main
from pointnet_tf.data.model_input import model_blocks
from pointnet_tf.data.shard_writer import Report, Shape, Target
from pointnet_tf.data.shard_writer import write_shards as write_prepared
from pointnet_tf.data.shards import open_dataset
from pointnet_tf.geometry.spec import ModelSpec


def shard(path, count=4, value=0.0, labels=None, **more):
    with h5py.File(path, "w") as file:
        file.update(
            data=np.full((count, 8, 3), value, np.float32), label=np.arange(count) if labels is None else labels
        )
        file.update(more)


def read(dataset, split="train", channels=("xyz",), points=8):
    spec = ModelSpec(("a",), channels=channels, columns=channels, num_point=points)
    return np.concatenate(list(model_blocks(dataset, split, spec)))


def test_official_layout_from_windows_with_normals_apart(tmp_path):
    for number in (0, 1):
        shard(
            tmp_path / f"ply_data_train{number}.h5",
            value=number,
            normal=np.tile([0, 1, 0], (4, 8, 1)),
            faceId=np.ones((4, 8)),
        )
    listing = "\ufeffdata\\modelnet\\ply_data_train1.h5\r\n\r\n C:\\old\\ply_data_train0.h5 \r\n"
    (tmp_path / "train_files.txt").write_bytes(listing.encode())
    clouds = read(open_dataset(tmp_path), channels=("xyz", "normal"))
    assert clouds[:, 0].tolist() == [[1, 1, 1, 0, 1, 0]] * 4 + [[0, 0, 0, 0, 1, 0]] * 4


def test_numbered_files_without_lists_keep_their_order(tmp_path):
    for number in (0, 2, 10):
        shard(tmp_path / f"train{number}.h5", count=1, value=number)
    shard(tmp_path / "test0.h5")
    shard(tmp_path / "latest.h5")
    dataset = open_dataset(tmp_path)
    assert len(dataset.labels("test")) == 4
    assert read(dataset)[:, 0, 0].tolist() == [0, 2, 10]
    assert dataset.names() == ("0", "1", "2", "3")


def test_a_shard_that_the_caller_has_open_can_be_read(tmp_path):
    with h5py.File(write_shards(tmp_path) / "train0.h5") as file:
        np.testing.assert_array_equal(read(open_dataset(tmp_path)), file["data"][:, :8])


def test_scanobjectnn_variants_are_never_mixed(tmp_path):
    for value, variant in enumerate(("", "_augmentedrot")):
        for split in ("training", "test"):
            shard(tmp_path / f"{split}_objectdataset{variant}.h5", value=value, mask=np.zeros((4, 8)))
        if not variant:
            assert read(open_dataset(tmp_path)).shape == (4, 8, 3)
    with pytest.raises(PointNetError, match=r"Pick one:\n.*training_objectdataset\.h5\n.*augmentedrot"):
        open_dataset(tmp_path)
    for named in ("training", "test"):
        dataset = open_dataset(tmp_path / f"{named}_objectdataset_augmentedrot.h5")
        assert read(dataset, "train").tolist() == read(dataset, "test").tolist() == np.ones((4, 8, 3)).tolist()


def test_channels_name_the_columns_of_shards_that_do_not(tmp_path):
    dataset = open_dataset(write_shards(tmp_path, width=6))
    with pytest.raises(PointNetError, match=r"6 values a point.*--channels"):
        dataset.all_channels()
    with h5py.File(tmp_path / "train0.h5", "r+") as file:
        file["data"][:] = [10, 20, 30, 0, 0, 255]
    assert read(dataset)[0, 0].tolist() == [10, 20, 30]
    assert read(dataset, channels=("xyz", "rgb"))[0, 0].tolist() == [10, 20, 30, 0, 0, 1]
    assert read(dataset, channels=("xyz", "normal"))[0, 0].tolist() == [10, 20, 30, 0, 0, 1]
    assert read(dataset, channels=("rgb", "xyz"))[0, 0].tolist() == [0, 0, 255, 10 / 255, 20 / 255, 30 / 255]
    with pytest.raises(PointNetError, match="4 values a point, but it has 6"):
        read(dataset, channels=("xyz", "intensity"))


def replace(key, change):
    def damage(folder):
        with h5py.File(folder / "train0.h5", "r+") as file:
            values = change(file.pop(key)[()])
            if values is not None:
                file[key] = values

    return damage


def with_nan(data):
    data[7, 3, 1] = np.nan
    return data


def newer_version(folder):
    (folder / "dataset.json").write_text(json.dumps({"format_version": 99}))


@pytest.mark.parametrize(
    ("damage", "flags", "words"),
    [
        (replace("data", lambda _: None), [], ["train0.h5", "`data`", "it has label"]),
        (replace("data", lambda data: data[:, 0]), [], ["train0.h5", "found [12, 3]"]),
        (replace("data", lambda data: data.transpose(0, 2, 1)), [], ["train0.h5", "[12, 3, 32]"]),
        (replace("data", with_nan), [], ["train0.h5", "shape 7", "NaN"]),
        (replace("label", lambda labels: labels[:5]), [], ["train0.h5", "12 shapes", "[5, 1]"]),
        (replace("label", lambda labels: labels + 1), [], ["train0.h5", "label 3", "0 to 2"]),
        (replace("label", lambda labels: labels - 0.5), [], ["train0.h5", "label -0.5"]),
        (lambda folder: (folder / "train0.h5").write_bytes(b"junk"), [], ["train0.h5", "HDF5"]),
        (lambda folder: (folder / "test0.h5").unlink(), [], ["test_files.txt", "test0.h5"]),
        (lambda folder: (folder / "test_files.txt").write_text("\n"), [], ["test split is empty"]),
        (lambda folder: (folder / "shape_names.txt").write_text("a\nb\na\n"), [], ["shape_names.txt", "'a'"]),
        (newer_version, [], ["dataset.json", "version 99 is newer"]),
        (None, ["--num_point=33"], ["train0.h5", "33 points", "stores 32"]),
        (None, ["--num_point=1000000000"], ["--num_point", "1000000;"]),
        (None, ["--batch_size=1"], ["--batch_size must be at least 2"]),
        (None, ["--learning_rate=nan"], ["--learning_rate"]),
        (None, ["--channels=xyz,rgb"], ["train0.h5", "rgb"]),
        (None, ["--data_dir=nowhere"], ["nowhere does not exist", "pointnet-tf prepare demo"]),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(tmp_path, capsys, damage, flags, words):
    folder = write_shards(tmp_path / "shards")
    if damage:
        damage(folder)
    assert main(["train", f"--data_dir={folder}", f"--log_dir={tmp_path / 'log'}", "--num_point=32", *flags]) == 1
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert not (tmp_path / "log").exists()


def test_a_damaged_shard_gives_the_right_points_or_a_named_error(tmp_path):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(6, 8, 3))
    with h5py.File(tmp_path / "train0.h5", "w") as file:
        file.create_dataset("data", data=data, compression="gzip", fletcher32=True)
        file["label"] = np.zeros(6, np.uint8)
    whole, refused = (tmp_path / "train0.h5").read_bytes(), 0
    for _ in range(60):
        end = rng.integers(len(whole))
        (tmp_path / "train0.h5").write_bytes(whole[:end] + (bytes(len(whole) - end) if rng.random() < 0.5 else b""))
        try:
            np.testing.assert_array_equal(read(open_dataset(tmp_path)), data)
        except PointNetError as error:
            assert "train0.h5" in str(error)
            refused += 1
    assert refused > 30


def test_any_changed_byte_of_a_prepared_shard_gives_the_right_shapes_or_a_named_error(tmp_path):
    rng = np.random.default_rng(0)
    data, labels = rng.normal(size=(6, 8, 3)).astype(np.float32), [0, 1, 2, 2, 1, 0]
    shapes = [
        Shape(split, label, "", cloud) for split in ("train", "test") for label, cloud in zip(labels, data, strict=True)
    ]
    write_prepared(Target(tmp_path, num_point=8), Report(["a", "b", "c"]), shapes)
    path, refused = tmp_path / "shard_train_0.h5", 0
    whole = np.fromfile(path, np.uint8)
    tracemalloc.start()
    try:
        index = whole.tobytes().index(b"TREE")  # of the chunks, which no checksum covers
        for at in [*range(index, index + 120), *rng.choice(np.flatnonzero(whole), 200)]:  # most zeros are padding
            damaged = whole.copy()
            damaged[at] ^= rng.integers(1, 256, dtype=np.uint8)
            damaged.tofile(path)
            try:
                dataset = open_dataset(tmp_path, ["train"])
                assert dataset.labels("train").tolist() == labels, at
                np.testing.assert_array_equal(read(dataset), data, f"byte {at}")
            except PointNetError as error:
                assert path.name in str(error)
                refused += 1
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert refused > 150
