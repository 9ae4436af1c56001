"""What can be wrong with a scan, for measuring robustness.

Each function takes one normalised cloud [N, C], a level and a random generator, and returns [N, C]. Points that are
lost are replaced by repeats of the rest, which the network cannot tell from fewer points.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pointnet_tf.data.augment import in_unit_ball


def missing_points(cloud: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    return _without_first(cloud, rng.permutation(len(cloud)), share)


def missing_region(cloud: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Loses the points nearest to a random one."""
    distances = np.linalg.norm(cloud[:, :3] - rng.choice(cloud[:, :3]), axis=1)
    return _without_first(cloud, np.argsort(distances), share)


def uneven_density(cloud: np.ndarray, ratio: float, rng: np.random.Generator) -> np.ndarray:
    """Thins the cloud along a random direction, until one end is `ratio` times sparser than the other."""
    depth = cloud[:, :3] @ rng.standard_normal(3)
    chance = ratio ** -((depth - depth.min()) / max(np.ptp(depth), 1e-12))
    return np.resize(cloud[rng.random(len(cloud)) < chance], cloud.shape)


def outliers(cloud: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Moves points to anywhere in the unit sphere."""
    moved, cloud = rng.permutation(len(cloud))[: round(share * len(cloud))], cloud.copy()
    cloud[moved, :3] = in_unit_ball(rng, len(moved))
    return cloud


def jitter(cloud: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    cloud = cloud.copy()
    cloud[:, :3] += rng.normal(0, deviation, (len(cloud), 3))
    return cloud


def _without_first(cloud: np.ndarray, order: np.ndarray, share: float) -> np.ndarray:
    return np.resize(cloud[order[min(round(share * len(cloud)), len(cloud) - 1) :]], cloud.shape)


class Corruption(NamedTuple):
    apply: Callable[[np.ndarray, float, np.random.Generator], np.ndarray]
    unit: str
    clean: float  # the level at which nothing is wrong
    levels: tuple[float, ...]


CORRUPTIONS = {
    "missing points": Corruption(missing_points, "share lost", 0, (0.5, 0.75, 0.875)),
    "missing region": Corruption(missing_region, "share lost", 0, (0.1, 0.25, 0.5)),
    "uneven density": Corruption(uneven_density, "densest end / sparsest", 1, (4, 10, 25)),
    "outliers": Corruption(outliers, "share of the points", 0, (0.01, 0.05, 0.2)),
    "jitter": Corruption(jitter, "deviation / radius", 0, (0.01, 0.02, 0.05)),
}
