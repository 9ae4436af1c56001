"""Exporting a model, and keeping the result only if its own runtime agrees with the source."""

import importlib
from pathlib import Path

import numpy as np

from pointnet_tf import atomic, geometry
from pointnet_tf.errors import PointNetError
from pointnet_tf.export.quantize import Quantized, calibrate
from pointnet_tf.inference import Network
from pointnet_tf.weights import StoredModel

_MODULES = {"saved_model": "saved_model", "onnx": "onnx_model", "litert": "litert"}
_TOLERANCE = 2e-3  # of the largest logit
_LEAST_AGREEMENT = 0.95  # of an int8 model's classes


def export(model: StoredModel, form: str, path: Path, training_clouds: np.ndarray | None = None) -> str:
    """Writes the model and returns what the check found.

    With `training_clouds` [S, N, C] the model is int8. Two thirds of them calibrate it, and the rest check it.
    """
    try:
        module = importlib.import_module(f"pointnet_tf.export.{_MODULES[form]}")
    except ModuleNotFoundError as error:
        raise PointNetError(
            f"exporting {form} needs the package {error.name}; in the checkout, run: pip install '.[export]'"
        ) from error
    quantized: Quantized = {}
    if training_clouds is None:
        rng = np.random.default_rng(0)
        sizes = [(1, model.spec.num_point), (3, 77)]  # which shows that both are free
        batches = [rng.random((*size, geometry.width(model.spec.channels)), np.float32) for size in sizes]
        for batch in batches:
            batch[..., :3] = (batch[..., :3] - 0.5) * [1.5, 1, 0.5]
    else:
        quantized = calibrate(model, np.delete(training_clouds, np.s_[2::3], axis=0))
        held = training_clouds[2::3] if len(training_clouds) > 2 else training_clouds
        batches = [*held[2:, None], np.concatenate([held[:2], held[:2]], axis=1)]  # a second size

    with atomic.replacing(path) as scratch:
        module.write(model, scratch, quantized)
        run, source = module.runner(scratch), Network.of(model)
        found = np.concatenate([run(batch) for batch in batches])
        expected = np.concatenate([source(batch)["logits"] for batch in batches])
        largest, same = np.abs(found - expected).max(), found.argmax(axis=1) == expected.argmax(axis=1)
        if quantized:
            good = same.mean() >= _LEAST_AGREEMENT
            finding = f"the same class as the source for {same.sum()} of {len(same)} training shapes"
        else:
            good = largest <= _TOLERANCE * max(1, np.abs(expected).max())
            finding = f"logits within {largest:.1e} of the source's"
        if not good:
            raise PointNetError(f"{path} was not written: its check gave only {finding}")
    return finding
