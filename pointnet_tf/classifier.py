"""A trained model that names what is in files and arrays. It runs on NumPy, so it starts without TensorFlow."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from pointnet_tf import geometry, inference
from pointnet_tf.data.clouds import Source, naming, read_sample
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import ModelSpec, check_choice
from pointnet_tf.loading import BUNDLED, read_model
from pointnet_tf.weights import StoredModel

_MOST_THREADS = 4  # each may hold a large file


class Ranked(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True)
class Prediction:
    """The answer for one cloud.

    Attributes:
        label, probability: Of the likeliest class.
        top: The likeliest classes, best first.
        logits: [classes], in the order of `Classifier.class_names`.
        global_feature: [1024], the max-pooled description of the shape.
    """

    label: str
    probability: float
    top: list[Ranked]
    logits: np.ndarray = dataclasses.field(repr=False, compare=False)
    global_feature: np.ndarray = dataclasses.field(repr=False, compare=False)


class Classifier:
    def __init__(self, model: StoredModel) -> None:
        self.spec = model.spec
        self.class_names = model.spec.class_names
        self._folded = inference.fold(model.weights)

    def load_cloud(
        self, source: Source, up_axis: str | None = None, channels: str | Sequence[str] | None = None
    ) -> np.ndarray:
        """A path or an [N, C] array -> float32 [num_point, C]: the input for this model's exports."""
        check_up_axis(spec := self.spec, up_axis)
        with naming(source):
            sample = read_sample(source, spec.num_point, spec.channels, channels or spec.columns or None)
            return sample.to_cloud(spec, up_axis)

    def predict(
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
            outputs = inference.Network(self.spec, self._folded)(cloud[None])
            logits = outputs["logits"][0]
            top = rank(logits, self.class_names, top_k)
            return Prediction(top[0].label, top[0].probability, top, logits, outputs["global_feature"][0])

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


def rank(logits: np.ndarray, class_names: Sequence[str], top_k: int) -> list[Ranked]:
    probabilities = np.exp(logits - np.logaddexp.reduce(logits, dtype=np.float64))
    return [Ranked(class_names[i], float(probabilities[i])) for i in np.argsort(-logits, kind="stable")[:top_k]]


def load(model_path: str | os.PathLike[str] = BUNDLED) -> Classifier:
    """Opens a run folder, a .keras file, a SavedModel or a TF1 checkpoint prefix; by default, the bundled model."""
    return Classifier(read_model(model_path))


def _is_one_cloud(clouds: Any) -> bool:
    if isinstance(clouds, str | os.PathLike):
        return True
    if isinstance(clouds, list | tuple):  # of clouds, or of one cloud's points
        return bool(clouds) and isinstance(clouds[0], list | tuple | np.ndarray) and np.ndim(clouds[0]) == 1
    return not isinstance(clouds, Iterator) and np.ndim(clouds) != 3
