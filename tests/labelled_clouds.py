"""Generated objects and scenes whose points have labels."""

import numpy as np

GROUND, TREE, ROOF = 2, 5, 17


def lamp(rng, count=200):
    """[count, 3] with y up, and codes: 1 the foot, 4 the pole and 9 the shade."""
    labels = rng.choice([1, 4, 9], count)
    angle, radius = (
        rng.uniform(0, 2 * np.pi, count),
        np.select([labels == 1, labels == 4], [rng.random(count), 0.03], 0.5),
    )
    height = np.select([labels == 1, labels == 4], [0, rng.uniform(0.2, 1.8, count)], rng.uniform(2, 2.5, count))
    return np.column_stack([radius * np.cos(angle), height, radius * np.sin(angle)]) * rng.uniform(0.8, 1.2), labels


def village(rng, width=30.0, density=6):
    """[N, 3] in metres, z up and far from the origin, and codes: sloping ground, flat roofs and round trees."""
    xy = rng.uniform(0, width, (int(density * width**2), 2))
    z, labels = 0.03 * xy[:, 0] + rng.normal(0, 0.02, len(xy)), np.full(len(xy), GROUND)
    for number in range(int(width**2 / 100)):
        away = xy - rng.uniform(0, width, 2)
        inside = (np.abs(away).max(axis=1) < 2.5 if number % 2 else np.hypot(*away.T) < 2) & (labels == GROUND)
        z[inside] += 4 if number % 2 else rng.uniform(2, 6, inside.sum())
        labels[inside] = ROOF if number % 2 else TREE
    return np.column_stack([xy, z]) + np.array([650_000, 6_800_000, 300]), labels
