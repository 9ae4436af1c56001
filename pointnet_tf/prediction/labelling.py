"""A class for every stored point of a scan."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from pointnet_tf.data import samples
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.geometry import blocks, sampling
from pointnet_tf.graph.exported import AnyModel, ExportedModel
from pointnet_tf.prediction.threads import on_all_cores
from pointnet_tf.tasks.probabilities import softmax
from pointnet_tf.tasks.segment import Labelling

_WINDOW = 8  # blocks across
_AT_ONCE = 2048  # points that go through the network together, whose values stay in the cache
_MOST_NEAREST = 1 << 21  # of a scene's points, those that a dropped point may take its label from


def label(
    stored: AnyModel, scan: Scan, cloud: np.ndarray, sample: samples.Sample, with_probabilities: bool
) -> Labelling:
    """From the `cloud` that was made of a scan's `sample`. A point that is not in it takes the nearest one's answer."""
    spec, answered = stored.spec, np.zeros(len(scan), bool)
    class_ids = np.zeros(len(scan), np.int16)
    probabilities = np.empty((len(scan), len(spec.class_names)), np.float32) if with_probabilities else None

    def answer(rows: np.ndarray, chances: np.ndarray, places: np.ndarray) -> None:
        answered[rows], class_ids[rows] = True, chances.argmax(axis=1)[places]
        if probabilities is not None:
            probabilities[rows] = chances[places]

    if spec.task == "scenes":
        for rows, chances, places in scene_probabilities(stored, cloud):
            answer(sample.rows[rows], chances, places)
        if not answered.all():
            some = sampling.at_most(sample.rows, _MOST_NEAREST)
            xyz = samples.coordinates(scan, some)
            chances = (
                np.eye(len(spec.class_names), dtype=np.float32)[class_ids[some]]
                if probabilities is None
                else probabilities[some]
            )
    else:
        xyz, chances = sample.values["xyz"], softmax(np, stored.network(cloud[None])["logits"][0])
    if not answered.all() and len(rows := np.flatnonzero(~answered & samples.sane_points(scan))):
        from scipy.spatial import KDTree

        answer(rows, chances, KDTree(xyz, balanced_tree=False).query(samples.coordinates(scan, rows))[1])
    if len(rows := np.flatnonzero(~answered)):  # a point that has no place is of the commonest class
        commonest = chances.argmax(axis=1) == np.bincount(chances.argmax(axis=1)).argmax()
        answer(rows, chances[commonest].mean(axis=0, keepdims=True), np.zeros(len(rows), int))
    return Labelling(class_ids, probabilities, spec.class_names, spec.codes)


def scene_probabilities(stored: AnyModel, cloud: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each window of an [N, C] scene: its rows, the probabilities of its cells, and the cell of each row."""
    from tqdm import tqdm  # here, as it is slow to import and most predictions show no bar

    scene = stored.spec.preprocess(cloud)
    windows = list(blocks.windows(scene, _WINDOW, blocks.BLOCK / 2))
    with tqdm(total=len(scene), unit=" points", unit_scale=True, leave=False, disable=None, delay=1) as bar:
        for found in on_all_cores(functools.partial(_window, stored, scene), windows):
            bar.update(len(found[0]))
            yield found


def _window(
    stored: AnyModel, scene: np.ndarray, window: tuple[np.ndarray, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Blends two grids of blocks, half a block apart. A grid's weight falls to zero at its blocks' sides."""
    (rows, own), spec = window, stored.spec
    if isinstance(stored, ExportedModel):
        # It describes the points itself, so they stay plain, as for any custom network.
        spec = dataclasses.replace(spec, model="custom")
    points, numbers = spec.voxel_downsample(scene[rows])
    wanted = np.zeros(len(points), bool)
    wanted[numbers[:own]] = True
    total, rng = np.zeros((len(points), len(spec.class_names)), np.float32), np.random.default_rng(0)
    is_one_block = own == len(scene) and points[:, :3:2].max() - points[:, :3:2].min() < blocks.BLOCK
    for shift in (0.0, blocks.BLOCK / 2)[: 2 - is_one_block]:
        chances = np.zeros_like(total)
        for some in _batches(stored, points, wanted, shift, rng):
            chances[some] = (
                stored.network(spec.as_input(points[some]))
                if isinstance(stored, ExportedModel)
                else stored.network(spec.features(points[some]), start=stored.network.features)
            )["logits"]
        total += softmax(np, chances) * blocks.centrality(points, shift)[:, None]
    return rows[:own], total / total.sum(axis=1, keepdims=True), numbers[:own]


def _batches(
    stored: AnyModel, points: np.ndarray, wanted: np.ndarray, shift: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """[B, N] rows, of the blocks that have a `wanted` point. An export that describes points needs whole blocks."""
    if isinstance(stored, ExportedModel) and stored.spec.sees_surroundings:
        return [rows[None] for rows in blocks.rows_of_blocks(points, shift) if wanted[rows].any()]
    chunks, step = blocks.chunks(points, stored.spec.num_point, shift, rng), -(-_AT_ONCE // stored.spec.num_point)
    chunks = chunks[wanted[chunks].any(axis=1)]
    return np.split(chunks, range(step, len(chunks), step))
