"""The SavedModel: `serving_default(points: float32 [B, N, C])`, for TensorFlow alone."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from pointnet_tf import geometry, inference, kernels
from pointnet_tf.export.quantize import Quantized
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.loading import SOURCE_IN_SAVED_MODEL
from pointnet_tf.tiled import TiledNetwork
from pointnet_tf.weights import StoredModel

Outputs = dict[str, tf.Tensor]

_POINTS_APART = 32  # clouds are filled up to a multiple of this, so that nearby sizes share a compilation


def write(model: StoredModel, path: Path, quantized: Quantized) -> None:
    """The model also goes inside as a .keras file, which lets every command take the SavedModel."""
    assert not quantized
    tiled = TiledNetwork(model.spec, inference.fold(model.weights))  # as constants, which XLA lays out once
    classify = tf.function(lambda features: numbers(tiled.classify(features)), jit_compile=True, autograph=False)

    def network(points: tf.Tensor) -> Outputs:
        with tf.device("/CPU:0"):  # a GPU may round float32 products, and the invariant features need them whole
            features = tiled.describe(points)
        return classify(kernels.filled_up(features, _POINTS_APART)[0])

    save_serving(model.spec, network, path)
    (path / SOURCE_IN_SAVED_MODEL).parent.mkdir()
    model.to_keras().save(path / SOURCE_IN_SAVED_MODEL)


def numbers(results: Outputs) -> Outputs:
    """The signature's outputs but for `label`, which XLA cannot compute."""
    return {
        "logits": results["logits"],
        "probabilities": tf.nn.softmax(results["logits"]),
        "class_id": tf.argmax(results["logits"], axis=-1),
        "global_feature": results["global_feature"],
    }


def save_serving(spec: ModelSpec, network: Callable[[tf.Tensor], Outputs], path: str | Path) -> None:
    """Saves `network`, from points to `numbers`, as `serving_default`."""
    signature = [tf.TensorSpec((None, None, geometry.width(spec.channels)), name="points")]

    @tf.function(input_signature=signature, autograph=False)
    def serve(points: tf.Tensor) -> Outputs:
        outputs = network(points)
        return {**outputs, "label": tf.gather(tf.constant(spec.class_names), outputs["class_id"])}

    module = tf.Module()
    module.serve = serve
    try:
        tf.saved_model.save(module, str(path), {"serving_default": serve})
    except tf.errors.OpError as error:
        raise OSError(f"cannot write {path}: {error.message}") from error


def runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Loads an export as its users do, and returns a function from clouds to logits."""
    loaded = tf.saved_model.load(str(path))
    return lambda clouds: loaded.signatures["serving_default"](points=clouds)["logits"].numpy()
