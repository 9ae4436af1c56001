"""Scoring a model that labels points on all the points of each cloud."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import point_labels
from pointnet_tf.data.clouds import read_scan
from pointnet_tf.data.model_input import model_blocks, stored_up_axis
from pointnet_tf.data.shards import Dataset
from pointnet_tf.errors import PointNetError, naming
from pointnet_tf.geometry.spec import UNLABELLED
from pointnet_tf.graph.exported import AnyModel
from pointnet_tf.prediction.labelling import scene_probabilities
from pointnet_tf.prediction.model import Model
from pointnet_tf.tasks.point_scores import PointScores, iou_counts
from pointnet_tf.tasks.probabilities import softmax


class ScoredCloud(NamedTuple):
    """One cloud, with y up, and the model's answer for it."""

    xyz: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    chances: np.ndarray  # the probability that was given to each point's true class


def from_shards(stored: AnyModel, dataset: Dataset, split: str, wanted: Sequence[int]) -> Iterator[ScoredCloud]:
    """These clouds. A whole scene is labelled as `predict` would label it, on all of its points."""
    spec = dataclasses.replace(stored.spec, up_axis=stored_up_axis(dataset, stored.spec))
    clouds = (cloud for block in model_blocks(dataset, split, spec, stored.takes_shards_as_stored) for cloud in block)
    for cloud in (cloud for number, cloud in enumerate(clouds) if number in wanted):
        cloud = geometry.change_up_axis(cloud, spec.up_axis, stored.spec.up_axis, spec.channels).astype(np.float32)
        points, truth, each = cloud[:, :-1], cloud[:, -1].astype(int), np.arange(len(cloud))
        predicted, chances = np.empty_like(truth), np.empty(len(truth), np.float32)
        for rows, found, places in (
            scene_probabilities(stored, points)
            if dataset.has_whole_scenes
            else [(each, softmax(np, stored.network(points[None])["logits"][0]), each)]
        ):
            predicted[rows], chances[rows] = found.argmax(axis=1)[places], found[places, truth[rows]]
        yield ScoredCloud(
            geometry.change_up_axis(points[:, :3], stored.spec.up_axis, "y", ["xyz"]), truth, predicted, chances
        )


def from_arrays(
    model: Model, pair: tuple[Any, Any], channels: str | None, wanted: Sequence[int]
) -> Iterator[ScoredCloud]:
    """Labels are the model's codes or names."""
    spec = model.spec
    if spec.categories:
        raise PointNetError("a model of several categories is scored on shards, which record each shape's")
    numbers = {str(key): number for keys in (spec.class_names, spec.codes) for number, key in enumerate(keys)}
    for row in wanted:
        cloud, of_points = pair[0][row], pair[1][row]
        found = model.predict(np.asarray(cloud), channels=channels)
        with naming(f"clouds[{row}]"):
            scan, vocabulary, *_ = point_labels.with_labels(read_scan(np.asarray(cloud)), (), None, of_points)
            if unknown := set(vocabulary) - numbers.keys():
                raise PointNetError(
                    f"has the label {min(unknown)}, and the model's classes are {', '.join(spec.class_names)}"
                )
        truth = np.array([*map(numbers.get, vocabulary), UNLABELLED])[scan.channels["label"][0]]
        xyz = geometry.change_up_axis(np.nan_to_num(np.transpose(scan.channels["xyz"])), spec.up_axis, "y", ["xyz"])
        yield ScoredCloud(xyz, truth, found.class_ids, found.probabilities[np.arange(len(truth)), truth])


def score(stored: AnyModel, clouds: Iterable[ScoredCloud]) -> PointScores:
    tallies, loss = [], 0.0
    for _, truth, predicted, chances in clouds:
        tallies.append(iou_counts(truth, predicted, len(stored.spec.class_names)))
        loss -= float(np.log(np.maximum(chances[truth >= 0], 1e-30)).sum(dtype=float))
    if not (count := np.sum(tallies, axis=0)[0].sum()):
        raise PointNetError("there is no labelled point to score")
    return PointScores(np.array(tallies), loss / count, stored.spec)
