"""Chooses how wide a block is, and so how fine a cell, from the labelled scenes themselves."""

import bisect
import itertools
from collections.abc import Iterable

import numpy as np

from pointnet_tf.geometry import blocks

_PURITY = (
    0.985  # the share of a class's points that must agree with the rest of their cell, on average over the classes
)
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

    sizes = np.bincount(labels := np.concatenate([crop[:, 3] for crop in crops]).astype(int))

    def fine_enough(width: float) -> bool:
        agreeing, kept = [], 0
        for crop in crops:
            numbers = blocks.cell_numbers(crop[:, :3], width * blocks.CELL / blocks.BLOCK).astype(np.int64)
            _, pairs, alike = np.unique(numbers << 16 | crop[:, 3].astype(int), return_inverse=True, return_counts=True)
            agreeing.append(0.5 + 0.5 * np.sign(2 * alike[pairs] - np.bincount(numbers)[numbers]))
            kept += numbers.max() + 1
        by_class = np.bincount(labels, np.concatenate(agreeing))[sizes > 0] / sizes[sizes > 0]
        return by_class.mean() >= _PURITY or kept >= _KEPT * len(labels)

    choices = (widest * 2 ** -np.arange(0.125, 16, 0.25)).tolist()
    return choices[min(bisect.bisect(choices, False, key=fine_enough), len(choices) - 1)]
