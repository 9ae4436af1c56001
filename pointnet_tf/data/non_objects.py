"""Clouds that are no object: lines, terrain and noise. From them a classifier learns to say that it does not know."""

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.augment import in_unit_ball, random_rotations
from pointnet_tf.geometry import shape_features
from pointnet_tf.geometry.patches import distance_factors
from pointnet_tf.geometry.spec import CloudSpec

_NEAREST_OF = 512  # points, among which a colour or a neighbour is looked for


def random_non_object(cloud: np.ndarray, spec: CloudSpec, rng: np.random.Generator) -> np.ndarray:
    """With the centre, size and colours of a normalised [N, C] cloud with y up, so that only its form tells."""
    xyz = (_curves, _terrain, _terrain, _noise)[rng.integers(4)](len(cloud), rng)
    if spec.up_axis == geometry.UNKNOWN_AXIS:
        xyz = xyz @ random_rotations("so3", 1, rng)[0]
    xyz = geometry.normalize(xyz + rng.normal(0, 0.1 * rng.random() ** 5, xyz.shape), "sphere").astype(np.float32)
    (centre, radius), made = geometry.bounding_ball(cloud), cloud.copy()
    if len(spec.channels) > 1:
        some = geometry.normalize(cloud[None, :_NEAREST_OF, :3], "sphere")
        made = cloud[np.matmul(*distance_factors(xyz[None], some, np))[0].argmin(axis=1)]
    if span := geometry.columns(spec.channels).get("normal"):
        planes = shape_features.surface(xyz[None], xyz[None, :_NEAREST_OF], [0.2], np, 0.1).matrices[0]
        made[:, span] = geometry.unit_length(planes.reshape(-1, 3, 3) @ rng.standard_normal(3))
    made[:, :3] = xyz * radius + centre
    return geometry.normalize(made, spec.normalize)


def _waves(places: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
    """[N, D] -> [N, outputs]: a smooth random function, from nearly flat to rough."""
    frequencies = 1.5 ** np.arange(8) * rng.uniform(0.5, 2)
    angles = places @ (rng.standard_normal((places.shape[1], 8)) * frequencies) + rng.uniform(0, 7, 8)
    heights = rng.standard_normal((8, outputs)) / frequencies[:, None] ** rng.uniform(0.7, 2)
    return np.sin(angles, dtype=np.float32) @ heights


def _curves(count: int, rng: np.random.Generator) -> np.ndarray:
    """One to four, straight or tangled, at any angle."""
    curves = []
    for _ in range(number := rng.choice([1, 1, 2, 4])):
        along = rng.uniform(-1, 1, (-(-count // number), 1))
        bends = _waves(along, 3, rng) * rng.choice([0, 0.1, 1, 3])
        if rng.random() < 0.2:
            bends = rng.normal(0, 0.1, bends.shape).cumsum(axis=0)
        curves.append(along * rng.standard_normal(3) + bends + rng.normal(0, 0.4, 3))
    return rng.permutation(np.concatenate(curves))[:count]


def _terrain(count: int, rng: np.random.Generator) -> np.ndarray:
    """A square or round patch of ground, at times with steps or bushes."""
    ground = rng.uniform(-1, 1, (count, 2))
    if rng.random() < 0.3:
        ground *= np.abs(ground).max(axis=1, keepdims=True) / np.linalg.norm(ground, axis=1, keepdims=True)
    ground[:, 1] *= min(rng.uniform(0.4, 1.6), 1)
    height, cover = _waves(ground, 2, rng).T
    height = height * 0.3 * rng.random() ** 2 + ground @ rng.normal(0, 0.1, 2)
    if rng.random() < 0.3:
        rise = rng.random(count) if rng.random() < 0.6 else 1
        height += (cover > np.quantile(cover, rng.uniform(0.4, 0.9))) * rise * rng.uniform(0, 0.4)
    return np.insert(ground, 1, height, axis=1)


def _noise(count: int, rng: np.random.Generator) -> np.ndarray:
    """Fills a box or a ball, or scatters about one or several centres."""
    normal = rng.standard_normal((count, 3))
    centres = rng.standard_normal((rng.integers(2, 9), 3))
    xyz = (
        rng.uniform(-1, 1, (count, 3)),
        in_unit_ball(rng, count),
        normal / 2,
        normal * rng.uniform(0.05, 0.5) + rng.choice(centres, count),
    )[rng.integers(4)]
    return xyz * np.minimum(rng.uniform(0.2, 1.8, 3), 1)
