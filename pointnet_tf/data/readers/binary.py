"""Text headers, and the fixed-size records after them, read only once the file is known to hold them."""

import io
import re
from typing import IO

import numpy as np

from pointnet_tf.data.readers.scan import cut_short
from pointnet_tf.errors import PointNetError

_LONGEST_HEADER = 1 << 20


def remaining(file: IO[bytes]) -> int:
    """The number of bytes after the current position."""
    position = file.tell()
    size = file.seek(0, io.SEEK_END)
    file.seek(position)
    return size - position


def records(file: IO[bytes], dtype: np.dtype, count: int, what: str, available: int | None = None) -> np.ndarray:
    available = remaining(file) if available is None else available
    if count * dtype.itemsize > available:
        raise cut_short(count, available // dtype.itemsize, what)
    return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)


def header(file: IO[bytes], last_word: str) -> list[str]:
    """The lines up to the one that starts with `last_word`, leaving the file at the first byte after it."""
    start = file.read(_LONGEST_HEADER)
    last = re.search(rb"[\r\n][ \t]*%s\b[^\r\n]*" % last_word.encode(), start)
    if not last:
        raise PointNetError(f"has no {last_word} line, so it is cut short or not in the format that its name says")
    # The body may start with a byte that looks like LF, so CR LF ends the header only if it ends other lines too.
    crlf = start.startswith(b"\r\n", last.end()) and (b"\r\n" in start[: last.end()] or start[last.start()] == 10)
    file.seek(min(last.end() + 1 + crlf, len(start)))
    return re.split(r"\r\n|\r|\n", start[: last.end()].decode("utf-8-sig", "replace"))
