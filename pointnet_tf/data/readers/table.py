"""Tables of points in text: XYZ, PTS, TXT, CSV and the like."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import IO

import numpy as np

from pointnet_tf.data.readers import arrays, dialect, fields, text
from pointnet_tf.data.readers.scan import Scan, check_count, cut_short
from pointnet_tf.data.readers.stack import stacked
from pointnet_tf.errors import PointNetError

_LEICA_LAYOUTS = (("xyz", "intensity"), ("xyz", "intensity", "rgb"), ("xyz", "intensity", "rgb", "normal"))
_LOOSER: dict[str | None, list[str | None]] = {"\t": [None], ", ": [","]}
_DECIMAL_MARK = re.compile(r"[.,](?=[^.,]*$)")
_MAYBE_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def read_pts(file: IO[bytes], layout: fields.Layout) -> Scan:
    return read(file, layout, _LEICA_LAYOUTS)


def read(file: IO[bytes], layout: fields.Layout, usual: Sequence[fields.Layout] = ()) -> Scan:
    with text.Lines(file) as lines:
        head = lines.take()
        style = dialect.detect(head)
        check_count(style.promised or 0)
        parser = _Parser(style)
        body = text.Block(head.first + style.start, head.lines[style.start :])
        table = stacked(map(parser.parse, chain([body], lines)), len(parser.used))
    if parser.promised is not None and parser.promised > len(table):
        raise cut_short(parser.promised, len(table), "points")
    if parser.promised is not None and parser.promised < len(table):
        raise PointNetError(f"its count line says {parser.promised:,} points, and it holds {len(table):,}")
    if style.names is None:
        return arrays.from_array(table, layout, usual)
    scan = fields.from_named((style.names[column], values) for column, values in zip(parser.used, table.T, strict=True))
    scan.fields = [name for name in style.names if name]
    return scan


class _Parser:
    """Turns blocks of lines into numbers, all at once where they are regular and cell by cell where they are not."""

    def __init__(self, style: dialect.Dialect) -> None:
        self.style = style
        self.promised = style.promised
        self.marks: set[str] = set()
        self.doubtful: tuple[int, str] | None = None
        self.used = style.numeric
        if style.names is not None:
            found = fields.locate(style.names)
            if len(found.get("xyz", ())) < 3:
                raise PointNetError(f"needs columns named x, y and z, and has {', '.join(style.names[:20])}")
            self.used = sorted({*found["xyz"], *(set(chain(*found.values())) & set(style.numeric))})
        self.ignored = set(range(style.width)) - set(style.numeric) - set(self.used)

    def parse(self, block: text.Block) -> np.ndarray:
        separator, regular = self.style.separator, block
        joined = "".join(block.lines)
        if separator == ", " and joined.count(",") == joined.count(", "):
            separator = ","
        if separator not in (",", ", ") and "," in joined and "." not in joined:
            regular = text.Block(block.first, joined.replace(",", ".").splitlines(keepends=True))
        if separator != ", " and not (0 in self.ignored and any(mark in joined for mark in dialect.COMMENTS)):
            grid = regular.quick(separator, self.ignored)
            if grid is not None and grid.shape[1] == self.style.width:
                return grid[:, self.used]
        return self._parse_slowly(block)

    def _parse_slowly(self, block: text.Block) -> np.ndarray:
        style, rows = self.style, []
        for line_number, line in enumerate(block.lines, block.first):
            cells = dialect.split(line, style.separator)
            if not cells:
                continue
            if self.promised is not None and (more := dialect.count_line(cells)) is not None:
                self.promised += more  # a .pts file may hold several scans
                continue
            if len(cells) != style.width:
                cells = self._fit(cells, line, line_number)
            row = [text.number(cells[column]) for column in self.used]
            if None in row:
                if style.names and all(
                    fields.simplify(cells[at]) == fields.simplify(style.names[at]) for at in self.used
                ):
                    continue  # files that were joined repeat their header
                raise text.not_a_number(line_number, cells[self.used[row.index(None)]])
            rows.append(row)
            for cell in (cells[column] for column in self.used):
                if mark := _DECIMAL_MARK.search(cell):
                    self.marks.add(mark[0])
                    if self.doubtful is None and _MAYBE_GROUPED.fullmatch(cell):
                        self.doubtful = line_number, cell
        if len(self.marks) == 2 and self.doubtful:
            cause = f"{self.doubtful[1]!r} may be thousands or a fraction, as the file has decimal points and commas"
            raise text.line_error(self.doubtful[0], f"{cause}; write the numbers without grouping")
        return np.array(rows, np.float64).reshape(-1, len(self.used))

    def _fit(self, cells: list[str], line: str, line_number: int) -> list[str]:
        """A row with another number of cells is fine if only empty cells or the spacing differ."""
        style = self.style
        filled = max((at + 1 for at, cell in enumerate(cells) if cell), default=0)
        if style.numeric[-1] < filled <= style.width:
            return (cells + [""] * style.width)[: style.width]
        for separator in _LOOSER.get(style.separator, []):
            if len(again := dialect.split(line, separator)) == style.width:
                return again
        raise text.line_error(line_number, f"expected {style.width} values, found {filled}: {line.strip()[:60]!r}")
