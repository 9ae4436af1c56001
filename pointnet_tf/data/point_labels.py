"""Reads a label for each point of a scan: from one of its fields or columns, or from a file beside it."""

import dataclasses
import re
import unicodedata
from typing import IO, NamedTuple

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.readers import cells, fields, names, text
from pointnet_tf.data.readers.scan import UNNAMED, Scan
from pointnet_tf.data.readers.unnamed import default_label_column, name_columns
from pointnet_tf.data.shard_file import MAX_UNNAMED_CLASSES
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


class LabelledScan(NamedTuple):
    scan: Scan  # with the channel `label`
    vocabulary: list[str]  # the codes or names that the channel's numbers stand for
    field: str | None  # that they came from, if it has a name
    layout: fields.Layout  # what its columns are taken for, if they have none


def with_labels(scan: Scan, layout: fields.Layout, wanted: str | None, labels: np.ndarray | None) -> LabelledScan:
    """Labels a scan from the `wanted` field, else by `labels`, else from its usual one. Its file must be open."""
    columns = scan.unnamed_columns()
    field = _find_field(scan, layout, wanted, len(columns)) if wanted or labels is None else None
    if field:
        labels = scan.stored[field]()
    if columns:
        at = int(field.removeprefix(UNNAMED)) - 1 if field and field.startswith(UNNAMED) else None
        layout = layout if "label" in layout else name_columns(columns, layout, at)
        named, field = fields.from_unnamed(columns, layout), field if at is None else None
        scan = dataclasses.replace(scan, channels=scan.channels | named.channels, hint=named.hint)
    assert labels is not None
    if labels.size != len(scan) or max(labels.shape, default=1) != len(scan):
        raise PointNetError(f"has {len(scan):,} points and {labels.size:,} labels; expected one for each point")
    numbers, vocabulary = numbered(labels.ravel())
    scan = dataclasses.replace(scan, channels=scan.channels | {"label": [numbers]}, noise=None)
    return LabelledScan(scan, vocabulary, field, layout if columns else ())


def _find_field(scan: Scan, layout: fields.Layout, wanted: str | None, unnamed: int) -> str:
    if "label" in layout and unnamed == fields.layout_width(layout):
        if wanted not in (None, str(at := fields.label_column(layout)), str(at - unnamed)):
            raise PointNetError(f"--channels has the label in column {at}, and --label_field is {wanted}")
        wanted = str(at)
    if wanted and re.fullmatch(r"-?\d+", wanted):
        listed = list(scan.stored)[:unnamed] or scan.fields
        if not -len(listed) <= int(wanted) < len(listed):
            raise PointNetError(f"has {len(listed)} columns, so there is no --label_field {wanted}; they count from 0")
        wanted = listed[int(wanted)]
    if field := names.label_among(list(scan.stored), wanted):
        return field
    if not wanted and "label" not in layout and unnamed > max(3, fields.layout_width(layout)):
        return f"{UNNAMED}{default_label_column(scan.unnamed_columns(), layout) + 1}"
    missing = f"field {wanted}" if wanted else "label field"
    raise PointNetError(f"has no {missing}; it has {', '.join(scan.fields[:40])}. {_ADVICE}")


def useful_channels(scan: Scan) -> list[str]:
    """A labelled scan's xyz, colour and intensity, but for one that is empty or that gives the label away.

    Files often declare a channel and fill it with zeros or NaN. Others are coloured by class, or number their objects.
    """
    found, step = ["xyz"], len(scan) // 50_000 + 1
    for name in (name for name in geometry.BRIGHTNESS_CHANNELS if name in scan.channels):
        values = np.nan_to_num(np.column_stack([column[::step] for column in scan.channels[name]])) @ np.sqrt(
            [2, 3, 5][: len(scan.channels[name])]
        )
        distinct, pairs = (len(np.unique(keys)) for keys in (values, values + 1j * scan.channels["label"][0][::step]))
        gives_away = distinct == pairs < len(values) / 10 and np.ptp(scan.channels["label"][0]) > 0
        if distinct > 1 and scan.finite(name).mean() > 0.9 and not gives_away:
            found.append(name)
    return found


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
