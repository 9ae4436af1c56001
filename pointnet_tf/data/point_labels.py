"""Reads a label for each point of a scan: from one of its fields or columns, or from a file beside it."""

import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from typing import IO

import numpy as np

from pointnet_tf.data.readers import cells, fields, names, text
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.shards import MAX_UNNAMED_CLASSES
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import UNLABELLED

LABEL_SUFFIXES = (".seg", ".labels", ".label")
_ADVICE = "Give --label_field, or put a .labels file with a label a line beside it"


def read_label_file(file: IO[bytes], name: str) -> np.ndarray:
    """A number or a name on each line; or SemanticKITTI's 32-bit integers, whose upper half is an instance."""
    if name.lower().endswith(".label") and b"\0" in (content := file.read()):
        return np.frombuffer(content[: len(content) // 4 * 4], "<u4") & 0xFFFF
    file.seek(0)
    with text.Lines(file) as lines:
        found = [np.array([row for _, row in block.rows()], str) for block in lines]
    labels = np.concatenate(found or [np.array([], str)])
    return labels[1:] if len(labels) > 1 and names.label_among([labels[0]]) and cells.is_number(labels[1]) else labels


def with_labels(
    scan: Scan, layout: fields.Layout, field: str | None, labels: np.ndarray | None
) -> tuple[Scan, list[str], fields.Layout]:
    """Gives a scan the channel `label`, from `labels` or else from its `field`. Its file must still be open.

    Returns:
        The scan; the codes or names that the channel's numbers stand for; and, if its columns have no names, what they
        are taken for.
    """
    columns = [load() for name, load in scan.stored.items() if name.startswith(fields.UNNAMED)]
    is_index, at = bool(field and re.fullmatch(r"-?\d+", field)), None
    if is_index and not -len(listed := columns or scan.fields) <= int(str(field)) < len(listed):
        raise PointNetError(f"has {len(listed)} columns, so there is no --label_field {field}; they count from 0")
    if is_index and columns:
        at = int(str(field)) % len(columns)
    elif labels is None or field:
        wanted = scan.fields[int(str(field))] if is_index else field
        if name := names.label_among(list(scan.stored), wanted):
            labels = scan.stored[name]()
        elif not field and len(columns) > max(3, fields.layout_width(layout) - ("label" in layout)):
            at = len(columns) - 1
        else:
            missing = f"field {field}" if field else "label field"
            raise PointNetError(f"has no {missing}; it has {', '.join(scan.fields[:40])}. {_ADVICE}")
    if columns:
        layout = layout if "label" in layout else _name_columns(columns, layout, at)
        named = fields.from_unnamed(columns, layout)
        scan = dataclasses.replace(
            scan, channels=scan.channels | named.channels if labels is not None else named.channels, hint=named.hint
        )
        if at is not None:
            labels = columns[fields.label_column(layout)]
    assert labels is not None
    if labels.size != len(scan) or max(labels.shape, default=1) != len(scan):
        raise PointNetError(f"has {len(scan):,} points and {labels.size:,} labels; expected one for each point")
    numbers, vocabulary = numbered(labels.ravel())
    return (
        dataclasses.replace(scan, channels=scan.channels | {"label": [numbers]}, noise=None),
        vocabulary,
        layout * bool(columns),
    )


def numbered(labels: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """[N] codes or names -> [N] places in a list of them as text. NaN, a blank and a negative code are no label."""
    values, places = np.unique(labels.astype(str) if labels.dtype.kind in "OS" else labels, return_inverse=True)
    words = []
    for value in values[: MAX_UNNAMED_CLASSES + 1].tolist():
        word = unicodedata.normalize("NFC", str(int(value) if isinstance(value, bool) else value)).strip()
        if re.fullmatch(r"[-+]?\d+([.,]\d*)?(e[-+]?\d+)?", word, re.IGNORECASE | re.ASCII):
            if (number := float(word.replace(",", "."))) % 1 or number >= 2**31:
                raise PointNetError(f"has the label {word}; expected whole numbers or names. {_ADVICE}")
            word = str(int(number)) if number >= 0 else ""
        elif cells.is_number(word):  # a way of writing that there is none
            word = ""
        words.append(word)
    if len(values) > MAX_UNNAMED_CLASSES:
        raise PointNetError(
            f"has {len(values):,} different labels, and the limit is {MAX_UNNAMED_CLASSES:,}. {_ADVICE}"
        )
    vocabulary = sorted(set(words) - {""})
    return np.array([vocabulary.index(word) if word else UNLABELLED for word in words], np.int16)[places], vocabulary


def _name_columns(columns: Sequence[np.ndarray], layout: fields.Layout, label_at: int | None) -> fields.Layout:
    """Puts the label among the other columns, which `layout` names, or else their values."""
    others = [column[:: len(column) // 5000 + 1] for at, column in enumerate(columns) if at != label_at]
    if not layout:
        index = ("skip",) * (
            len(others) > 3 and fields.counts_rows([c for at, c in enumerate(columns) if at != label_at])
        )
        layout = (*index, "xyz", *_guess(others[3 + len(index) :]))
    elif layout == ("xyz",):
        layout += ("skip",) * (len(others) - 3)
    starts = [fields.layout_width(layout[:end]) for end in range(len(layout) + 1)]
    if starts[-1] != len(others) or label_at not in (None, *starts):
        raise PointNetError(
            f"has {len(columns)} columns without names, which do not fit {','.join(layout)} and a label. Name them "
            "all, in order, with --channels (`label` is the label, and `skip` a column to leave out)"
        )
    return (
        layout if label_at is None else (*layout[: starts.index(label_at)], "label", *layout[starts.index(label_at) :])
    )


def _guess(columns: list[np.ndarray]) -> fields.Layout:
    """What the columns after xyz are: unit normals, colours, and one more, which is an intensity."""
    table, found = np.nan_to_num(np.array(columns, float)), dict.fromkeys(range(len(columns)), "skip")
    for channel in ("normal", "rgb"):
        likeness = {}
        for at in (at for at in found if all(found.get(at + step) == "skip" for step in range(3))):
            three = table[at : at + 3]
            if channel == "normal" and np.median(np.abs((three**2).sum(axis=0) - 1)) < 0.01 and three.min() < 0:
                likeness[at] = 0.0
            elif (
                channel == "rgb"
                and three.min() >= 0
                and (three.max() <= 1 or not (three % 1).any())
                and three.max() < 2**16
            ):
                likeness[at] = -three.std(axis=0).mean()
        if likeness:
            at = max(likeness, key=likeness.__getitem__)
            found = {
                place: channel if place == at else name for place, name in found.items() if not at < place < at + 3
            }
    single = list(found.values()).count("skip") == 1
    return tuple("intensity" if single and name == "skip" else name for name in found.values())
