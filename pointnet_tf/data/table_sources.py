"""Gives the files of a folder or zip their classes or values, splits and groups, from a table."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from pointnet_tf.data import clouds
from pointnet_tf.data.folders import FolderOrZip, cloud_files, parts
from pointnet_tf.data.label_table import NoHeader, Row, folded, read_table
from pointnet_tf.data.names import TABLE_FILE
from pointnet_tf.data.readers import cells
from pointnet_tf.data.sources import Entry, Listing, ensure_test_split, split_of
from pointnet_tf.errors import PointNetError, naming
from pointnet_tf.geometry.spec import CloudSpec

_THOUSANDS_OR_FRACTION = re.compile(r"-?[1-9]\d?\d?[.,]\d{3}")


def find_entries(source: FolderOrZip, names: list[str], table: Path | None, spec: CloudSpec) -> Listing | None:
    """By `table`, or else by a labels.csv above all the files. None where there is neither."""
    files = [name for name in cloud_files(names) if not table or (source.root / name).resolve() != table.resolve()]
    top = posixpath.commonpath([posixpath.dirname(name) for name in files] or [""])
    tables = (name for name in names if parts(name)[-1].lower() == TABLE_FILE and not table)
    found = next((name for name in tables if PurePosixPath(top).is_relative_to(posixpath.dirname(name))), "")
    if not table and not found:
        return None
    with naming(table or source.path(found)), clouds.open_file(table) if table else source.open(found) as file:
        try:
            content = read_table(file.read(), spec.label_field)
        except NoHeader:
            if table or spec.task == "regress" or all(posixpath.dirname(name) == top for name in files):
                raise
            return None  # it is some other file, beside folders of classes
        listing = Listing([], [f"in {table or found}, {content.description}"], target_names=content.label_names)
        unlabelled = (f"line {row.line}: {row.file}" for row in content.rows if not all(row.labels))
        _note(listing, "row(s) with no label are left out", unlabelled)
        _add_entries(listing, _match(content.rows, files, posixpath.dirname(found), listing), spec.task)
        _settle_splits(listing)
    return listing


def _add_entries(listing: Listing, by_file: dict[str, list[Row]], task: str) -> None:
    rows = list(dict.fromkeys(row for own in by_file.values() for row in own if all(row.labels)))
    labels: dict[Row, Any] = dict(zip(rows, (_values if task == "regress" else _classes)(rows, listing), strict=True))
    for name in sorted(by_file, key=parts):
        own = [row for row in by_file[name] if row in labels]
        if len({(labels[row], split_of(row.split), folded(row.group)) for row in own}) > 1:
            cases = (f"{' '.join(filter(None, (*row.labels, row.split, row.group)))} on line {row.line}" for row in own)
            listing.problems.append(f"{name}: has two labels, {' and '.join(cases)}")
        elif own:
            listing.entries.append(_entry(name, own[0], labels[own[0]]))
    if any(row.group for row in rows) and (alone := [row for row in rows if not row.group]):
        listing.notes.append(f"{len(alone)} row(s) have no group, such as line {alone[0].line}; each stands alone")


def _note(listing: Listing, what: str, names: Iterable[str]) -> None:
    if listed := list(names):
        listing.notes.append("\n  ".join([f"{len(listed)} {what}:", *listed]))


def _match(rows: Sequence[Row], files: Sequence[str], table_folder: str, listing: Listing) -> dict[str, list[Row]]:
    """The rows of each file. A row may leave out folders and the suffix, or have more folders in front."""
    by_tail, by_whole, by_file = defaultdict(list), defaultdict(list), defaultdict(list)
    for name in files:
        for spelling in {_key(name), _key(posixpath.splitext(name)[0])}:
            by_whole[spelling[len(parts(table_folder)) :]].append(name)
            for start in range(len(spelling)):
                by_tail[spelling[start:]].append(name)
    unmatched = []
    for row in rows:
        written = row.file.replace("\\", "/")
        key = _key(written)
        longer = (by_whole.get(key[start:]) for start in range(len(key)))
        found = by_whole.get(key) or by_tail.get(key) or next(filter(None, longer), [])
        exact = [name for name in found if parts(written)[-1] in (parts(name)[-1], PurePosixPath(name).stem)]
        if len({posixpath.splitext(name)[0] for name in exact or found}) > 1:  # one shape may be in two formats
            listing.problems.append(f"line {row.line}: {row.file} could be {' or '.join(exact or found)}")
            continue
        unmatched += [] if found else [f"line {row.line}: {row.file or 'no name'}"]
        for name in exact or found:
            by_file[name].append(row)
    _note(listing, "row(s) have no file", unmatched)
    _note(listing, "file(s) have no row, and are left out", (name for name in files if name not in by_file))
    return by_file


def _key(path: str) -> tuple[str, ...]:
    """Without letter case, and without the zeros in front of a number, which a spreadsheet drops."""
    return tuple(re.sub(r"^0+(?=\d+$)", "", part) for part in parts(folded(path)))


def _classes(rows: Sequence[Row], listing: Listing) -> list[str]:
    """Each class goes by its commonest spelling."""
    if len(listing.target_names) > 1:
        raise PointNetError("a class is one column; for several numbers a shape, give --task regress")
    counts = Counter(" ".join(row.labels[0].split()) for row in rows)
    usual: dict[str, str] = {}
    for name, _ in counts.most_common():
        if usual.setdefault(folded(name), name) != name:
            listing.notes.append(f"the label {name} is taken for {usual[folded(name)]}")
    if all(map(cells.is_number, counts)) and len(counts) > max(len(rows) / 2, 2):
        raise PointNetError("nearly every label is another number; to learn a measured value, give --task regress")
    return [usual[folded(" ".join(row.labels[0].split()))] for row in rows]


def _values(rows: Sequence[Row], listing: Listing) -> list[tuple[float, ...]]:
    columns = []
    for name, texts in zip(listing.target_names, zip(*(row.labels for row in rows), strict=True), strict=False):
        lines = [(row.line, "\xa0".join(text.split())) for row, text in zip(rows, texts, strict=True)]
        marked = [(line, text) for line, text in lines if re.search("[.,]", text)]
        if 0 < len(marked) < len(lines) and all(_THOUSANDS_OR_FRACTION.fullmatch(text) for _, text in marked):
            line, text = marked[0]
            raise cells.line_error(line, f"{text!r} may be thousands or a fraction; give it no grouping, or another 0")
        columns.append(values := cells.parse(lines, "\x1f", 1, [0])[:, 0])
        for at in np.flatnonzero(~(np.abs(values) < 1e30)).tolist():
            raise cells.line_error(rows[at].line, f"expected a number or an empty cell, found {texts[at]!r}")
        listing.notes.append(
            f"{name} runs from {values.min():g} to {values.max():g}; its median is {np.median(values):g}"
        )
    return list(zip(*(column.tolist() for column in columns), strict=True))


def _entry(name: str, row: Row, label: str | tuple[float, ...]) -> Entry:
    if row.split and not split_of(row.split):
        raise cells.line_error(row.line, f"the split must be train, val or test; got {row.split!r}")
    split = next(filter(None, map(split_of, [row.split, *reversed(parts(name)[:-1])])), "")
    class_name, values = (label, ()) if isinstance(label, str) else ("", label)
    return Entry(name, class_name, split, values=values, group=folded(row.group) or f"of line {row.line}")


def _settle_splits(listing: Listing) -> None:
    """Where only the held-out files are marked, the others are for training."""
    of_group: dict[str, Entry] = {}
    for entry in (entry for entry in listing.entries if entry.group and entry.split):
        if (first := of_group.setdefault(entry.group, entry)).split != entry.split:
            raise PointNetError(
                f"the group {entry.group} would lie on both sides: {first.name} is in {first.split}, and "
                f"{entry.name} in {entry.split}"
            )
    given = {entry.split for entry in listing.entries} - {""}
    rest = "train" if given and "train" not in given else ""
    listing.entries = [
        entry._replace(split=of_group.get(entry.group, entry).split or rest) for entry in listing.entries
    ]
    if given != {"train"} or all(entry.split for entry in listing.entries):  # else the unmarked ones are drawn
        ensure_test_split(listing)
