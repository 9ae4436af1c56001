"""Makes a whole shape look scanned: seen from one side, sparse, uneven, noisy, and at times on a floor or by clutter.

A cloud is [N, C] with y up, and any labels in its last column. Lengths are in units of its radius.
"""

from collections.abc import Sequence

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.geometry.spec import UNLABELLED

_FEWEST = 32  # points that a scan keeps
# The share of the scans that have each fault. Those that show every side are all sparse.
_SURROUNDED, _ONE_SIDED, _UNEVEN, _SPARSE, _NOISY = 0.12, 0.75, 0.15, 0.15, 0.4


def look_scanned(cloud: np.ndarray, channels: Sequence[str], rng: np.random.Generator) -> np.ndarray:
    """A changed copy, which is no longer normalised. Lost points are replaced by repeats of the rest."""
    cloud, (centre, radius) = cloud.copy(), geometry.bounding_ball(cloud)
    if rng.random() < _SURROUNDED:
        _add_surroundings(cloud, channels, radius, rng)
    axes = _scanner_axes(rng)
    view = (cloud[:, :3] - centre) @ axes / (radius or 1)
    losses = []
    if one_sided := rng.random() < _ONE_SIDED:
        losses.append(_hidden(view, rng))
    if rng.random() < _UNEVEN:  # only the returns on scan lines, or fewer from far away
        lines = np.sin(view[:, 1] * rng.uniform(15, 40)) < 0
        losses.append(lines if rng.random() < 0.5 else rng.random(len(view)) > 3 ** (view[:, 2].min() - view[:, 2]))
    kept = np.ones(len(cloud), bool)
    for lost in losses:
        kept = kept & ~lost if np.count_nonzero(kept & ~lost) >= _FEWEST else kept
    scan = cloud[kept]
    if not one_sided or rng.random() < _SPARSE:
        scan = rng.permutation(scan)[: round(_FEWEST * (len(scan) / _FEWEST) ** rng.random() ** 1.5)]
    if rng.random() < _NOISY:  # mostly in range
        noise = rng.normal(0, 0.02 * radius * rng.random() ** 2, (len(scan), 3))
        scan[:, :3] += noise * [0.5, 0.5, 1] @ axes.T
    return np.resize(scan, cloud.shape)


def _scanner_axes(rng: np.random.Generator) -> np.ndarray:
    """[3, 3] columns: to the side, upwards and ahead. A scanner looks down more often than up."""
    ahead = geometry.unit_length(rng.standard_normal(3))
    ahead[1] = -abs(ahead[1]) if rng.random() < 0.3 else ahead[1]
    side = geometry.unit_length(np.array([ahead[2], 0, -ahead[0]]))
    return np.column_stack([side, np.cross(ahead, side), ahead])


def _hidden(view: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """[N] booleans: the points behind others, in a depth image with a few points a pixel; or those beyond a range."""
    depth = view[:, 2]
    if rng.random() < 0.4:
        return depth > np.median(depth) + rng.uniform(-0.1, 0.15)
    pixel = rng.uniform(2, 5) / len(view) ** 0.5
    column, row = ((view[:, :2] - view[:, :2].min(axis=0)) / pixel).astype(int).T
    pixels = column * (row.max() + 1) + row
    np.minimum.at(nearest := np.full(pixels.max() + 1, np.inf), pixels, depth)
    return depth > nearest[pixels] + pixel * rng.uniform(0.3, 1.2)


def _add_surroundings(cloud: np.ndarray, channels: Sequence[str], radius: float, rng: np.random.Generator) -> None:
    """Moves some points onto the floor around the shape, or onto a small box that stands at its edge."""
    low, high = cloud[:, :3].min(axis=0), cloud[:, :3].max(axis=0)
    moved = rng.random(len(cloud)) < rng.uniform(0.03, 0.25)
    spread, margin = rng.uniform(-1, 1, (np.count_nonzero(moved), 3)), 0.2 * radius * rng.random()
    if rng.random() < 0.6:
        middle, reach = (low + high) / 2, ((high - low) / 2 + margin) * [1, 0, 1]
    else:
        middle, reach = np.where(rng.random(3) < 0.5, low, high), radius * rng.uniform(0.02, 0.25, 3)
        spread /= np.abs(spread).max(axis=1, keepdims=True)
    middle[1] = low[1] + reach[1]
    cloud[moved, :3] = middle + spread * reach
    if span := geometry.columns(channels).get("normal"):
        cloud[moved, span] = [0, 1, 0]
    if cloud.shape[1] > geometry.width(channels):
        cloud[moved, -1] = UNLABELLED
