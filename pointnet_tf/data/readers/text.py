"""Lines of numbers, parsed a block at a time, with errors that name the line."""

import io
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any, NamedTuple, Self

import numpy as np

from pointnet_tf.data.readers import cells, polygons
from pointnet_tf.data.readers.cells import line_error
from pointnet_tf.data.readers.scan import check_count, cut_short
from pointnet_tf.errors import PointNetError

_BLOCK_LINES = 16_384
_LONGEST_LINE = 1 << 22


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

    def ragged(self) -> tuple[np.ndarray, np.ndarray]:
        """All the numbers between blanks, and how many each row has."""
        width = len(next(self.rows(), (0, ""))[1].split())
        if width and (grid := cells.parse_regular(self.lines, " ", width, range(width))) is not None:
            return grid.ravel(), np.full(len(grid), width)
        rows = [(line_number, content.split()) for line_number, content in self.rows()]
        column = [(line_number, cell) for line_number, row in rows for cell in row]
        return cells.parse(column, " ", 1, [0]).ravel(), np.array([len(row) for _, row in rows], np.intp)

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


class Lines:
    """The rest of a file as UTF-8 text. Other bytes become escapes, so that different names stay different."""

    def __init__(self, file: IO[bytes], lines_before: int = 0) -> None:
        self._stream = io.TextIOWrapper(file, "utf-8-sig", errors="backslashreplace")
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
    """Restores a column's declared type where that says how to read it: 8-bit, 16-bit and packed colours."""
    if name.lower() in ("rgb", "rgba") and dtype.itemsize == 4:
        if dtype.kind != "f" or values.min() >= 0xFF000000:  # PCL may print an integer where it declares a float
            return values.astype(np.int64).astype(np.uint32)
        return values.astype(dtype)
    if dtype.kind in "iu" and dtype.itemsize <= 2 and ((whole := values.astype(dtype)) == values).all():
        return whole
    return values
