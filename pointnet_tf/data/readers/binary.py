"""Fixed-size records, read only after the file is known to hold them."""

import io
from typing import IO

import numpy as np

from pointnet_tf.data.readers.scan import cut_short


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
