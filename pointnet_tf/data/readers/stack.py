"""Gathers blocks of rows into one array."""

from collections.abc import Iterable

import numpy as np

from pointnet_tf.data.readers.scan import check_count


class Stack:
    """Rows gathered in place, since joining the blocks at the end would need twice the memory."""

    def __init__(self, dtype: type = np.float64, width: int = 3) -> None:
        self.array: np.ndarray = np.empty((0, width), dtype)

    def __len__(self) -> int:
        return len(self.array)

    def add(self, rows: np.ndarray, what: str = "points") -> None:
        if len(rows):
            start = len(self)
            check_count(start + len(rows), what)
            self.array.resize((start + len(rows), rows.shape[1]), refcheck=False)
            self.array[start:] = rows


def stacked(blocks: Iterable[np.ndarray], width: int) -> np.ndarray:
    stack = Stack(width=width)
    for rows in blocks:
        stack.add(rows)
    return stack.array
