"""Lines of numbers, parsed a block at a time, with errors that name the line."""

import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple, Self

import numpy as np

from pointnet_tf.data.readers import polygons
from pointnet_tf.data.readers.scan import check_count, cut_short
from pointnet_tf.errors import PointNetError

_BLOCK_LINES = 16_384
_LONGEST_LINE = 1 << 22
# Thousands, where there can be no doubt: 1,234.5 and 1.234,5, or with a blank that does not break.
_GROUPED = re.compile(
    r"[+-]?\d{1,3}(((?P<mark>[.,])\d{3})((?P=mark)\d{3})*(?!(?P=mark))[.,]\d+|((?P<blank>[\xa0\u202f'])\d{3})+([.,]\d+)?)"
)
_MISSING = re.compile(r"|na|n/a|#n/a|null|none|[+-]?(1\.#(qnan|snan|ind|inf)0*|nan\(\w*\))", re.IGNORECASE)


def number(cell: str) -> float | None:
    """The value of a cell, with a decimal point or comma. NaN if it is marked as missing, None if it is text."""
    if grouped := _GROUPED.fullmatch(cell):
        cell = cell.replace(grouped["mark"] or grouped["blank"], "")
    try:
        return None if "_" in cell else float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return np.nan if _MISSING.fullmatch(cell.strip()) else None


def line_error(line_number: int, cause: str) -> PointNetError:
    return PointNetError(f"line {line_number}: {cause}")


def not_a_number(line_number: int, cell: str) -> PointNetError:
    return line_error(line_number, f"expected a number, found {cell[:40]!r}")


class Block(NamedTuple):
    """Consecutive lines. A row is a line that has more than blanks and a # comment."""

    first: int  # the number of the first line
    lines: list[str]

    def rows(self) -> Iterator[tuple[int, str]]:
        for line_number, line in enumerate(self.lines, self.first):
            if content := line.partition("#")[0].strip() if ".#" not in line else line.strip():  # Windows' 1.#QNAN
                yield line_number, content

    def error(self, row: Any, cause: str) -> PointNetError:
        return line_error(next(islice(self.rows(), int(row), None))[0], cause)

    def quick(self, separator: str | None = None, text_columns: Collection[int] = ()) -> np.ndarray | None:
        """[rows, width] from a compiled parser, with 0 for text, or None where the lines need a closer look."""
        if next(self.rows(), None) is None:
            return None
        try:
            if (
                len(self.lines) >= _BLOCK_LINES and self.first > _BLOCK_LINES
            ):  # a large file repays importing a parser that is five times faster
                with suppress(ValueError):
                    return _parse_with_arrow("".join(self.lines), separator, text_columns)
            zeros: Any = dict.fromkeys(text_columns, lambda cell: 0.0) or None
            return np.loadtxt(self.lines, ndmin=2, comments=None, delimiter=separator, quotechar='"', converters=zeros)
        except ValueError:
            return None

    def ragged(self) -> tuple[np.ndarray, np.ndarray]:
        """All the numbers between blanks, and how many each row has."""
        if (grid := self.quick()) is not None:
            return grid.ravel(), np.full(len(grid), grid.shape[1])
        values, widths = [], []
        for line_number, content in self.rows():
            cells = content.split()
            row = [number(cell) for cell in cells]
            if None in row:
                raise not_a_number(line_number, cells[row.index(None)])
            values += row
            widths.append(len(row))
        return np.array(values, np.float64), np.array(widths, np.intp)

    def grid(self, width: int) -> np.ndarray:
        """[rows, width] numbers between blanks."""
        values, widths = self.ragged()
        if (wrong := np.flatnonzero(widths != width)).size:
            raise self.error(wrong[0], f"expected {width} numbers, found {widths[wrong[0]]}")
        return values.reshape(-1, width)

    def lists(self, values: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each row has a count at `starts` in `values`: the items that follow, end to end, and the counts."""
        sizes = values[np.minimum(starts, ends - 1)]
        if (wrong := np.flatnonzero(~((sizes >= 0) & (sizes % 1 == 0) & (starts + sizes < ends)))).size:
            raise self.error(wrong[0], "expected a count and then that many numbers")
        sizes = sizes.astype(np.intp)
        return values[polygons.spans(starts + 1, sizes)], sizes


def _parse_with_arrow(content: str, separator: str | None, text_columns: Collection[int]) -> np.ndarray:
    import pyarrow
    from pyarrow import csv

    content = content.lstrip("\n")
    first = content[: content.find("\n")]
    if separator is None and first != " ".join(first.split()):  # Arrow knows only single separators
        content = content.replace("\t", " ")
        while len(shorter := content.replace("  ", " ")) < len(content):
            content = shorter
        content = content.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    names = [str(column) for column in range(len(first.split(separator)))]
    numeric = [name for name in names if int(name) not in text_columns]
    table = csv.read_csv(
        pyarrow.py_buffer(content.encode()),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 30),
        csv.ParseOptions(delimiter=separator or " "),
        csv.ConvertOptions(column_types=dict.fromkeys(numeric, "float64"), include_columns=numeric, null_values=[]),
    )
    grid = np.zeros((table.num_rows, len(names)))
    for name in numeric:
        grid[:, int(name)] = np.from_dlpack(table[name].combine_chunks())
    return grid


class Lines:
    """The rest of a file as UTF-8 text. Names and comments may be in any encoding: only numbers must be legible."""

    def __init__(self, file: IO[bytes], lines_before: int = 0) -> None:
        self._stream = io.TextIOWrapper(file, "utf-8-sig", errors="replace")
        self._taken = lines_before

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stream.detach()

    def take(self, most: int = _BLOCK_LINES) -> Block:
        block = Block(self._taken + 1, list(islice(self._stream, most)))
        self._taken += len(block.lines)
        if block.first == 1 and block.lines and "\0" in "".join(block.lines[:2]):
            raise PointNetError("is not UTF-8 text; it is binary, damaged, or UTF-16 that must be saved as UTF-8")
        if max(map(len, block.lines), default=0) > _LONGEST_LINE:
            raise PointNetError(f"has a line of more than {_LONGEST_LINE:,} characters; expected a point a line")
        return block

    def __iter__(self) -> Iterator[Block]:
        while (block := self.take()).lines:
            yield block

    def promised(self, count: int, what: str) -> Iterator[Block]:
        """Blocks that hold the next `count` rows."""
        check_count(count, what)
        found = 0
        while found < count:
            block = self.take(min(count - found, _BLOCK_LINES))
            if not block.lines:
                raise cut_short(count, found, what)
            plain = "#" not in "".join(block.lines) and not any(map(str.isspace, block.lines))
            if rows := len(block.lines) if plain else sum(1 for _ in block.rows()):
                found += rows
                yield block


def as_declared(name: str, values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Restores a column's declared type where that says how to read it: bytes of colour, and packed colours."""
    if name.lower() in ("rgb", "rgba") or (dtype.itemsize == 1 and (values.astype(dtype) == values).all()):
        return values.astype(dtype)
    return values
