"""A small labelled set of generated solids, y up, for trying the commands without any data."""

from collections.abc import Iterator

import numpy as np

from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.samples import draw_sample
from pointnet_tf.data.shard_writer import Shape, Target
from pointnet_tf.errors import PointNetError

CLASS_NAMES = ("box", "cone", "cylinder", "sphere", "table", "torus")
SHAPES_A_CLASS = {"train": 32, "test": 10}


def shapes(target: Target) -> Iterator[Shape]:
    spec = target.spec
    if not set(spec.channels) <= {"xyz", "normal"} or spec.up_axis != "y":
        raise PointNetError("the demo shapes are y up and have only the channels xyz and normal")
    rng = np.random.default_rng(target.seed)
    for split, count in SHAPES_A_CLASS.items():
        for number in rng.permutation(count * len(CLASS_NAMES)).tolist():
            label = number % len(CLASS_NAMES)
            scan = _solid(CLASS_NAMES[label], rng)
            cloud = draw_sample(scan, target.num_point, spec.channels, pool=target.num_point).to_cloud(spec)
            yield Shape(split, label, f"demo/{CLASS_NAMES[label]}/{split}/{number}", cloud)


def _solid(name: str, rng: np.random.Generator) -> Scan:
    """A mesh made by sweeping a profile of (radius, height) about the y axis; four sides make it square."""
    height, thin = rng.uniform(0.6, 1.5), rng.uniform(0.15, 0.35)
    arc = np.linspace(0, np.pi, 13)
    profiles = {
        "box": [(0, -height), (1, -height), (1, height), (0, height)],
        "cone": [(0, -height), (1, -height), (0, height)],
        "cylinder": [(0, -2 * height), (thin + 0.3, -2 * height), (thin + 0.3, 2 * height), (0, 2 * height)],
        "sphere": np.column_stack([np.sin(arc), -np.cos(arc) * rng.uniform(0.85, 1.15)]),
        "table": [(0, -height), (0.4, -height), (thin / 2, 0.1 - height), (thin / 2, 0), (1, 0), (1, 0.08), (0, 0.08)],
        "torus": np.column_stack([1 + thin * np.cos(2 * arc), thin * np.sin(2 * arc)]),
    }
    radius, y = np.array(profiles[name], float).T
    sides = 4 if name in ("box", "table") else 24
    angle = np.linspace(0, 2 * np.pi, sides + 1)[:, None] + rng.uniform(0, 2 * np.pi)
    x, z = radius * np.cos(angle) * rng.uniform(0.85, 1.15), radius * np.sin(angle)
    grid = np.arange(x.size).reshape(x.shape)
    quads = np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=-1).reshape(-1, 4)
    xyz = [x.ravel(), np.tile(y, sides + 1), z.ravel()]
    return Scan({"xyz": xyz}, ["x", "y", "z"], quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
