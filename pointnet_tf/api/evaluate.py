"""`evaluate`: from a model and shards or arrays to scores."""

import dataclasses
import functools
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pointnet_tf.api.process import check_device, environment
from pointnet_tf.data import classes
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.from_arrays import Labelled, has_point_labels, labelled
from pointnet_tf.data.model_input import stored_up_axis
from pointnet_tf.data.names import MODELNET40
from pointnet_tf.data.shard_search import listing_of
from pointnet_tf.data.shard_writer import Report, Shape, Target, write_shards
from pointnet_tf.data.shards import DEFAULT_DATA_DIR, SPLITS, Dataset, open_dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.evaluation.evaluator import Evaluator
from pointnet_tf.evaluation.protocol import Protocol
from pointnet_tf.geometry import UNKNOWN_AXIS
from pointnet_tf.geometry.spec import CloudSpec, ModelSpec, check_choice
from pointnet_tf.graph.exported import AnyModel, ExportedModel
from pointnet_tf.original.logs import namespace_line
from pointnet_tf.original.paper import Comparison
from pointnet_tf.prediction.model import Model, load
from pointnet_tf.tasks.point_scores import PROTOCOLS
from pointnet_tf.training import versus_paper

_PICTURES = 3  # of labelled points, without `visu`


def evaluate(
    model_path: str | os.PathLike[str] | Model = "log",
    data_dir: str | os.PathLike[str] | Labelled = DEFAULT_DATA_DIR,
    *,
    split: str = "test",
    dump_dir: str | os.PathLike[str] | None = None,
    num_point: int | None = None,
    batch_size: int = 4,
    num_votes: int = 1,
    rotation: str = "none",
    robustness: bool = False,
    seed: int = 0,
    visu: bool = False,
    test_area: int | None = None,
    model: str | os.PathLike[str] | None = None,
    channels: str | None = None,
    gpu: int | str | None = None,
    verbose: bool = False,
) -> dict[str, Any]:
    """Scores a model on a split of shards, or on `(clouds, labels)`, and returns the contents of metrics.json.

    The keywords are the flags of `pointnet-tf evaluate`. Files are written only with a `dump_dir`, and the log is
    printed only if `verbose`.
    """
    protocol = Protocol(batch_size, num_votes, rotation, seed=seed, num_point=num_point)
    check_choice("split", split, SPLITS)
    folder = None if dump_dir is None else Path(dump_dir).expanduser()
    if visu and not folder:
        raise PointNetError("visu needs a dump_dir to draw in")
    with environment(gpu), ExitStack() as held:
        check_device(gpu)
        stored, data = _open(model_path, data_dir, model, channels, split, test_area)
        trained, (stored, data) = stored.spec, _as_scored(stored, data, num_point)
        spec, protocol = stored.spec, dataclasses.replace(protocol, num_point=stored.spec.num_point)
        if spec.task == "regress" and (robustness or visu):
            raise PointNetError("--robustness and --visu are for classes, and this model gives values")
        if not isinstance(data, Dataset) and not spec.labels_points:
            data = _as_shards(data, stored, channels, split, Path(held.enter_context(tempfile.TemporaryDirectory())))

        from pointnet_tf.evaluation import dump, points, suspects

        if folder:
            dump.check_folder(folder)
        names: Sequence[str] = spec.class_names
        if isinstance(data, Dataset):
            _note_axes(data, spec, protocol)
            numbers, names = classes.class_numbers(data, split, spec, stored.takes_shards_as_stored)
            sources, clouds = data.sources(split), functools.partial(points.from_shards, stored, data, split)
        else:
            sources = [f"clouds[{row}]" for row in range(len(data[0]))]
            clouds = functools.partial(points.from_arrays, Model(stored), data, channels)

        cases = [(name, level) for name, kind in CORRUPTIONS.items() for level in kind.levels if robustness]
        comparison = votes = None
        if isinstance(data, Dataset) and not data.has_whole_scenes:
            scratch = folder or Path(tempfile.gettempdir())
            store = held.enter_context(closing(CloudStore(data, split, spec, scratch, stored.takes_shards_as_stored)))
            targets = classes.model_targets(data, split, spec, numbers)
            scores, *damaged = _score(stored, spec, store, targets, protocol, cases)
            if (split, spec.task) == ("train", "classify") and folder:
                votes = suspects.class_votes(stored, store, scores, data.groups(split))
            if split == "test" and set(data.class_names or names) == set(MODELNET40):
                comparison = Comparison(
                    scores, versus_paper.differences(stored.path, trained, data, store.digest, protocol)
                )
        elif robustness or (num_votes, rotation) != (1, "none"):
            raise PointNetError("--num_votes, --rotation and --robustness need shards of shapes or of blocks")
        else:
            scores, damaged = points.score(stored, clouds(range(len(sources)))), []

        described: dict[str, Any] = {"model_path": str(stored.path if isinstance(model_path, Model) else model_path)}
        described |= {"data_dir": str(data_dir) if isinstance(data_dir, str | os.PathLike) else "arrays"}
        described |= {"num_votes": num_votes, "rotation": rotation, "seed": seed, "split": split}
        described |= {"model": spec.model, "num_point": spec.num_point, "normalize": spec.normalize}
        described |= {"miou": PROTOCOLS[spec.task]} if spec.labels_points else {}
        accuracies = {case: one.accuracy for case, one in zip(cases, damaged, strict=True)}
        results = dump.results_of(spec.task)(scores, names, described, accuracies, comparison, votes)
        flags = {"batch_size": batch_size, "dump_dir": str(dump_dir), "gpu": gpu, "robustness": robustness}
        log = [namespace_line(described | flags | {"visu": visu}), *results.report()]
        if verbose:
            print("\n".join(log))
        if folder and isinstance(results, dump.PointResults):
            drawn = range(0, len(sources), 1 if visu else -(-len(sources) // _PICTURES))
            results.write_points(folder, log, {number: sources[number] for number in drawn}, clouds(drawn))
        elif folder:
            results.write(folder, log, sources, store if visu else None)
        return results.as_json()


def _open(
    model_path: str | os.PathLike[str] | Model,
    data_dir: str | os.PathLike[str] | Labelled,
    model: str | os.PathLike[str] | None,
    channels: str | None,
    split: str,
    test_area: int | None,
) -> tuple[AnyModel, Dataset | Labelled]:
    """The model and the test data, which must be for one task."""

    def opened(columns: str | Sequence[str] | None) -> AnyModel:
        return (model_path if isinstance(model_path, Model) else load(model_path, model=model, channels=columns)).stored

    if not isinstance(data_dir, str | os.PathLike):
        stored = opened(channels)
        pair = labelled(data_dir, task=stored.spec.task)
        if stored.spec.task != "regress" and has_point_labels(data_dir) != stored.spec.labels_points:
            raise PointNetError(f"the model needs a label for each {'point' if stored.spec.labels_points else 'cloud'}")
        return stored, pair
    if split == "val" and not listing_of(Path(data_dir).expanduser(), split):
        raise PointNetError(f"{data_dir} has no validation split")
    dataset = open_dataset(Path(data_dir).expanduser(), [split], None)
    stored = opened(channels or (dataset.spec.channels if dataset.spec else None))
    if dataset.task != stored.spec.task:
        raise PointNetError(f"{data_dir} is for the task {dataset.task}, and the model is for {stored.spec.task}")
    if dataset.task == "scenes" and not dataset.spec:
        dataset = open_dataset(dataset.path, [split], test_area or stored.spec.test_area)
    return stored, dataset


def _as_scored(
    stored: AnyModel, data: Dataset | Labelled, num_point: int | None
) -> tuple[AnyModel, Dataset | Labelled]:
    """Both, changed for another number of points, and for a model that takes shards as they are stored."""
    spec = stored.spec
    if num_point and stored.input_shape[1] not in (None, num_point):
        raise PointNetError(f"the model takes only {stored.input_shape[1]} points; got --num_point {num_point}")
    if isinstance(stored, ExportedModel) and not spec.labels_points and (num_point or 0) > spec.num_point:
        raise PointNetError(f"the export samples {spec.num_point} points at most; got --num_point {num_point}")
    spec = dataclasses.replace(spec, num_point=num_point or spec.num_point)
    if isinstance(data, Dataset) and stored.takes_shards_as_stored:
        spec = dataclasses.replace(spec, normalize="none")
        data = dataclasses.replace(data, spec=data.spec and dataclasses.replace(data.spec, up_axis="y"))
    return dataclasses.replace(stored, spec=spec), data


def _score(
    stored: AnyModel, spec: ModelSpec, store: CloudStore, targets: np.ndarray, protocol: Protocol, cases: list
) -> list[Any]:
    """The scores of the shapes as they are, and then under each corruption."""
    with ExitStack() as held:
        model: Any = stored
        if not isinstance(stored, ExportedModel):
            from pointnet_tf.nn.backend import isolated
            from pointnet_tf.nn.saving import to_keras

            held.enter_context(isolated())
            model = to_keras(stored.graph)
        bar = held.enter_context(tqdm(total=len(store) * (1 + len(cases)), unit="shape", leave=False, disable=None))
        evaluator, indices = Evaluator(model, spec), np.arange(len(store))
        protocols = [dataclasses.replace(protocol, corruption=case) for case in (None, *cases)]
        return [evaluator.score(store, indices, targets, one, bar.update) for one in protocols]


def _as_shards(pair: Labelled, stored: AnyModel, channels: str | None, split: str, folder: Path) -> Dataset:
    """A split of clouds that are read as `predict` reads them. Integers index classes that have names."""
    (clouds, labels), model, names = pair, Model(stored), stored.spec.class_names
    numbers = {name: number for number, name in enumerate(names)}
    if not all(name.isdigit() for name in names):
        numbers |= {number: number for number in range(len(names))}  # type: ignore[misc]

    def shapes() -> Iterator[Shape]:
        for row, (cloud, label) in enumerate(zip(clouds, labels, strict=True)):
            values = label if stored.spec.task == "regress" else ()
            if values and len(values) != len(names):
                raise PointNetError(f"cloud {row} has {len(values)} value(s), and the model gives {', '.join(names)}")
            if (number := 0 if values else numbers.get(label, numbers.get(str(label)))) is None:
                raise PointNetError(
                    f"cloud {row} has the label {label!r}, and the model's classes are {', '.join(names)}"
                )
            yield Shape(split, number, f"clouds[{row}]", model.load_cloud(cloud, channels=channels), values=values)

    spec = CloudSpec(**{name: getattr(stored.spec, name) for name in vars(CloudSpec())})
    write_shards(Target(folder, stored.spec.num_point, spec), Report(names), shapes(), [split])
    return open_dataset(folder, [split])


def _note_axes(dataset: Dataset, spec: ModelSpec, protocol: Protocol) -> None:
    if spec.rotation_invariant:
        return
    if spec.up_axis == UNKNOWN_AXIS and (protocol.num_votes > 1 or protocol.rotation == "up"):
        print("note: the model's up axis is unknown, so the shapes are rotated about y", file=sys.stderr)
    if dataset.spec and (axis := stored_up_axis(dataset, spec)) != spec.up_axis:
        print(f"note: rotating the shards' up axis, {axis}, to the model's, {spec.up_axis}", file=sys.stderr)
