"""`evaluate`: from a model and shards or arrays to scores."""

import dataclasses
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from pointnet_tf.api.process import environment
from pointnet_tf.data import classes
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.from_arrays import Labelled, has_point_labels, labelled
from pointnet_tf.data.model_input import stored_up_axis
from pointnet_tf.data.names import MODELNET40
from pointnet_tf.data.shard_writer import Report, Shape, Target, write_shards
from pointnet_tf.data.shards import DEFAULT_DATA_DIR, Dataset, open_dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.evaluation.protocol import Protocol
from pointnet_tf.geometry import UNKNOWN_AXIS
from pointnet_tf.geometry.spec import CloudSpec, ModelSpec
from pointnet_tf.graph.model import StoredModel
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
    """Scores a model on the test split of shards, or on `(clouds, labels)`, and returns the contents of metrics.json.

    The keywords are the flags of `pointnet-tf evaluate`. Files are written only with a `dump_dir`, and the log is
    printed only if `verbose`.
    """
    protocol = Protocol(batch_size, num_votes, rotation, seed=seed, num_point=num_point)
    folder = None if dump_dir is None else Path(dump_dir).expanduser()
    if visu and not folder:
        raise PointNetError("visu needs a dump_dir to draw in")
    with environment(gpu), ExitStack() as held:
        on_disk = isinstance(data_dir, str | os.PathLike)
        dataset = open_dataset(Path(data_dir).expanduser(), ["test"], None) if on_disk else None  # type: ignore[arg-type]
        names_of_columns = channels or (dataset.spec.channels if dataset and dataset.spec else None)
        stored = (
            model_path if isinstance(model_path, Model) else load(model_path, model=model, channels=names_of_columns)
        ).stored
        if num_point and stored.input_shape[1] not in (None, num_point):
            raise PointNetError(f"the model takes only {stored.input_shape[1]} points; got --num_point {num_point}")
        spec = dataclasses.replace(stored.spec, num_point=num_point or stored.spec.num_point)
        protocol = dataclasses.replace(protocol, num_point=spec.num_point)
        pair = None if dataset else labelled(data_dir)  # type: ignore[arg-type]
        found = (
            dataset.task
            if dataset
            else "classify"
            if not has_point_labels(data_dir)
            else spec.task
            if spec.labels_points
            else "parts"
        )  # type: ignore[arg-type]
        if found != spec.task:
            raise PointNetError(
                f"{data_dir if dataset else 'the data'} is for the task {found}, and the model is for {spec.task}"
            )
        if dataset and dataset.task == "scenes" and not dataset.spec:
            dataset = open_dataset(dataset.path, ["test"], test_area or spec.test_area)
        if pair and not spec.labels_points:
            shards = Path(held.enter_context(tempfile.TemporaryDirectory()))
            dataset = _as_shards(pair, dataclasses.replace(stored, spec=spec), channels, shards)
        elif dataset and stored.takes_shards_as_stored:
            spec = dataclasses.replace(spec, normalize="none")
            dataset = dataclasses.replace(dataset, spec=dataset.spec and dataclasses.replace(dataset.spec, up_axis="y"))
        trained, stored = stored, dataclasses.replace(stored, spec=spec)

        from pointnet_tf.evaluation import dump, points

        if folder:
            dump.check_folder(folder)
        cases = [(name, level) for name, kind in CORRUPTIONS.items() for level in kind.levels if robustness]
        names: Sequence[str] = spec.class_names
        if dataset:
            _note_axes(dataset, spec, protocol)
            numbers, names = classes.class_numbers(dataset, "test", spec, stored.takes_shards_as_stored)
        sources = dataset.sources("test") if dataset else [f"clouds[{row}]" for row in range(len(pair[0]))]  # type: ignore[index]

        def clouds(wanted: Sequence[int]) -> Iterator[points.Labelled]:
            if dataset:
                return points.from_shards(stored, dataset, wanted)
            return points.from_arrays(Model(stored), *([part[row] for row in wanted] for part in pair or ()), channels)  # type: ignore[call-arg]

        if dataset and not (spec.task == "scenes" and dataset.spec):
            scratch = folder or Path(tempfile.gettempdir())
            store = held.enter_context(
                closing(CloudStore(dataset, "test", spec, scratch, stored.takes_shards_as_stored))
            )
            targets = store.labels if spec.labels_points else numbers[store.labels]
            scores, *damaged = _score(stored, spec, store, targets, protocol, cases)
        elif robustness or (num_votes, rotation) != (1, "none"):
            raise PointNetError(
                "--num_votes, --rotation and --robustness need shards of shapes or blocks; these clouds are scored whole"
            )
        else:
            scores, damaged = points.score(stored, clouds(range(len(sources)))), []

        described = {"model_path": str(stored.path if isinstance(model_path, Model) else model_path)}
        described |= {"data_dir": str(data_dir) if on_disk else "arrays", "split": "test", "task": spec.task}
        described |= {"num_votes": num_votes, "rotation": rotation, "seed": seed}  # type: ignore[dict-item]
        described |= {"model": spec.model, "num_point": spec.num_point, "normalize": spec.normalize}  # type: ignore[dict-item]
        described |= {"miou": PROTOCOLS[spec.task]} if spec.labels_points else {}
        comparison = None
        if dataset and set(dataset.class_names or names) == set(MODELNET40):
            comparison = Comparison(
                scores, versus_paper.differences(stored.path, trained.spec, dataset, store.digest, protocol)
            )
        accuracies = {case: one.accuracy for case, one in zip(cases, damaged, strict=True)}
        results = (dump.PointResults if spec.labels_points else dump.Results)(
            scores, names, described, accuracies, comparison
        )
        flags = {
            "batch_size": batch_size,
            "dump_dir": str(dump_dir),
            "gpu": gpu,
            "robustness": robustness,
            "visu": visu,
        }
        log = [namespace_line(described | flags), *results.report()]
        if verbose:
            print("\n".join(log))
        if folder and isinstance(results, dump.PointResults):
            drawn = range(0, len(sources), 1 if visu else -(-len(sources) // _PICTURES))
            results.write_points(folder, log, {number: sources[number] for number in drawn}, clouds(drawn))
        elif folder:
            results.write(folder, log, (store, sources) if visu else None)
        return results.as_json()


def _score(
    stored: StoredModel, spec: ModelSpec, store: CloudStore, targets: np.ndarray, protocol: Protocol, cases: list
) -> list[Any]:
    """The scores of the shapes as they are, and then under each corruption."""
    from pointnet_tf.evaluation.evaluator import Evaluator
    from pointnet_tf.nn.backend import isolated
    from pointnet_tf.nn.saving import to_keras

    with isolated(), tqdm(total=len(store) * (1 + len(cases)), unit="shape", leave=False, disable=None) as bar:
        evaluator, indices = Evaluator(to_keras(stored.graph), spec), np.arange(len(store))
        protocols = [dataclasses.replace(protocol, corruption=case) for case in (None, *cases)]
        return [evaluator.score(store, indices, targets, one, bar.update) for one in protocols]


def _as_shards(pair: Labelled, stored: StoredModel, channels: str | None, folder: Path) -> Dataset:
    """A test split of clouds that are read as `predict` reads them. Integers index classes that have names."""
    (clouds, labels), model, names = pair, Model(stored), stored.spec.class_names
    numbers = {name: number for number, name in enumerate(names)}
    if not all(name.isdigit() for name in names):
        numbers |= {number: number for number in range(len(names))}  # type: ignore[misc]

    def shapes() -> Iterator[Shape]:
        for row, (cloud, label) in enumerate(zip(clouds, labels, strict=True)):
            if (number := numbers.get(label, numbers.get(str(label)))) is None:
                raise PointNetError(
                    f"cloud {row} has the label {label!r}, and the model's classes are {', '.join(names)}"
                )
            yield Shape("test", number, f"clouds[{row}]", model.load_cloud(cloud, channels=channels))

    spec = CloudSpec(**{name: getattr(stored.spec, name) for name in vars(CloudSpec())})
    write_shards(Target(folder, stored.spec.num_point, spec), Report(names), shapes(), ["test"])
    return open_dataset(folder, ["test"])


def _note_axes(dataset: Dataset, spec: ModelSpec, protocol: Protocol) -> None:
    if spec.rotation_invariant:
        return
    if spec.up_axis == UNKNOWN_AXIS and (protocol.num_votes > 1 or protocol.rotation == "up"):
        print("note: the model's up axis is unknown, so the shapes are rotated about y", file=sys.stderr)
    if dataset.spec and (axis := stored_up_axis(dataset, spec)) != spec.up_axis:
        print(f"note: rotating the shards' up axis, {axis}, to the model's, {spec.up_axis}", file=sys.stderr)
