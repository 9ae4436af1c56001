"""Replaces or adds one value in each record, as bytes or as a line of text."""

import re
from collections.abc import Iterable
from io import TextIOWrapper
from typing import IO

import numpy as np

from pointnet_tf.errors import PointNetError


def with_bytes(records: bytes, values: np.ndarray, start: int) -> bytes:
    """Puts [N] values into N records of one size, from the byte `start` of each, which may be its end."""
    table, new = (
        np.frombuffer(records, np.uint8).reshape(len(values), -1),
        values.view(np.uint8).reshape(len(values), -1),
    )
    return np.hstack([table[:, :start], new, table[:, start + new.shape[1] :]]).tobytes()


def with_cell(line: str, separator: str, at: int, text: str, replace: bool) -> str:
    """Puts the text in a row's cell, or in a new one before it. A blank separator is any run of blanks."""
    row, rest = re.fullmatch(r"(.*?)( *(?:\s#\s.*)?[\r\n]*)", line, re.DOTALL).groups() if "#" in line else _ends(line)  # type: ignore[union-attr]
    if row.count('"') % 2:
        raise PointNetError("has a cell of several lines, so it cannot be written again; write a .labels file instead")
    if separator == " ":
        spans = [cell.span() for cell in re.finditer(r'(?:"[^"]*"|\S)+', row)]
        if at >= len(spans):
            return f"{row} {text}{rest}"
        start, end = spans[at]
        return row[:start] + text + (row[end:] if replace else f" {row[start:]}") + rest
    cells = (
        re.findall(rf'( *"[^"]*" *|.*?){re.escape(separator)}', row + separator) if '"' in row else row.split(separator)
    )
    cells += [""] * (at - len(cells))
    cells[at : at + replace] = [text]
    return separator.join(cells) + rest


def _ends(line: str) -> tuple[str, str]:
    row = line.rstrip(" \r\n")
    return row, line[len(row) :]


def write_lines(
    source: IO[bytes], output: IO[bytes], cells: Iterable[tuple[int, str]], separator: str, at: int, replace: bool
) -> None:
    """Copies the rest of a file, with these cells on the lines of these numbers, which count from 1 and rise."""
    lines, done = (TextIOWrapper(file, "utf-8", "surrogateescape", newline="") for file in (source, output))
    remaining = iter(cells)
    number, text = next(remaining, (0, ""))
    for line_number, line in enumerate(lines, 1):
        if line_number == number:
            line, (number, text) = with_cell(line, separator, at, text, replace), next(remaining, (0, ""))
        done.write(line)
    lines.detach()
    done.detach()
