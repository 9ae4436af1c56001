"""CSV files for a spreadsheet, in which users' text stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pointnet_tf import atomic

# What a spreadsheet would take for a formula, or rewrite as another number or as a date.
_NOT_KEPT = re.compile(
    r"\s*[-+=@].*|[\t\r].*|0\d+|\d{12,}|\d+e[-+]?\d+|\d+([-/:]\d+)+|\d+\.\d*0|\d+(,\d+|%)|true|false", re.DOTALL | re.I
)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """With the mark by which Excel knows UTF-8, and an apostrophe before any such text."""
    with atomic.replacing(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([_cell(value) for value in row] for row in (header, *rows))


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if _NOT_KEPT.fullmatch(value) else value
    return f"{value:.9g}"
