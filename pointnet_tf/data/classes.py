"""Matches the labels of shards to the classes of a model."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf.data.shards import Dataset
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import ModelSpec, numbered_classes


def classes_to_learn(dataset: Dataset) -> dict[str, Any]:
    """The `class_names` of a model of this set and, for labelled points, its `task`, `codes` and `categories`."""
    names = dataset.names()
    if dataset.task == "classify":
        return {"class_names": names}
    if dataset.task == "regress":
        values = dataset.targets("train")
        if constant := [name for name, spread in zip(names, np.ptp(values, axis=0), strict=True) if not spread]:
            raise PointNetError(f"{dataset.path}: every training shape has the same {constant[0]}")
        return {"task": "regress", "class_names": names, "target_scales": np.c_[values.mean(0), values.std(0)].tolist()}
    learnt = np.flatnonzero(dataset.class_counts("train")).tolist()
    for split in dataset.splits:
        if unseen := [names[label] for label in np.flatnonzero(dataset.class_counts(split)) if label not in learnt]:
            raise PointNetError(
                f"{dataset.path}: the {split} split has points of {', '.join(unseen)}, and the train split has none"
            )
    parts: dict[str, list[int]] = {}
    for category, label in sorted({key for shard in dataset.shards("train") for key in shard.counts}):
        parts.setdefault((dataset.category_names or ("",))[category], []).append(learnt.index(label))
    return {
        "task": dataset.task,
        "class_names": [names[label] for label in learnt],
        "codes": [dataset.spec.codes[label] if dataset.spec else label for label in learnt],
        "categories": parts if len(parts) > 1 else {},
    }


def class_numbers(
    dataset: Dataset, split: str, spec: ModelSpec, by_number: bool = False
) -> tuple[np.ndarray, Sequence[str]]:
    """The model's number for each stored label, and the names to report under.

    Classes are matched by name, unless `by_number` or the shards or the model have no names.
    """
    ours, theirs, labels = spec.class_names, dataset.class_names, np.flatnonzero(dataset.class_counts(split))
    if spec.task == "regress":
        return np.zeros(1, int), ours
    if (
        spec.codes
        and not spec.categories
        and not by_number
        and theirs
        and not set(ours).issuperset(np.take(theirs, labels))
    ):
        named = dict(zip(spec.codes, ours, strict=True))  # where only one of the two has names, by their codes
        codes = dataset.spec.codes if dataset.spec else range(len(theirs))
        if all(name.isdigit() for name in ours) or all(name.isdigit() for name in theirs):
            theirs = tuple(named.get(code, name) for code, name in zip(codes, theirs, strict=True))
    numbered = numbered_classes(len(ours))
    if theirs and not by_number and (ours != numbered or all(name.isdigit() for name in theirs)):
        return _by_name(dataset, theirs, ours, labels, "classes"), ours
    if labels.max() >= len(ours):
        raise PointNetError(f"{dataset.path} has the label {labels.max()}, but the model has {len(ours)} classes")
    if not theirs and not by_number and ours != numbered:
        print(f"note: {dataset.path} has no shape_names.txt; its labels are taken as the model's", file=sys.stderr)
    return np.arange(len(dataset.names())), (*theirs[: len(ours)], *numbered[len(theirs) :]) if theirs else ours


def model_targets(dataset: Dataset, split: str, spec: ModelSpec, numbers: np.ndarray) -> np.ndarray:
    """The label of each shape by the `class_numbers`, or its values in the model's order."""
    if spec.task != "regress":
        return dataset.labels(split) if spec.labels_points else numbers[dataset.labels(split)]
    if missing := [name for name in spec.class_names if name not in dataset.names()]:
        raise PointNetError(f"{dataset.path} has no {missing[0]}; it has {', '.join(dataset.names())}")
    return dataset.targets(split)[:, [dataset.names().index(name) for name in spec.class_names]]


def category_numbers(dataset: Dataset, split: str, spec: ModelSpec) -> np.ndarray:
    """The model's number for each stored category."""
    if not dataset.category_names:
        raise PointNetError(
            f"{dataset.path} has no categories, and the model needs one of {', '.join(spec.categories)}"
        )
    return _by_name(
        dataset, dataset.category_names, list(spec.categories), np.unique(dataset.labels(split)), "categories"
    )


def _by_name(dataset: Dataset, theirs: Sequence[str], ours: Sequence[str], used: np.ndarray, what: str) -> np.ndarray:
    numbers = np.array([ours.index(name) if name in ours else -1 for name in theirs])
    if unknown := [theirs[label] for label in used if numbers[label] < 0]:
        raise PointNetError(f"{dataset.path} has {what} that the model does not: {', '.join(unknown)}")
    return numbers
