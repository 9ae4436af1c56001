"""Leica's PTX: one scan after another, each a grid of points under its pose."""

from typing import IO

import numpy as np

from pointnet_tf.data.readers import fields, parts, text
from pointnet_tf.data.readers.scan import Scan, check_count
from pointnet_tf.data.readers.stack import stacked
from pointnet_tf.errors import PointNetError

_NAMES = ("x", "y", "z", "intensity", "red", "green", "blue", "nx", "ny", "nz")
_HEADER_WIDTHS = [1, 1, 3, 3, 3, 3, 4, 4, 4, 4]  # columns, rows, the scanner's position and axes, the matrix


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    scans: list[Scan] = []
    with text.Lines(file) as lines:
        while header := _read_header(lines):
            count, matrix = header
            check_count(count + sum(map(len, scans)))
            if count:
                scans.append(parts.posed_station(_read_points(lines, count), matrix[:3, :3].T, matrix[3, :3]))
    scan = parts.join(scans)
    scan.up_axis = "z"
    return scan


def _read_header(lines: text.Lines) -> tuple[int, np.ndarray] | None:
    """The number of points and the matrix, which multiplies row vectors. None at the end of the file."""
    rows: list[np.ndarray] = []
    while len(rows) < len(_HEADER_WIDTHS) and (block := lines.take(1)).lines:
        rows += list(block.grid(_HEADER_WIDTHS[len(rows)]))
    if not rows:
        return None
    if len(rows) < len(_HEADER_WIDTHS) or not all(row[0] >= 0 and row[0] % 1 == 0 for row in rows[:2]):
        raise PointNetError("is cut short or not a PTX file: a scan starts with two counts and eight lines of pose")
    return int(rows[0][0]) * int(rows[1][0]), np.array(rows[6:])


def _read_points(lines: text.Lines, count: int) -> Scan:
    width = 0  # of the rows that have a return; the others may be shorter

    def padded(block: text.Block) -> np.ndarray:
        nonlocal width
        values, widths = block.ragged()
        table = np.zeros((len(widths), max(widths.max(), len(_NAMES))))
        table[np.arange(table.shape[1]) < widths[:, None]] = values
        returns = table[:, :3].any(axis=1) | (widths < 3)
        width = width or int(widths[returns][:1].sum())
        if (wrong := np.flatnonzero(returns & ((widths != width) | ~np.isin(widths, (3, 4, 7, 10))))).size:
            raise block.error(wrong[0], f"expected 4 or 7 numbers on every line, found {widths[wrong[0]]}")
        return table[:, : len(_NAMES)]

    table = stacked(map(padded, lines.promised(count, "points")), len(_NAMES))
    scan = fields.from_named((name, table[:, at].copy()) for at, name in enumerate(_NAMES[: width or 7]))
    if "rgb" in scan.channels:
        scan.channels["rgb"] = [text.as_declared("colour", part, np.dtype(np.uint8)) for part in scan.channels["rgb"]]
    return scan
