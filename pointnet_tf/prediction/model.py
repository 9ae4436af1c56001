"""A trained model that predicts on files and arrays. It runs on NumPy, so it starts without TensorFlow."""

import dataclasses
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import writers
from pointnet_tf.data.clouds import Source, layout_for, read_scan
from pointnet_tf.data.readers import fields, unnamed
from pointnet_tf.data.readers.fields import Layout
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.samples import Sample, draw_sample, whole_sample
from pointnet_tf.errors import PointNetError, name_of, naming, result_or_error
from pointnet_tf.geometry.spec import ModelSpec, check_choice
from pointnet_tf.graph.exported import SUFFIXES, AnyModel, read_export
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.prediction import labelling
from pointnet_tf.prediction.doubts import doubts
from pointnet_tf.prediction.loading import BUNDLED, lacks_layers, read_model
from pointnet_tf.prediction.threads import on_all_cores
from pointnet_tf.tasks import task_of
from pointnet_tf.tasks.classify import Prediction
from pointnet_tf.tasks.regress import Estimate
from pointnet_tf.tasks.segment import Labelling

_NAME_THEM = "Its columns have no names; name them all, in order, with --channels (`skip` leaves one out)"
_POINTS_AT_ONCE, _FEWEST_BATCHES = 4096, 16
Columns = str | Sequence[str] | None


