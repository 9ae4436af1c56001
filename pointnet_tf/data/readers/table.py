"""Tables of points in text: XYZ, PTS, TXT, CSV and the like."""

import functools
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO

import numpy as np

from pointnet_tf.data.readers import arrays, cells, dialect, fields, names, text
from pointnet_tf.data.readers.scan import Scan, check_count, cut_short
from pointnet_tf.data.readers.stack import stacked
from pointnet_tf.errors import PointNetError

_LEICA_LAYOUTS = (("xyz", "intensity"), ("xyz", "intensity", "rgb"), ("xyz", "intensity", "rgb", "normal"))


def read_pts(file: IO[bytes], layout: fields.Layout) -> Scan:
    return read(file, layout, _LEICA_LAYOUTS)


def read(file: IO[bytes], layout: fields.Layout, usual: Sequence[fields.Layout] = ()) -> Scan:
    with text.Lines(file) as lines:
        head = lines.take()
        style = dialect.detect(head)
        check_count(style.promised or 0)
        header, used = style.names or [], style.numeric
        if "xyz" in (found := names.locate(header)):
            used = sorted({*found["xyz"], *(set(chain(*found.values())) & set(style.numeric))})
        elif header and fields.layout_width(fields.fitted(layout, len(used))) != len(used):
            raise fields.unknown_names(header)
        counts = [] if style.promised is None else [style.promised]
        blocks = chain([text.Block(head.first + style.start, head.lines[style.start :])], lines)
        table = stacked((_parse(block, style, used, counts) for block in blocks), len(used))
    if sum(counts) > len(table):
        raise cut_short(sum(counts), len(table), "points")
    if counts and sum(counts) < len(table):
        raise PointNetError(f"its count line says {sum(counts):,} points, and it holds {len(table):,}")
    if "xyz" in found:
        scan = fields.from_named(zip((header[column] for column in used), table.T, strict=True))
        scan.stored = {name: functools.partial(_read_column, file, style, at) for at, name in enumerate(header) if name}
    else:
        scan = arrays.from_array(table, layout, usual)
        if (
            not header
            and style.numeric == list(range(style.width - 1))
            and cells.split(dialect.content(head.lines[style.start]), style.separator)[-1]
        ):
            scan.stored["label"] = functools.partial(
                _read_column, file, style, style.width - 1
            )  # a last column of text
    scan.fields = [name for name in header if name] or scan.fields
    return scan


def data_rows(file: IO[bytes], style: dialect.Dialect) -> Iterator[tuple[int, str]]:
    """Each point's line number and its row, from the start of a file that has been read."""
    file.seek(0)
    with text.Lines(file) as lines:
        lines.take(style.start)
        for block in lines:
            yield from _rows(block, style, [] if style.promised is None else [0])


def _read_column(file: IO[bytes], style: dialect.Dialect, at: int) -> np.ndarray:
    """As text, which it may be."""
    return np.array(["".join(cells.split(row, style.separator)[at : at + 1]) for _, row in data_rows(file, style)])


def _parse(block: text.Block, style: dialect.Dialect, used: list[int], counts: list[int]) -> np.ndarray:
    if style.separator == ", ":
        block = text.Block(block.first, [line.replace(", ", ";") for line in block.lines])
        style = style._replace(separator=";")
    # A comment could pass for a row whose first cell is not read.
    commented = 0 not in used and any(map("".join(block.lines).__contains__, dialect.COMMENTS))
    table = None if commented else cells.parse_regular(block.lines, style.separator, style.width, used)
    if table is None:
        table = cells.parse(list(_rows(block, style, counts)), style.separator, style.width, used)
    return table


def _rows(block: text.Block, style: dialect.Dialect, counts: list[int]) -> Iterator[tuple[int, str]]:
    """The rows of points, evenly spaced and padded. The count lines of further scans are added to `counts`."""
    mark = style.separator
    lines = enumerate(map(dialect.content, block.lines), block.first)
    for line_number, line in lines:
        if line.count('"') % 2 and re.search(rf'[{mark}]"[^"]*$', line):  # a quoted cell of several lines
            rest = next((more for _, more in lines if '"' in more or more.count(mark) >= style.width - 1), "")
            if not rest.count('"') % 2 or rest.count(mark) >= style.width - 1:
                raise cells.line_error(line_number, "a quote is not closed")
            line += rest
        if counts and (count := dialect.count_line(line, style.width)) is not None:
            counts.append(count)
        elif line and line.lstrip("\ufeff") not in style.heading:
            if mark == " " or (mark == "\t" and line.count(mark) != style.width - 1 == len(line.split()) - 1):
                line = mark.join(line.split())
            elif '"' in line:
                line = re.sub(rf'(?<=[{mark}]) +(?=")', "", line)
            elif line.count(mark) != style.width - 1 and line.rstrip(mark).count(mark) >= style.numeric[-1]:
                line = line.rstrip(mark) + mark * (style.width - 1 - line.rstrip(mark).count(mark))
            yield line_number, line
