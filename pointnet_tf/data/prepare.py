"""Turns the labelled files of a folder or zip into shards, on all cores."""

import hashlib
import multiprocessing
import os
import signal
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pointnet_tf.data import clouds, readers, sources
from pointnet_tf.data.readers.fields import Layout
from pointnet_tf.data.shard_writer import Shape, Target, write_shards
from pointnet_tf.data.shards import DESCRIPTION_FILE
from pointnet_tf.errors import PointNetError

_FILES_A_WORKER = 16  # fewer do not repay starting a process


@dataclass
class Report:
    class_names: Sequence[str]
    counts: Counter[tuple[str, int]] = field(default_factory=Counter)  # by (split, label)
    notes: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # "file: cause"


class _Result(NamedTuple):
    cloud: np.ndarray | None
    problem: str = ""
    intensity_range: tuple[int, int] | None = None


def prepare(
    source: Path,
    target: Target,
    layout: Layout = (),
    seed: int = 0,
    test_fraction: float = 0.2,
    skip_bad: bool = False,
    workers: int | None = None,
) -> Report:
    """Writes a whole set of shards, or raises an error that lists every unreadable file and writes nothing."""
    target.existing_files()
    store = sources.Store(source)
    try:
        listing = sources.find_entries(store, _names_outside(store, target.data_dir), test_fraction, seed)
        report = Report(sorted({entry.class_name for entry in listing.entries}), notes=listing.notes)
        if len(report.class_names) < 2:
            raise PointNetError(f"{source} has fewer than two classes ({', '.join(report.class_names)})")
        report.unreadable = [f"{name}: is in a split list, but not in {source}" for name in listing.missing]
        shuffled = [listing.entries[at] for at in np.random.default_rng(seed).permutation(len(listing.entries))]
        entries = [entry for entry in shuffled if entry.split == "train"]
        entries += [entry for entry in listing.entries if entry.split == "test"]
        _check_classes(report, {(entry.split, entry.class_name) for entry in entries})

        read = partial(_read, store, target, layout if len(layout) > 1 else listing.layout or layout)
        with closing(_map(read, [entry.name for entry in entries], workers)) as results:
            shapes = _shapes(store, entries, results, report, skip_bad)
            report.counts = write_shards(target, report.class_names, shapes)
    finally:
        sources.release_zip()
    return report


def _names_outside(store: sources.Store, data_dir: Path) -> list[str]:
    """The store's files, but for an earlier run's output among them."""
    root, output = store.root.resolve(), data_dir.resolve()
    if output == root:
        raise PointNetError(f"--data_dir must not be the source, {store.root}, itself")
    names = store.names()
    earlier = {(root / name).parent for name in names if Path(name).name == DESCRIPTION_FILE}
    outputs = [folder for folder in earlier if (folder / "train_files.txt").exists()] + [output]
    outputs = [folder for folder in outputs if not root.is_relative_to(folder)]
    return [name for name in names if not any((root / name).is_relative_to(folder) for folder in outputs)]


def _shapes(
    store: sources.Store, entries: list[sources.Entry], results: Iterator[_Result], report: Report, skip_bad: bool
) -> Iterator[Shape]:
    labels = {name: label for label, name in enumerate(report.class_names)}
    present, ranges, by_points = set(), {}, defaultdict(list)
    with tqdm(results, "reading", len(entries), leave=False, unit=" files", disable=None) as progress:
        for entry, result in zip(entries, progress, strict=True):
            if result.cloud is None:
                report.unreadable.append(result.problem)
                continue
            present.add((entry.split, entry.class_name))
            by_points[hashlib.sha256(result.cloud.tobytes()).digest()].append(entry)
            if result.intensity_range:
                ranges[result.intensity_range] = entry.name
            if skip_bad or not report.unreadable:
                yield Shape(entry.split, labels[entry.class_name], store.path(entry.name), result.cloud)
    report.unreadable.sort()
    if report.unreadable and not skip_bad:
        raise PointNetError(
            f"{len(report.unreadable)} file(s) cannot be read, so nothing was written. "
            "Mend them, or pass --skip_bad:\n  " + "\n  ".join(report.unreadable)
        )
    _check_classes(report, present)
    untested = [name for name in report.class_names if ("test", name) not in present]
    if untested:
        report.notes.append(f"there is no test shape of {', '.join(untested)}")
    report.notes += _copies([group for group in by_points.values() if len(group) > 1])
    if len(ranges) > 1:
        examples = ", ".join(f"{low}..{high} in {name}" for (low, high), name in sorted(ranges.items()))
        report.notes.append(
            f"intensity was scaled from different ranges ({examples}); if one sensor made them, store it as 0..1"
        )


def _copies(groups: list[list[sources.Entry]]) -> Iterator[str]:
    """Notes on the files that give the same cloud, where that matters."""
    harms = {"class_name": "in two classes", "split": "in both splits, which flatters the test score"}
    for column, harm in harms.items():
        names = [{getattr(entry, column): entry.name for entry in group} for group in groups]
        if spanning := sorted(sorted(found.values()) for found in names if len(found) > 1):
            yield "\n  ".join([f"{len(spanning)} shape(s) have copies {harm}:", *map(" = ".join, spanning)])


def _check_classes(report: Report, present: set[tuple[str, str]]) -> None:
    untrained = [name for name in report.class_names if ("train", name) not in present]
    if untrained:
        causes = "".join(f"\n  {problem}" for problem in report.unreadable)
        raise PointNetError(f"there is no readable training shape of {', '.join(untrained)}{causes}")


def _read(store: sources.Store, target: Target, layout: Layout, name: str) -> _Result:
    try:
        with clouds.naming(store.path(name)), store.open(name) as file:
            scan = readers.read(file, name, layout)
            cloud = clouds.to_cloud(scan, target.num_point, target.channels, target.normalize)
            return _Result(cloud, "", clouds.value_range(scan, "intensity") if "intensity" in target.channels else None)
    except PointNetError as error:
        return _Result(None, str(error))


def _map(read: Callable[[str], _Result], names: list[str], workers: int | None) -> Generator[_Result, None, None]:
    """The results in order, with only a few held at a time."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = workers or min(cores, len(names) // _FILES_A_WORKER)
    if workers < 2:
        yield from map(read, names)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    pending: deque[Future[_Result]] = deque()
    try:
        for name in names:
            pending.append(pool.submit(read, name))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool:
        raise PointNetError("a reading process died, probably for lack of memory; try --workers 1") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Leaves Ctrl-C to the parent, and ends this worker if the parent is killed."""

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