class Model:
    """What `load` and `train` return."""

    def __init__(self, stored: AnyModel) -> None:
        self.stored, self.spec, self.class_names = stored, stored.spec, stored.spec.class_names

    @property
    def with_layers(self) -> StoredModel:
        """`stored`, or the error that an ONNX or LiteRT export is not one."""
        if isinstance(self.stored, StoredModel):
            return self.stored
        raise lacks_layers(self.stored.path)

    def read_sample(self, source: Source, channels: Columns = None, in_order: bool = True) -> Sample:
        """The points that the model takes from a source, as they are stored there."""
        return self._sample(self._scan(source, channels)[0], in_order)

    def load_cloud(
        self, source: Source, up_axis: str | None = None, channels: Columns = None, category: str | None = None
    ) -> np.ndarray:
        """A path or an [N, C] array -> float32 [num_point, C], or all of a scene: the input for its exports."""
        self._check(up_axis, category)
        with naming(source):
            return self._cloud(self.read_sample(source, channels), up_axis, category)

    def predict(
        self,
        clouds: Any,
        top_k: int = 5,
        up_axis: str | None = None,
        channels: Columns = None,
        category: str | None = None,
    ) -> Any:
        """A path or an [N, C] array -> a `Prediction`, `Estimate` or `Labelling`. A list, or [B, N, C] -> a list.

        Clouds may have any size and offset, and objects any unit: they are cleaned and sampled as `prepare` does it.

        Args:
            top_k: How many classes `Prediction.top` has at most.
            up_axis: The axis that points up in these clouds. Unless given: the format's own, or as in training.
            channels: The columns of arrays and of files with no header. Unless given: as in the training data.
            category: The kind of object, for a model that knows the parts of several.
        """
        return one_or_all(clouds, lambda sources: self.predict_each(sources, top_k, up_axis, channels, category))

    def predict_each(
        self,
        sources: Sequence[Source],
        top_k: int = 5,
        up_axis: str | None = None,
        channels: Columns = None,
        category: str | None = None,
        outputs: Sequence[Path | None] | None = None,
    ) -> Iterator[Prediction | Estimate | Labelling | PointNetError]:
        """As `predict` on a list, but yields each answer when it is ready, and a bad source's error in its place.

        With `outputs`, each file is written there with its labels, and their probabilities are not kept.
        """
        if top_k < 1:
            raise PointNetError(f"top_k must be at least 1; got {top_k}")
        self._check(up_axis, category)

        def read(source: Source) -> tuple[Scan, Layout, Sample, np.ndarray]:
            scan, layout = self._scan(source, channels)
            sample = self._sample(scan, in_order=self.stored.depends_on_order)
            cloud = self._cloud(sample, up_axis, category)
            for doubt in doubts(cloud, self.spec):
                print(f"note: {name_of(source)}: {doubt}", file=sys.stderr)
            return scan, layout, sample, cloud

        def label(source: Source, output: Path | None) -> Labelling:
            scan, layout, sample, cloud = read(source)
            if self.spec.task == "scenes":
                sample.values.clear()  # to spare the memory
            found = labelling.label(self.stored, scan, cloud, sample, outputs is None)
            if output:
                writers.write(Path(str(source)), output, scan, self.spec, layout, found.class_ids)
            return found

        def classify(some: Sequence[Source]) -> list[Any]:
            clouds = [result_or_error(lambda source: read(source)[-1], source) for source in some]
            answers = self._answers([cloud for cloud in clouds if isinstance(cloud, np.ndarray)], top_k)
            return [cloud if isinstance(cloud, PointNetError) else next(answers) for cloud in clouds]

        if self.spec.labels_points:
            each: Callable = map if self.spec.task == "scenes" else on_all_cores  # whose windows have the threads
            jobs = list(zip(sources, outputs or [None] * len(sources), strict=True))
            yield from each(lambda job: result_or_error(label, *job), jobs)
        else:  # a few clouds at a time, so that the weights are read once for them all
            size = max(min(_POINTS_AT_ONCE // self.spec.num_point, len(sources) // _FEWEST_BATCHES), 1)
            for answers in on_all_cores(classify, [sources[at : at + size] for at in range(0, len(sources), size)]):
                yield from answers

    def _answers(self, clouds: Sequence[np.ndarray], top_k: int) -> Iterator[Any]:
        with np.errstate(all="ignore"):
            outputs = self.stored.network(np.stack(clouds))
        for at in range(len(clouds)):
            yield task_of(self.spec).prediction({name: one[at : at + 1] for name, one in outputs.items()}, top_k)

    def _scan(self, source: Source, channels: Columns) -> tuple[Scan, Layout]:
        """The scan, and what its columns are taken for if they have no names."""
        stored = [name for name in self.spec.channels if name != "room"]
        scan = read_scan(source, layout := layout_for(stored, channels or self.spec.columns or None))
        if not self.spec.labels_points:
            return scan, layout
        if columns := scan.unnamed_columns():
            if not channels:
                layout = unnamed.for_prediction(columns, layout or ("xyz",), self.spec.codes)
            named = fields.from_unnamed(
                columns, (*layout, *["skip"] * (len(columns) == fields.layout_width(layout) + 1))
            )
            own = {name: values for name, values in scan.channels.items() if scan.array and name not in layout}
            scan = dataclasses.replace(scan, channels=own | named.channels, hint=named.hint or _NAME_THEM)
        return dataclasses.replace(scan, noise=None), layout  # the labels that it has must not matter, even as noise

    def _sample(self, scan: Scan, in_order: bool) -> Sample:
        if self.spec.task == "scenes":
            return whole_sample(scan, self.spec.channels)
        return draw_sample(scan, self.spec.num_point, self.spec.channels, in_order=in_order)

    def _cloud(self, sample: Sample, up_axis: str | None, category: str | None) -> np.ndarray:
        cloud = sample.to_cloud(self.spec, up_axis)
        if not self.spec.categories:
            return cloud
        return np.insert(cloud, cloud.shape[1], list(self.spec.categories).index(str(category)), axis=1)

    def _check(self, up_axis: str | None, category: str | None) -> None:
        check_up_axis(self.spec, up_axis)
        if self.spec.categories and category not in self.spec.categories:
            found = f"got {category!r}" if category else "the model knows the parts of each"
            raise PointNetError(f"--category must be one of {', '.join(self.spec.categories)}; {found}")


def check_up_axis(spec: ModelSpec, up_axis: str | None) -> None:
    """Refuses an up axis of the user's files that the model cannot rotate to its own."""
    if up_axis is not None:
        check_choice("up_axis", up_axis, geometry.UP_AXES)
        if spec.up_axis == geometry.UNKNOWN_AXIS and not spec.rotation_invariant:
            raise PointNetError(
                "the up axis of this model's training set is unknown, so it takes files in that set's own axes; "
                "leave --up_axis out, or give it to `prepare` and train again"
            )


def load(
    model_path: str | os.PathLike[str] = BUNDLED,
    *,
    model: str | os.PathLike[str] | None = None,
    channels: str | Sequence[str] | None = None,
) -> Model:
    """Opens a run folder, a .keras file, an export or a TF1 checkpoint prefix; by default, the bundled model.

    Args:
        model: A .py file to run first, for layer classes that the model needs and does not store. Or the name of a
            network of ours, which must be the model's.
        channels: The input's columns, for a plain Keras model that takes more than xyz.
    """
    if is_file := str(model).endswith(".py"):
        from pointnet_tf.models.custom import import_file

        import_file(Path(str(model)).expanduser())
    path = Path(model_path).expanduser()
    stored = read_export(path) if path.suffix.lower() in SUFFIXES else read_model(model_path, channels)
    if model and not is_file and model != stored.spec.model:
        raise PointNetError(f"{model_path} is a {stored.spec.model}, but --model says {model}")
    return Model(stored)


def one_or_all(clouds: Any, answer_each: Callable[[list[Source]], Iterable[Any]]) -> Any:
    """The answer for one cloud, or the list of those for several. An error among them is raised."""
    single, results = _is_one_cloud(clouds), []
    for result in answer_each([clouds] if single else list(clouds)):
        if isinstance(result, PointNetError):
            raise result
        results.append(result)
    return results[0] if single else results


def _is_one_cloud(clouds: Any) -> bool:
    if isinstance(clouds, str | os.PathLike):
        return True
    if isinstance(clouds, list | tuple):  # of clouds, or of one cloud's points
        return bool(clouds) and isinstance(clouds[0], list | tuple | np.ndarray) and np.ndim(clouds[0]) == 1
    return not isinstance(clouds, Iterator) and np.ndim(clouds) != 3
