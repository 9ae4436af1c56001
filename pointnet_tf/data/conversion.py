"""Turns labelled files or arrays into shards, on all cores.

Every file is read first, into a scratch file, because the split, the up axis and the ranges depend on the whole set.
"""

import dataclasses
import hashlib
import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pointnet_tf import atomic, geometry
from pointnet_tf.data import folders, point_classes, point_sources, splits, table_sources
from pointnet_tf.data.folders import FolderOrZip
from pointnet_tf.data.from_arrays import Arrays, list_arrays
from pointnet_tf.data.names import TABLE_FILE
from pointnet_tf.data.readers.fields import Layout
from pointnet_tf.data.reading import File, InMemory, read_all
from pointnet_tf.data.shard_writer import Report, Shape, Target, write_shards
from pointnet_tf.data.shards import DESCRIPTION_FILE, SPLITS, open_dataset
from pointnet_tf.data.sources import Entry, Listing, find_entries
from pointnet_tf.data.survey import FileFacts, survey
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.transforms import is_other_unit


def convert_files(
    source: FolderOrZip, table: Path | None, target: Target, layout: Layout, skip_bad: bool, workers: int | None
) -> Report:
    """Writes a whole set of shards, or raises an error that lists every unreadable file and writes nothing."""
    files, others = _contents_outside(source, target.data_dir)
    if target.spec.labels_points:
        listing = point_sources.find_entries(source, files, target.spec.task)
    elif from_table := table_sources.find_entries(source, files, table, target.spec):
        listing = from_table
    elif target.spec.task == "regress" or target.spec.label_field:
        raise PointNetError(
            f"{source.root} has no {TABLE_FILE}; give --labels, or for labelled points --task parts or scenes"
        )
    else:
        listing = find_entries(source, files, others)
    if not listing.entries:
        raise PointNetError("\n  ".join(["no file has a label", *listing.notes, *listing.problems]))
    report = Report(sorted({entry.class_name for entry in listing.entries}), notes=listing.notes)
    report.unreadable = listing.problems
    items = {source.path(entry.name): File(FolderOrZip(source.root.absolute()), entry) for entry in listing.entries}
    layout = layout if len(layout) > 1 else listing.layout or layout
    return _convert(listing, items, report, target, layout, skip_bad, workers)


def convert_arrays(source: Arrays, target: Target, layout: Layout, skip_bad: bool, workers: int | None) -> Report:
    listing, class_names, clouds = list_arrays(source, target.spec.task)
    items = {entry.name: InMemory(*cloud) for entry, cloud in zip(listing.entries, clouds, strict=True)}
    return _convert(listing, items, Report(class_names, notes=listing.notes), target, layout, skip_bad, workers)


def _convert(
    listing: Listing,
    items: Mapping[str, File | InMemory],
    report: Report,
    target: Target,
    layout: Layout,
    skip_bad: bool,
    workers: int | None,
) -> Report:
    """`items` has the file or array of each listed entry, under the name that the user knows it by."""
    listed = listing.entries
    if len(report.class_names) < 2 and target.spec.task == "classify":
        raise PointNetError("\n  ".join([f"there are fewer than two classes: {report.class_names}", *report.notes]))
    _check_classes(report, listed)
    shown = dict(zip((entry.name for entry in listed), items, strict=True))
    with atomic.filling_scratch_file(target.data_dir) as scratch:
        entries, files, places = [], [], []
        for entry, result in zip(listed, read_all(items, target, layout, workers), strict=True):
            if isinstance(result, str):
                report.unreadable.append(result)
            else:
                entries.append(entry)
                files.append(result[0])
                places.append(scratch.tell())
                pickle.dump(result[1], scratch)
    with scratch:
        if report.unreadable and not skip_bad:
            raise PointNetError(
                f"{len(report.unreadable)} file(s) cannot be read, so nothing was written. "
                "Mend them, or pass --skip_bad:\n  "
                + "\n  ".join(sorted(report.unreadable))
                + "".join(f"\nnote: {note}" for note in report.notes)
            )
        _check_classes(report, entries)

        layouts = {file.columns: shown[entry.name] for entry, file in zip(entries, files, strict=True) if file.columns}
        if (
            target.spec.labels_points
            and len({tuple(name for name in one if name not in ("skip", "intensity")) for one in layouts}) > 1
        ):
            found = "".join(f"\n  {name}: {','.join(columns)}" for columns, name in layouts.items())
            raise PointNetError(
                f"the files' columns have no names, and look different; name them with --channels:{found}"
            )
        numbers = {name: number for number, name in enumerate(report.class_names)}
        labels = np.array([numbers[entry.class_name] for entry in entries])
        spec, notes = survey(files, labels, target.spec, bool(layout))
        groups = splits.group_copies(np.array([file.fingerprint for file in files]), [entry.group for entry in entries])
        drawn, entries = [not entry.split for entry in entries], _with_splits(entries, files, groups, target, report)
        if spec.labels_points:
            classes = point_classes.assign_class_ids(
                entries, [file.vocabulary for file in files], listing.label_names, target.ignored
            )
            entries, report.class_names = (
                point_classes.with_every_class_in_training(entries, drawn, classes),
                classes.names,
            )
            notes += classes.notes
            spec = dataclasses.replace(spec, codes=tuple(classes.codes), categories=classes.categories)
            labels = np.array([[*classes.categories, entry.class_name].index(entry.class_name) for entry in entries])
        report.target_names = listing.target_names if spec.task == "regress" else []
        by_cloud, radii = defaultdict(list), {}

        def shapes() -> Iterator[Shape]:
            shuffled = np.random.default_rng(target.seed).permutation(len(entries))
            for split in SPLITS:
                for at in shuffled if split == "train" else range(len(entries)):
                    if entries[at].split == split:
                        scratch.seek(places[at])
                        cloud = (sample := pickle.load(scratch)).to_cloud(spec)
                        if spec.normalize == "center":
                            radii[shown[entries[at].name]] = geometry.bounding_ball(cloud)[1]
                        of_points = classes.numbers[at][sample.values["label"]] if spec.labels_points else None
                        by_cloud[hashlib.sha256(cloud.tobytes()).digest()].append(entries[at])
                        yield Shape(
                            split, labels[at], shown[entries[at].name], cloud, groups[at], of_points, entries[at].values
                        )

        write_shards(dataclasses.replace(target, spec=spec), report, shapes())
    report.notes += notes + _copies(list(by_cloud.values()), "class_name", "in two classes")
    report.notes += _odd_sizes(radii) if radii else []
    return report


