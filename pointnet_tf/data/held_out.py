"""Setting training shapes aside. Those with one number in `groups`, such as copies of a shape, stay on one side."""

import numpy as np

from pointnet_tf.errors import PointNetError

FEWEST_SPARED, MOST_SPARED = 3, 400  # for calibration; more would hardly move a temperature or a threshold


def hold_out(
    labels: np.ndarray, fraction: float, seed: int, groups: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices for training and for validation, with that share of each class held out, but never all of one."""
    rng = np.random.default_rng([seed, 0])
    _, firsts, copies = np.unique(np.arange(len(labels)) if groups is None else groups, True, True)
    held = np.zeros(len(firsts), bool)
    for label in np.unique(labels[firsts]) if fraction else ():
        members = rng.permutation(np.flatnonzero(labels[firsts] == label))
        held[members[: min(max(round(fraction * len(members)), 1), len(members) - 1)]] = True
    held = held[copies]
    if fraction and not held.any():
        raise PointNetError("--val_fraction leaves the validation split empty: every class has only one training shape")
    return np.flatnonzero(~held), np.flatnonzero(held)


def spare(
    indices: np.ndarray, labels: np.ndarray, fraction: float, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Divides `indices` into those to learn from and those to calibrate on, of which a tiny set has none.

    The classes give in proportion, and none gives over a quarter of its shapes. They are the same shapes for any
    `--seed`, so a run that starts from another's weights has not seen them either.
    """
    rng = np.random.default_rng(0)
    _, firsts, copies = np.unique(indices if groups is None else groups[indices], True, True)
    classes, turns = labels[indices[firsts]], np.full(len(firsts), np.inf)
    for label in np.unique(classes):
        members = rng.permutation(np.flatnonzero(classes == label))
        turns[members[: len(members) // 4]] = (np.arange(len(members) // 4) + rng.random()) / len(members)
    count = min(max(round(fraction * len(firsts)), FEWEST_SPARED), MOST_SPARED, np.isfinite(turns).sum())
    held = np.isin(copies, np.argsort(turns)[: count * (count >= FEWEST_SPARED)])
    return indices[~held], indices[held]
