"""A trained model that predicts on files and arrays. It runs on NumPy, so it starts without TensorFlow."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, overload

import numpy as np
from threadpoolctl import threadpool_limits

from pointnet_tf import geometry
from pointnet_tf.data.clouds import Source, read_sample
from pointnet_tf.data.samples import Sample
from pointnet_tf.errors import PointNetError, naming
from pointnet_tf.geometry.spec import ModelSpec, check_choice
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.prediction.loading import BUNDLED, read_model
from pointnet_tf.tasks import task_of
from pointnet_tf.tasks.classify import Prediction

_MOST_THREADS = 4  # each may hold a large file


class Classifier:
    """What `load` and `train` return."""

    def __init__(self, stored: StoredModel) -> None:
        self.stored, self.spec, self.class_names = stored, stored.spec, stored.spec.class_names

    def read_sample(self, source: Source, channels: str | Sequence[str] | None = None) -> Sample:
        """The points that the model takes from a source, as they are stored there."""
        return read_sample(source, self.spec.num_point, self.spec.channels, channels or self.spec.columns or None)

    def load_cloud(
        self, source: Source, up_axis: str | None = None, channels: str | Sequence[str] | None = None
    ) -> np.ndarray:
        """A path or an [N, C] array -> float32 [num_point, C]: the input for this model's exports."""
        check_up_axis(self.spec, up_axis)
        with naming(source):
            return self.read_sample(source, channels).to_cloud(self.spec, up_axis)

    @overload
    def predict(self, clouds: str | os.PathLike[str], top_k: int = 5, **options: Any) -> Prediction: ...

    @overload
    def predict(self, clouds: list[Any], top_k: int = 5, **options: Any) -> list[Prediction]: ...

    @overload
    def predict(self, clouds: np.ndarray, top_k: int = 5, **options: Any) -> Any: ...

    def predict(  # type: ignore[misc]
        self, clouds: Any, top_k: int = 5, up_axis: str | None = None, channels: str | Sequence[str] | None = None
    ) -> Any:
        """A path or an [N, C] array -> a `Prediction`. A list of them, or a [B, N, C] array -> a list.

        Clouds may have any size, unit and offset: they are sampled and normalised as `prepare` does it.

        Args:
            top_k: How many classes `Prediction.top` has at most.
            up_axis: The axis that points up in these clouds. Unless given: the format's own, or as in training.
            channels: The columns of arrays and of files with no header. Unless given: as in the training data.
        """
        single = _is_one_cloud(clouds)
        results = []
        for result in self.predict_each([clouds] if single else list(clouds), top_k, up_axis, channels):
            if isinstance(result, PointNetError):
                raise result
            results.append(result)
        return results[0] if single else results

    def predict_each(
        self,
        sources: Sequence[Source],
        top_k: int = 5,
        up_axis: str | None = None,
        channels: str | Sequence[str] | None = None,
    ) -> Iterator[Prediction | PointNetError]:
        """As `predict` on a list, but yields each answer when it is ready, and a bad source's error in its place."""
        if top_k < 1:
            raise PointNetError(f"top_k must be at least 1; got {top_k}")
        check_up_axis(self.spec, up_axis)

        def classify(source: Source) -> Prediction | PointNetError:
            try:
                cloud = self.load_cloud(source, up_axis, channels)
            except PointNetError as error:
                return error
            return task_of(self.spec).prediction(self.stored.network(cloud[None]), top_k)

        if len(sources) < 2:
            yield from map(classify, sources)
            return
        # A core for each cloud is quicker than all cores for each product, as much of the work is not products.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            yield from pool.map(classify, sources)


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
) -> Classifier:
    """Opens a run folder, a .keras file, a SavedModel or a TF1 checkpoint prefix; by default, the bundled model.

    Args:
        model: A .py file to run first, for layer classes that the model needs and does not store. Or the name of a
            network of ours, which must be the model's.
        channels: The input's columns, for a plain Keras model that takes more than xyz.
    """
    if is_file := str(model).endswith(".py"):
        from pointnet_tf.models.custom import import_file

        import_file(Path(str(model)).expanduser())
    stored = read_model(model_path, channels)
    if model and not is_file and model != stored.spec.model:
        raise PointNetError(f"{model_path} is a {stored.spec.model}, but --model says {model}")
    return Classifier(stored)


def _is_one_cloud(clouds: Any) -> bool:
    if isinstance(clouds, str | os.PathLike):
        return True
    if isinstance(clouds, list | tuple):  # of clouds, or of one cloud's points
        return bool(clouds) and isinstance(clouds[0], list | tuple | np.ndarray) and np.ndim(clouds[0]) == 1
    return not isinstance(clouds, Iterator) and np.ndim(clouds) != 3