def _odd_sizes(radii: dict[str, float]) -> list[str]:
    usual = float(np.median(list(radii.values())))
    odd = [name for name, size in radii.items() if is_other_unit(size, usual)]
    return ["\n  ".join([f"{len(odd)} shape(s) are far from the usual size; in another unit?", *odd])] if odd else []


def _contents_outside(source: FolderOrZip, data_dir: Path) -> tuple[list[str], list[str]]:
    """The source's files and folders, but for an earlier run's output among them."""
    root, output = source.root.resolve(), data_dir.resolve()
    if output == root:
        raise PointNetError(f"--data_dir must not be the source, {source.root}, itself")
    contents = source.contents()
    earlier = {(root / name).parent for name in contents[0] if Path(name).name == DESCRIPTION_FILE}
    outputs = [folder for folder in earlier if (folder / "train_files.txt").exists()] + [output]
    outputs = [folder for folder in outputs if not root.is_relative_to(folder)]
    files, others = (
        [name for name in names if not any(map((root / name).is_relative_to, outputs))] for names in contents
    )
    return files, others


def _with_splits(
    entries: list[Entry], files: list[FileFacts], groups: np.ndarray, target: Target, report: Report
) -> list[Entry]:
    if drawn := sorted({entry.class_name for entry in entries if not entry.split}):
        which = (
            "the files"
            if drawn == [""]
            else "each class"
            if len(drawn) == len(report.class_names)
            else ", ".join(drawn)
        )
        share = f"about {target.test_fraction:.0%} of {which}"
        report.notes.append(f"no split is given, so {share} is held out for testing (seed {target.seed})")
    digests, earlier = [file.digest for file in files], _earlier_splits(target, entries)
    sides = splits.draw_splits(entries, digests, groups, earlier, target.test_fraction, target.seed)
    entries = [entry._replace(split=side) for entry, side in zip(entries, sides, strict=True)]
    _check_classes(report, entries)
    copies = defaultdict(list)
    for entry, group in zip(entries, groups, strict=True):
        copies[group].append(entry)
    if "test" not in sides and len(copies) < len(entries):
        raise PointNetError("there are no test shapes: the files of each class are copies of one shape, or one group")
    if "test" not in sides and target.spec.labels_points:
        raise PointNetError(
            "splits are by file, so "
            + ("a category needs two files or more" if target.spec.task == "parts" else "cut a single scene into tiles")
        )
    if untested := sorted(set(report.class_names) - {entry.class_name for entry in entries if entry.split == "test"}):
        report.notes.append(f"there is no test shape of {', '.join(untested)}")
    report.notes += _copies(list(copies.values()), "split", "in both splits, which flatters the test score")
    return entries


def _earlier_splits(target: Target, entries: list[Entry]) -> dict[str, str]:
    """The side that each file has in the shards that are being replaced, if those were drawn with the same flags."""
    sides: dict[str, str] = {}
    with suppress(PointNetError):  # there are none, or they are damaged
        dataset = open_dataset(target.data_dir)
        if dataset.drawn_with == (target.seed, target.test_fraction):
            for split in ("test", "train"):
                for path in map(folders.parts, dataset.sources(split)):  # the source may be spelled another way now
                    sides |= {"/".join(path[start:]): split for start in range(len(path))}
    return {entry.name: sides.get(folders.printable(entry.name), "") for entry in entries}


def _copies(groups: list[list[Entry]], column: str, harm: str) -> list[str]:
    """A note on the groups of copies that differ in this column of their entries."""
    names = [{getattr(entry, column): entry.name for entry in group} for group in groups]
    spanning = sorted(sorted(found.values()) for found in names if len(found) > 1)
    return ["\n  ".join([f"{len(spanning)} shape(s) have copies {harm}:", *map(" = ".join, spanning)])] * bool(spanning)


def _check_classes(report: Report, entries: Sequence[Entry]) -> None:
    trained = {entry.class_name for entry in entries if entry.split in ("train", "")}
    if untrained := [name for name in report.class_names if name not in trained]:
        causes = "".join(f"\n  {problem}" for problem in report.unreadable)
        raise PointNetError(
            f"there is no readable training shape{' of ' * any(untrained)}{', '.join(untrained)}{causes}"
        )
