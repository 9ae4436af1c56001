"""Reads each file or array of a set, on all cores, into a sample and a few facts."""

import dataclasses
import hashlib
import re
from collections.abc import Iterator, Mapping
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from typing import Any, NamedTuple

import joblib
import numpy as np
from tqdm import tqdm

from pointnet_tf import geometry
from pointnet_tf.data import clouds, orientation, point_labels, readers, samples, splits
from pointnet_tf.data.folders import FolderOrZip, parts
from pointnet_tf.data.readers.fields import Layout
from pointnet_tf.data.readers.parts import join
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.shard_writer import Target
from pointnet_tf.data.sources import Entry
from pointnet_tf.data.survey import FileFacts
from pointnet_tf.errors import PointNetError, naming

_FILES_A_WORKER = 16  # fewer do not repay starting a process


class File(NamedTuple):
    source: FolderOrZip  # absolute, as workers are reused and keep the folder that they started in
    entry: Entry


class InMemory(NamedTuple):
    cloud: Any
    labels: np.ndarray | None  # of its points


Result = tuple[FileFacts, samples.Sample] | str  # or why it cannot be read


def read_all(
    items: Mapping[str, File | InMemory], target: Target, layout: Layout, workers: int | None
) -> Iterator[Result]:
    """The results in order. joblib's workers need no `__main__` guard in the caller's script."""
    workers = workers or max(min(joblib.cpu_count(), len(items) // _FILES_A_WORKER), 1)
    jobs = (joblib.delayed(_read)(item, name, target, layout) for name, item in items.items())
    try:
        results = joblib.Parallel(workers, return_as="generator")(jobs)
        yield from tqdm(results, "reading", len(items), leave=False, unit=" files", disable=None)
    except BrokenProcessPool:
        raise PointNetError("a reading process died, probably for lack of memory; try --workers 1") from None


def _read(item: File | InMemory, name: str, target: Target, layout: Layout) -> Result:
    spec, vocabulary, field, columns = target.spec, None, None, layout
    try:
        with naming(name), ExitStack() as files:
            scan, labels, digest = _open(item, layout, files)
            if spec.labels_points:
                scan, vocabulary, field, columns = point_labels.with_labels(scan, layout, spec.label_field, labels)
            if spec.task == "scenes":
                sample = samples.whole_sample(scan, spec.channels if layout else point_labels.useful_channels(scan), 2)
            else:
                sample = samples.draw_sample(scan, target.num_point, spec.channels)
    except PointNetError as error:
        return str(error)
    if spec.task == "scenes":  # tiles of flat ground are alike, so only equal files are copies
        shape, profile = splits.exact_fingerprint(digest), sample.values["xyz"].max(axis=0)
    else:
        shape = splits.fingerprint(scan, sample, spec.normalize in geometry.KEEPS_SIZE)
        profile = orientation.profile(sample.values["xyz"])
    if vocabulary is not None:  # only the labels of the points that are kept
        used, places = np.unique(np.append(sample.values["label"], -1), return_inverse=True)
        vocabulary, sample.values["label"] = [vocabulary[at] for at in used[1:]], (places[:-1] - 1).astype(np.int16)
    facts = FileFacts(
        digest,
        shape,
        profile,
        sample.up_axis,
        sample.unit,
        sample.extremes,
        tuple(sample.values),
        columns,
        field,
        vocabulary or [],
    )
    return facts, dataclasses.replace(sample, rows=sample.rows[:0].copy())


def _open(item: File | InMemory, layout: Layout, files: ExitStack) -> tuple[Scan, np.ndarray | None, bytes]:
    """The scan, any labels that are kept apart from it, and a digest. Its file stays open in `files`."""
    if isinstance(item, InMemory):
        scan, labels = clouds.read_scan(item.cloud, layout), item.labels
    elif item.entry.name.endswith("Annotations"):
        scan, labels = _read_room(item)
    else:
        file, labels = files.enter_context(item.source.open(item.entry.name)), None
        digest = hashlib.file_digest(file, "sha256").digest()  # type: ignore[call-overload]
        file.seek(0)
        for name in item.entry.label_files:
            with naming(name), item.source.open(name) as label_file:
                labels = point_labels.read_label_file(label_file, name)
        return readers.read(file, item.entry.name, layout), labels, digest
    return scan, labels, hashlib.sha256(np.array(scan.channels["xyz"]).tobytes()).digest()


def _read_room(room: File) -> tuple[Scan, np.ndarray]:
    """S3DIS has a file such as chair_3.txt for each object. Like the original, this counts stairs as clutter."""
    scans, names = [], []
    for name in room.entry.label_files:
        with naming(parts(name)[-1]), room.source.open(name) as file:
            scans.append(readers.read(file, name, ("xyz", "rgb")))
        names.append(re.sub(r"(_\d+)?\.\w+$", "", parts(name)[-1]).replace("stairs", "clutter"))
    return dataclasses.replace(join(scans), stored={}), np.repeat(names, list(map(len, scans)))
