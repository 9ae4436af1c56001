"""Exporting a model, and keeping the result only if its own runtime agrees with the Keras model."""

import functools
import importlib
from pathlib import Path

import keras
import numpy as np

from pointnet_tf import atomic
from pointnet_tf.errors import PointNetError
from pointnet_tf.graph.exported import RUNTIMES
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.nn import backend
from pointnet_tf.nn.saving import to_keras
from pointnet_tf.serving.quantize import Quantized, fit_int8_ranges
from pointnet_tf.serving.signature import Outputs, on_raw_clouds
from pointnet_tf.tasks import task_of

_MODULES = {"saved_model": "saved_model", "onnx": "onnx_model", "litert": "litert"}
_TOLERANCE = 2e-3  # of the largest logit
_LEAST_AGREEMENT = 0.95  # of an int8 model's answers


@backend.isolated()
def export(
    model: StoredModel,
    form: str,
    path: Path,
    training_clouds: np.ndarray | None = None,
    source: keras.Model | None = None,
    minimal: bool = False,
) -> str:
    """Writes the model and returns what the check found. `source` is its Keras model, if that is at hand.

    With `training_clouds` [S, N, C] the model is int8. Two thirds of them calibrate it, and the rest check it.
    """
    if form != "saved_model" and (layers := model.network.without_rule):
        raise PointNetError(
            f"{form} cannot hold {', '.join(map(str, layers))}, which only Keras runs; export a SavedModel"
        )
    if form != "onnx" and not backend.is_tensorflow():
        raise PointNetError(f"exporting {form} needs KERAS_BACKEND=tensorflow")
    module = importlib.import_module(f"pointnet_tf.serving.{_MODULES[form]}")
    quantized: Quantized = {}
    if training_clouds is None:
        batches = _random_batches(model)
    else:
        quantized = fit_int8_ranges(model.network, np.delete(training_clouds, np.s_[2::3], axis=0))
        held = training_clouds[2::3] if len(training_clouds) > 2 else training_clouds
        batches = np.split(held, range(1, len(held), 8))  # of two sizes

    in_keras, task = source or to_keras(model.graph), task_of(model.spec)

    def by_keras(clouds: np.ndarray) -> Outputs:
        return {"logits": np.asarray(in_keras(clouds, training=False))}

    with atomic.replacing(path) as scratch:
        module.write(model, scratch, quantized, minimal)
        served = RUNTIMES[form](scratch)[0] if form in RUNTIMES else module.load(scratch)
        found, expected = (
            np.concatenate([np.reshape(run(batch)[name], (-1, task.num_outputs)) for batch in batches])
            for run, name in (
                (served, task.main_head),
                (by_keras if minimal else functools.partial(on_raw_clouds, model, by_keras), "logits"),
            )
        )
        if quantized:
            same = task.agree(found, expected)
            good, kind = same.mean() >= _LEAST_AGREEMENT, "points" if model.spec.labels_points else "shapes"
            answer = "values" if model.spec.task == "regress" else "class"
            finding = f"the same {answer} as the Keras model for {same.sum()} of {same.size} training {kind}"
        else:
            largest, (low, unit) = np.abs(found - expected).max(), np.transpose(model.spec.target_scales or [[0, 1]])
            allowed = _TOLERANCE * unit * np.abs((expected - low) / unit).max() + 1e-6 * (unit + np.abs(low))
            good = (np.abs(found - expected) <= allowed).all()
            finding = f"{task.main_head} within {largest:.1e} of the Keras model's"
        if not good:
            raise PointNetError(f"{path} was not written: its check gave only {finding}")
    return finding


def _random_batches(model: StoredModel) -> list[np.ndarray]:
    """Two batches of different sizes, which shows that both B and N are free."""
    _, fixed, width = model.input_shape
    rng, sizes = (
        np.random.default_rng(0),
        [(1, model.spec.num_point), (3, fixed or min(model.network.example.shape[1] + 40, model.spec.num_point))],
    )
    batches = [rng.random((*size, width), np.float32) for size in sizes]
    for batch in batches:
        batch[..., :3] = (batch[..., :3] - 0.5) * [1.5, 1, 0.5]
        if model.spec.categories:
            batch[..., -1] = rng.integers(len(model.spec.categories), size=(len(batch), 1))
    return [model.spec.as_input(batch) for batch in batches]
