"""Chooses how wide a block is, and so how fine a cell, from the labelled scenes themselves."""

import bisect
import itertools
from collections.abc import Iterable

import numpy as np

from pointnet_tf.geometry import blocks

_PURITY = 0.99  # the share of the points that must have the commonest label of their cell
_KEPT = 0.8  # cells are no finer than to leave this share of the points
_SCENES, _POINTS = 16, 50_000  # that are looked at


def block_width(scenes: Iterable[np.ndarray], count: int, are_blocks: bool) -> float:
    """From `count` scenes [P, C + 1] with y up. Cells are as coarse as the labels allow, for speed and a wide view."""
    widths, crops = [], []
    for scene in itertools.islice(scenes, 0, None, -(-count // _SCENES)):
        widths.append(max(np.ptp(scene[:, 0]), np.ptp(scene[:, 2])))
        scene = scene[scene[:, -1] >= 0]
        if len(scene):
            away = np.abs(scene[:, :3:2] - np.quantile(scene[:, :3:2], 0.5, axis=0)).max(axis=1)
            crops.append(scene[np.argsort(away)[:_POINTS]][:, [0, 1, 2, -1]])
    widest = float(np.median(widths)) or 1.0
    if are_blocks or not crops:
        return widest

    def fine_enough(width: float) -> bool:
        agreeing = kept = 0
        for crop in crops:
            numbers = blocks.cell_numbers(crop[:, :3], width * blocks.CELL / blocks.BLOCK).astype(np.int64)
            pairs, sizes = np.unique_counts(numbers << 16 | crop[:, 3].astype(np.int64))
            agreeing += np.maximum.reduceat(sizes, np.unique(pairs >> 16, return_index=True)[1]).sum()
            kept += numbers.max() + 1
        return max(agreeing / _PURITY, kept / _KEPT) >= sum(map(len, crops))

    choices = (widest * 2 ** -np.arange(0.125, 16, 0.25)).tolist()
    return choices[min(bisect.bisect(choices, False, key=fine_enough), len(choices) - 1)]
