"""Signs that a cloud is unlike those that a model was trained on."""

from collections.abc import Iterator

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.geometry import blocks, sampling
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.geometry.transforms import is_other_unit

_FEWEST, _MOST = 100, 200_000  # points that are looked at


def doubts(cloud: np.ndarray, spec: ModelSpec) -> Iterator[str]:
    """Of an [N, C] cloud as the model takes it."""
    if spec.task == "scenes":
        yield from _of_scene(cloud, spec)
    elif spec.normalize == "center":
        radius, usual = geometry.bounding_ball(cloud)[1], spec.typical_ranges.get("xyz", (0, 1))[1]
        if is_other_unit(radius, usual):
            yield f"its radius is {radius:.3g}, and in training it was about {usual:g}. Is it in another unit?"


def _of_scene(cloud: np.ndarray, spec: ModelSpec) -> Iterator[str]:
    some, spans = cloud[sampling.at_most(np.arange(len(cloud)), _MOST)], geometry.columns(spec.channels)
    if len(some) < _FEWEST:
        return
    width = 2 * spec.typical_ranges.get("xyz", (0, 1))[1]
    if spec.foreign_intensity(some).any():
        yield "its intensities are on another scale than those of the training files, so they are left out"
    if (span := spans.get("rgb")) and not some[:, span].any():
        yield "its colours are all zero, and the model relies on colour; train one with --channels xyz"
    coarse = blocks.cell_numbers(some[:, :3], width / 8).max() + 1
    if (len(some) == len(cloud) and coarse > 0.8 * len(some)) or (coarse == 1 and len(some) > 10 * _FEWEST):
        yield f"its points are far {'denser' if coarse == 1 else 'sparser'} than in training. Is it in another unit?"
