"""Cutting a scene into what a network takes. Scenes have y up, and are scaled so that a block is 2 units wide.

A scene is thinned to a point for each cell. A block is a column of 64 x 64 cells, and its points are dealt at random
into chunks of a fixed number. A window is a square of blocks that is worked on at once, which bounds the memory.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pointnet_tf.geometry import cells
from pointnet_tf.geometry.transforms import Array

BLOCK = 2.0
CELL = BLOCK / 64  # a power of two, so that every runtime puts a point in the same cell


def cell_numbers(xyz: np.ndarray, size: float = CELL) -> np.ndarray:
    """[N, 3 or 2] -> [N]."""
    return cells.number([np.zeros(len(xyz), np.float32), *(along * (1 / size) for along in xyz.T)])


def groups(numbers: np.ndarray) -> list[np.ndarray]:
    """The rows that have each number, in order."""
    order = np.argsort(numbers.astype(np.min_scalar_type(numbers.max())), kind="stable")
    return np.split(order, np.cumsum(np.bincount(numbers))[:-1])


def windows(xyz: np.ndarray, blocks: int, margin: float = 0.0) -> Iterator[tuple[np.ndarray, int]]:
    """The rows of each square of so many blocks and then of the margin around it, and how many are its own."""
    size, level = blocks * BLOCK, xyz[:, :3:2]
    if max(np.ptp(along) for along in level.T) <= size:
        yield np.arange(len(xyz)), len(xyz)
        return
    squares = {tuple(np.floor(level[rows[0]] * (1 / size))): rows for rows in groups(cell_numbers(level, size))}
    for (across, along), own in squares.items():
        beside = [(across + right, along + ahead) for right in (-1, 0, 1) for ahead in (-1, 0, 1) if right or ahead]
        middle, found = (np.array([across, along], np.float32) + 0.5) * size, [own]
        for rows in (squares[key] for key in beside if margin and key in squares):
            near = [np.abs(level[rows, axis] - middle[axis]) < size / 2 + margin for axis in (0, 1)]
            found.append(rows[near[0] & near[1]])
        yield np.concatenate(found), len(own)


def rows_of_blocks(xyz: np.ndarray, shift: float) -> list[np.ndarray]:
    """Of a grid that is moved by `shift`."""
    return groups(cell_numbers(xyz[:, :3:2] + shift, BLOCK))


def chunks(xyz: np.ndarray, num_point: int, shift: float, rng: np.random.Generator) -> np.ndarray:
    """[chunks, num_point] rows, from `rows_of_blocks`. A block's last repeats some."""
    dealt = []
    for rows in rows_of_blocks(xyz, shift):
        dealt.append(np.resize(rng.permutation(rows), (-(-len(rows) // num_point), num_point)))
    return np.concatenate(dealt)


def centrality(xyz: np.ndarray, shift: float) -> np.ndarray:
    """[N]: 1 in the middle of a block of that grid, and falling to almost 0 at its sides."""
    across, along = (1.001 - np.abs((xyz[:, axis] + shift) % BLOCK - BLOCK / 2) for axis in (0, 2))
    return across * along


def on_the_ground(clouds: Array, xp: Any = np) -> Array:
    """Moves [B, N, C] blocks so that the middle of their ground is the origin. A few points below it do not matter."""
    x, heights, z = (clouds[..., axis] for axis in range(3))
    ground = xp.mean(heights, axis=1, keepdims=True)
    for _ in range(3):  # the mean of the points below the mean, and so on
        below = xp.minimum(xp.maximum((ground - heights) * (1 / CELL) + 1, 0.0), 1.0)
        ground = xp.sum(below * heights, axis=1, keepdims=True) / xp.sum(below, axis=1, keepdims=True)
    x, z = ((xp.max(along, axis=1, keepdims=True) + xp.min(along, axis=1, keepdims=True)) / 2 for along in (x, z))
    places = np.eye(3, clouds.shape[-1], dtype=np.float32)
    return clouds - (x * places[0] + ground * places[1] + z * places[2])[:, None]
