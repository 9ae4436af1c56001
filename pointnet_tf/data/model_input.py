"""Fits the clouds of shards to a model's input: their up axis, size, and ranges of colour and intensity."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import classes, ranges, scene_scale
from pointnet_tf.data.shards import Dataset
from pointnet_tf.errors import PointNetError, naming
from pointnet_tf.geometry.spec import UNLABELLED, CloudSpec, ModelSpec, Ranges

_TYPICAL = (0.01, 0.99)  # quantiles of a shape's colours that a few glints do not move


def stored_up_axis(dataset: Dataset, spec: ModelSpec) -> str:
    """The up axis of the shards, or the model's where they are taken to be alike, as `predict` would take the files.

    That is so if either is unknown, or if the model's was only assumed and the user has not stated the shards'.
    """
    axis = dataset.spec.up_axis if dataset.spec else spec.shard_up_axis
    alike = geometry.UNKNOWN_AXIS in (axis, spec.up_axis) or not (dataset.up_axis_given or spec.format_axes)
    return spec.up_axis if alike else axis


def model_blocks(dataset: Dataset, split: str, spec: ModelSpec, by_number: bool = False) -> Iterator[np.ndarray]:
    """A split as float64 blocks [S, N, C], in the unit and ranges that the model takes, and with the shards' axes.

    Where points are labelled, one more column has each one's class; see `classes.class_numbers`.
    """
    prepared = dataset.spec
    if spec.labels_points:
        numbers = np.append(classes.class_numbers(dataset, split, spec, by_number)[0], UNLABELLED)
        categories = classes.category_numbers(dataset, split, spec) if spec.categories else None
    if prepared and spec.normalize == "center" and prepared.normalize not in geometry.KEEPS_SIZE:
        raise PointNetError(
            f"{dataset.path} was prepared with --normalize {prepared.normalize}, which erased the shapes' sizes; "
            "prepare it again with --normalize center"
        )
    for block in _stored_blocks(dataset, split, spec):
        for name, span in geometry.columns(spec.channels).items():
            values = block[..., span]
            if name == "xyz":
                values *= prepared.unit / spec.unit if prepared and prepared.unit and spec.unit else 1
            elif name == "normal":
                values[:] = values if prepared else geometry.unit_length(values)
            elif name == "room":
                continue
            elif not prepared:  # other people's shards hold colours as their files did
                _to_unit_range(values, values, name, spec, dataset)
            elif found := _other_range(prepared, spec, name):
                kind, low, high = found
                _to_unit_range(low + values * (high - low), values, kind, spec, dataset)
        if spec.labels_points:
            category, label = block[..., -2].astype(int), block[..., -1].astype(int)
            block = np.dstack(
                [block[..., :-2], *([] if categories is None else [categories[category]]), numbers[label]]
            )
        yield block


def measure_ranges(dataset: Dataset, spec: ModelSpec) -> dict[str, Ranges]:
    """The `value_ranges` and `typical_ranges` of a model of this training set."""
    spans = geometry.brightness_columns(spec.channels)
    if spans and not dataset.spec:
        blocks = _stored_blocks(dataset, "train", spec)
        extremes = ({name: (b[..., span].min(), b[..., span].max()) for name, span in spans.items()} for b in blocks)
        spec = dataclasses.replace(spec, value_ranges=ranges.ranges_of_set(extremes))
    typical = {}
    if spans or spec.normalize in geometry.KEEPS_SIZE:
        radii, shades = [], []
        for block in model_blocks(dataset, "train", spec):
            radii.append(np.linalg.norm(geometry.normalize(block[..., :3], spec.normalize), axis=-1).max(axis=1))
            shades.append([np.quantile(block[..., span], _TYPICAL, axis=(1, 2)) for span in spans.values()])
        for name, quantiles in zip(spans, zip(*shades, strict=True), strict=True):
            low, high = float(np.hstack(quantiles).min()), float(np.hstack(quantiles).max())
            typical[name] = (low, high) if high > low else (0, 1)
        if spec.task == "scenes":
            upright = dataclasses.replace(spec, up_axis=stored_up_axis(dataset, spec), typical_ranges={})
            scenes = (upright.preprocess(scene) for block in model_blocks(dataset, "train", spec) for scene in block)
            typical["xyz"] = (0, scene_scale.block_width(scenes, len(dataset.labels("train")), spec.stored_blocks) / 2)
        # A power of four leaves shapes that are about the size of the unit sphere exactly as they are.
        elif (size := 4.0 ** round(np.log2(np.median(np.concatenate(radii)) or 1) / 2)) != 1:
            typical["xyz"] = (0, size)
    return {"value_ranges": spec.value_ranges, "typical_ranges": typical}


def _stored_blocks(dataset: Dataset, split: str, spec: ModelSpec) -> Iterator[np.ndarray]:
    columns = spec.columns if sorted(spec.columns) == sorted(spec.channels) else spec.channels
    return dataset.blocks(split, None if dataset.has_whole_scenes else spec.num_point, columns)


def _other_range(prepared: CloudSpec, spec: ModelSpec, channel: str) -> tuple[str, float, float] | None:
    """The kind and the range that all of a channel's values in the shards came from, if the model's set had another."""
    kinds = sorted(kind for kind in prepared.value_ranges if kind.startswith(channel))
    if len({tuple(prepared.value_ranges[kind]) for kind in kinds}) != 1:
        return None
    low, high = prepared.value_ranges[kinds[0]]
    return None if spec.value_ranges.get(kinds[0]) == [low, high] else (kinds[0], low, high)


def _to_unit_range(stored: np.ndarray, out: np.ndarray, kind: str, spec: ModelSpec, dataset: Dataset) -> None:
    with naming(dataset.path):
        out[:] = [ranges.to_unit_range(cloud, kind, (cloud.min(), cloud.max()), spec) for cloud in stored]
