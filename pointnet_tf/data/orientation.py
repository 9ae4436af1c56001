"""What a labelled set shows about its orientation: which axis points up, and whether headings tell classes apart."""

from collections.abc import Iterable

import numpy as np

from pointnet_tf import geometry

_QUANTILES = np.linspace(0.02, 0.98, 9)
_LEAD = 0.05  # in the share of variance, that the up axis must have over the next
_RESAMPLES, _AGREEING = 100, 0.95  # an axis counts only if nearly every bootstrap resample of the shapes gives it
_FEWEST_A_CLASS = 4  # on average


def profile(cloud: np.ndarray) -> np.ndarray:
    """[N, C] -> [3, 9]: quantiles of each coordinate, in the unit sphere."""
    return np.quantile(geometry.normalize(cloud[:, :3], "sphere"), _QUANTILES, axis=0).T


def infer_up_axis(profiles: np.ndarray, labels: np.ndarray) -> str | None:
    """[S, 3, 9] profiles and [S] class numbers -> the axis that points up, or None if the set does not show one."""
    if len(labels) < _FEWEST_A_CLASS * len(set(labels)) or len(set(labels)) < 2:
        return None
    rng = np.random.default_rng(0)
    draws = rng.integers(len(labels), size=(_RESAMPLES, min(len(labels), 2000)))
    votes = np.array([_votes(profiles[draw], labels[draw]) for draw in draws])
    for column in votes.T:
        for number, axis in enumerate(geometry.UP_AXES):
            if np.mean(column == number) >= _AGREEING:
                return axis
    return None


def _votes(profiles: np.ndarray, labels: np.ndarray) -> tuple[int, int]:
    """The number of the axis that each of two signs points to, or -1.

    Where headings are random, a class has one profile along the four horizontal directions, and another in height.
    Whatever the headings, the class says more about a shape's profile in height than about the other two.
    """
    _, own_class, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    members = np.arange(len(sizes))[:, None] == own_class
    means = np.einsum("ks,saq->kaq", members / sizes[:, None], profiles)[own_class]
    sideways = np.stack([means[:, [1, 2, 0]], means[:, [2, 0, 1]]])  # the two axes besides each
    unlike = np.concatenate([sideways, -sideways[..., ::-1]]).var(axis=0).sum(axis=(0, 2))
    explained = means.var(axis=0).sum(axis=1) / (profiles.var(axis=0).sum(axis=1) + 1e-12)
    variances = ((profiles - means) ** 2).sum(axis=2) / sizes[own_class, None]
    by_chance = variances.sum() / 3  # about what `unlike` is for a class that is alike in all four directions
    steady = 3 * variances.sum(axis=0)[unlike.argmin()] < np.sort(variances.sum(axis=0))[1]  # headings do not move it
    alike = steady or unlike.min() < 6 * by_chance
    # A few classes may well differ most along another axis, so they need a larger lead, and under four cannot tell.
    lead = max(_LEAD, 3 / len(members) ** 2) if len(members) >= 4 else 1
    return (
        int(unlike.argmin()) if np.sort(unlike)[1] > 4 * unlike.min() and alike else -1,
        int(explained.argmax()) if explained.max() - np.sort(explained)[1] > lead else -1,
    )


def classes_told_apart_by_heading(clouds: Iterable[np.ndarray]) -> tuple[int, int] | None:
    """Two classes that differ clearly as stored, but look alike once one is rotated about y, if there are any.

    `clouds` has [S, N, C] normalised shapes of each class. A shape is described by the means of fixed random waves.
    """
    rng = np.random.default_rng(0)
    waves, phases = rng.normal(0, 3, (3, 48)).astype(np.float32), rng.uniform(0, 2 * np.pi, 48).astype(np.float32)
    rotated_waves = geometry.rotation_about_y(np.linspace(0, 2 * np.pi, 24, endpoint=False)) @ waves
    means, covariances, errors = [], [], []
    for shapes in clouds:
        described = np.stack([np.cos(shapes[..., :3] @ rotated + phases).mean(axis=1) for rotated in rotated_waves])
        means.append(described.mean(axis=1))
        covariances.append(np.cov(described[0].T) if len(shapes) >= _FEWEST_A_CLASS else np.eye(len(phases)))
        errors.append(np.trace(covariances[-1]) / len(shapes))  # the squared error of the mean
    every, spreads = np.array(means), np.array(covariances)  # [classes, rotations, waves], [classes, waves, waves]
    for label, mean in enumerate(every[:, 0]):
        gaps, squares = every[:, 0] - mean, ((every - mean) ** 2).sum(axis=-1)
        apart = squares[:, 0] ** 2 > 8 * np.einsum("kw,kwv,kv->k", gaps, spreads + spreads[label], gaps)  # 4 deviations
        by_chance = np.minimum(2 * (np.array(errors) + errors[label]), squares[:, 0] / 5)
        if (found := apart & (squares.min(axis=1) < by_chance + squares[:, 0] / 50)).any():
            return label, int(found.argmax())
    return None


def parts_keep_their_place(clouds: np.ndarray) -> bool:
    """Whether [S, N, C + 1] shapes with labelled parts face one way, so that a random rotation would hide something.

    If their headings are random, then the first two harmonics of a part's direction average to nothing.
    """
    level = clouds[..., 0] + 1j * clouds[..., 2]
    for label in np.unique(clouds[clouds[..., -1] >= 0, -1]):
        sizes = (members := clouds[..., -1] == label).sum(axis=1)
        for power in (1, 2):
            places = (level**power * members).sum(axis=1)[sizes > 0] / sizes[sizes > 0]
            if len(places) * abs(places.mean()) ** 2 > max(8, len(places) / 4) * np.mean(abs(places) ** 2):
                return True
    return False
