"""The official ModelNet40 shards: fetched with a checksum, or taken from a zip on disk."""

import dataclasses
import hashlib
import http.client
import json
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

import h5py
import numpy as np
from tqdm import tqdm

from pointnet_tf import geometry
from pointnet_tf.data import clouds
from pointnet_tf.data.folders import FolderOrZip, parts, release_zip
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
_TIMEOUT_SECONDS, _PAUSE_SECONDS = 30, 0.25
_ATTEMPTS = 5  # in a row that get no further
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
    archive = target.data_dir / f".download.{hashlib.sha256(url.encode()).hexdigest()[:16]}.zip"
    with naming(url):
        _fetch(url, archive)
    try:
        with naming(url):
            digest = _checked_digest(archive, sha256 or SHA256)
        return _convert(FolderOrZip(archive), target, digest)
    finally:
        release_zip()
        archive.unlink()


def holds_shards(source: Path) -> bool:
    """Whether this is a zip of shards, rather than of clouds."""
    return source.is_file() and any(name.endswith("train_files.txt") for name in FolderOrZip(source).contents()[0])


def _fetch(url: str, path: Path) -> None:
    """Tries again after a failure, from where it stopped. If it gives up, what can be resumed stays at `path`."""
    resumable, failures, most = path.exists(), 0, 0
    while True:
        try:
            with path.open("ab") as file:
                request = urllib.request.Request(url, headers={"Range": f"bytes={file.tell()}-"} if file.tell() else {})
                with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
                    resumable = response.status == 206 or response.headers.get("Accept-Ranges") == "bytes"
                    if response.status != 206:
                        file.truncate(file.seek(0))
                    return _append(response, file)
        except (OSError, ValueError, http.client.HTTPException) as error:
            status = getattr(error, "code", 500)
            if status == 416:  # there is nothing beyond what an earlier run fetched
                return None
            size = path.stat().st_size if path.exists() else 0
            failures, most = 1 if size > most else failures + 1, max(most, size)
            if failures < _ATTEMPTS and (status >= 500 or status in (408, 429)) and not isinstance(error, ValueError):
                time.sleep(_PAUSE_SECONDS * 2**failures)
                continue
            if not (resumable and size):
                path.unlink(missing_ok=True)
            raise PointNetError(
                f"the download failed: {error}. The same command {'resumes it' if path.exists() else 'tries again'}; "
                "or get the zip another way, and run `pointnet-tf prepare modelnet40 FILE.zip`"
            ) from None


def _append(response: http.client.HTTPResponse, file: IO[bytes]) -> None:
    total = file.tell() + int(response.headers.get("Content-Length", 0))
    with tqdm(
        desc="downloading", total=total or None, initial=file.tell(), unit="B", unit_scale=True, disable=None
    ) as bar:
        while file.tell() <= MAX_BYTES and (block := response.read(1 << 16)):
            bar.update(file.write(block))
    if file.tell() < min(total, MAX_BYTES):
        raise OSError(f"it stopped after {file.tell():,} of {total:,} bytes")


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
