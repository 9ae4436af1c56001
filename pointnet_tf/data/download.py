"""The official ModelNet40 shards: fetched with a checksum, or taken from a zip on disk."""

import dataclasses
import hashlib
import http.client
import json
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import h5py
import numpy as np
from tqdm import tqdm

from pointnet_tf import geometry
from pointnet_tf.data import clouds
from pointnet_tf.data.folders import FolderOrZip, parts
from pointnet_tf.data.names import NAMES_FILE
from pointnet_tf.data.readers.scan import MAX_BYTES, decoding
from pointnet_tf.data.shard_writer import Report, Shape, Target, write_shards
from pointnet_tf.errors import PointNetError, naming

# The authors' host is gone, and this is a third party's copy.
URL = (
    "https://huggingface.co/datasets/Msun/modelnet40/resolve/"
    "d5dc795541800feeb7a4b3bd3142729a0d2adf7a/modelnet40_ply_hdf5_2048.zip"
)
SHA256 = "f01b8189281fae5790e39deb9f3eca86e446b771bdc665c6ad05f28d039b20e7"
ORIGINAL_SHA256 = "07670e237db72ece0f723b9abb571534c9ad655a6456b389646587dc72bb8bae"
_TIMEOUT_SECONDS = 30
_DATASETS = {"xyz": "data", "normal": "normal"}


def prepare_modelnet40(
    target: Target, archive: Path | None = None, url: str | None = None, sha256: str | None = None
) -> Report:
    """Stores the official shards in their own order. Downloads them only if there is no `archive`."""
    if not set(target.spec.channels) <= set(_DATASETS) or target.spec.up_axis != "y":
        raise PointNetError("the ModelNet40 shards are y up and have only the channels xyz and normal")
    if archive is not None:
        with naming(archive):
            digest = _checked_digest(archive, sha256)
        report = _convert(FolderOrZip(archive), target, digest)
        if not sha256 and not _is_official(digest):
            report.notes.append(f"{archive} is not a known copy of the official shards: its sha256 is {digest}")
        return report
    url = url or URL
    target.data_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".download.", dir=target.data_dir) as folder:
        archive = Path(folder, "modelnet40.zip")
        with naming(url):
            _fetch(url, archive)
            digest = _checked_digest(archive, sha256 or SHA256)
        return _convert(FolderOrZip(archive), target, digest)


def holds_shards(source: Path) -> bool:
    """Whether this is a zip of shards, rather than of clouds."""
    return source.is_file() and any(name.endswith("train_files.txt") for name in FolderOrZip(source).contents()[0])


def _fetch(url: str, path: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, path.open("wb") as file:
            total = int(response.headers.get("Content-Length", 0))
            with tqdm(desc="downloading", total=total or None, unit="B", unit_scale=True, disable=None) as progress:
                while file.tell() <= MAX_BYTES and (block := response.read(1 << 20)):
                    progress.update(file.write(block))
            if file.tell() < total:
                raise OSError(f"it stopped after {file.tell():,} of {total:,} bytes")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise PointNetError(
            f"the download failed: {error}. Get the zip another way, and run `pointnet-tf prepare modelnet40 FILE.zip`"
        ) from None


def _checked_digest(path: Path, expected: str | None) -> str:
    with clouds.open_file(path) as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    if expected and digest != expected.lower():
        raise PointNetError(f"wrong checksum: its sha256 is {digest}, and should be {expected}")
    return digest


def _is_official(digest: str) -> bool:
    return digest in (SHA256, ORIGINAL_SHA256)


def _convert(store: FolderOrZip, target: Target, digest: str) -> Report:
    target = dataclasses.replace(target, official=_is_official(digest))
    members = {parts(name)[-1]: name for name in store.contents()[0]}

    def member(name: str) -> str:
        if name not in members:
            raise PointNetError(f"{store.root} has no {name}; expected the zip of modelnet40_ply_hdf5_2048")
        return members[name]

    def shapes() -> Iterator[Shape]:
        for split in ("train", "test"):
            for name in [PureWindowsPath(line).name for line in store.lines(member(f"{split}_files.txt"))]:
                data, labels = _read_shard(store, member(name), target, len(report.class_names))
                origins = [f"{name}[{row}]" for row in range(len(labels))]
                index = f"{name[:-4]}_{name[-4:-3]}_id2file.json"  # ply_data_train0.h5 -> ply_data_train_0_id2file.json
                if index in members:
                    with naming(store.path(index)), decoding("a list of the shapes' files"):
                        files = json.loads("".join(store.lines(members[index])))
                        origins = [str(file) for file, _ in zip(files, labels, strict=True)]
                for label, origin, cloud in zip(labels.tolist(), origins, data, strict=True):
                    yield Shape(
                        split, label, origin, geometry.normalize(cloud.astype(np.float64), target.spec.normalize)
                    )

    report = Report(store.lines(member(NAMES_FILE)))
    return write_shards(target, report, shapes())


def _read_shard(store: FolderOrZip, name: str, target: Target, class_count: int) -> tuple[np.ndarray, np.ndarray]:
    with naming(store.path(name)), decoding("a shard"), store.open(name) as file, h5py.File(file) as shard:
        if shard["data"].shape[1] < target.num_point:
            raise PointNetError(f"has {shard['data'].shape[1]} points a shape, fewer than --num_point")
        data = np.concatenate(
            [shard[_DATASETS[channel]][:, : target.num_point, :3] for channel in target.spec.channels], -1
        )
        labels = shard["label"][:].reshape(len(data)).astype(np.int64)
        if not (np.isfinite(data).all() and labels.min() >= 0 and labels.max() < class_count):
            raise PointNetError(f"must have finite points, and labels for the {class_count} names in shape_names.txt")
    return data, labels
