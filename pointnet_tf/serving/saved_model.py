"""The SavedModel: `serving_default(points: float32 [B, N, C])`, for TensorFlow alone."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import tensorflow as tf
from keras import ops

from pointnet_tf.graph.model import StoredModel
from pointnet_tf.nn import search
from pointnet_tf.nn.runtime import TiledRuntime
from pointnet_tf.prediction.loading import SOURCE_IN_SAVED_MODEL
from pointnet_tf.serving.quantize import Quantized
from pointnet_tf.tasks import task_of

Outputs = dict[str, tf.Tensor]

HEADS = SimpleNamespace(**vars(ops) | {"argmax": tf.argmax})  # LiteRT cannot convert Keras's own
_POINT_MULTIPLE = 32  # clouds are padded to a multiple of this where that is safe, so nearby sizes share a compilation


def write(model: StoredModel, path: Path, quantized: Quantized) -> None:
    """The model also goes inside as a .keras file, which lets every command take the SavedModel."""
    assert not quantized
    network, runtime, task = model.network, TiledRuntime(), task_of(model.spec)

    @tf.function(jit_compile=not network.without_rule, autograph=False)  # XLA may lack what a user's layer needs
    def from_features(features: tf.Tensor) -> Outputs:
        return task.heads(network(features, runtime, network.features), HEADS)

    def from_points(points: tf.Tensor) -> Outputs:
        with tf.device("/CPU:0"):  # a GPU may round float32 products, and the invariant features need them whole
            (features,) = runtime.run([network.features], {network.input: points})
        if network.depends_on_maxima_alone and not (model.input_shape[1] or model.spec.labels_points):
            features = search.pad_to_tiles(features, _POINT_MULTIPLE)[0]
        return from_features(features)

    save_serving(model, from_points, path)
    (path / SOURCE_IN_SAVED_MODEL).parent.mkdir()
    (path / SOURCE_IN_SAVED_MODEL).write_bytes(model.graph.archive)


def save_serving(model: StoredModel, heads: Callable[[tf.Tensor], Outputs], path: str | Path) -> None:
    """Saves `heads`, from points to the numeric outputs, with the text ones as `serving_default`."""

    @tf.function(input_signature=[tf.TensorSpec(model.input_shape, name="points")], autograph=False)
    def serve(points: tf.Tensor) -> Outputs:
        outputs, texts = heads(points), task_of(model.spec).text_heads
        return outputs | {name: tf.gather(tf.constant(words), outputs[head]) for name, (head, words) in texts.items()}

    module = tf.Module()
    module.serve = serve
    layers = [op.params["call"].layer for op in model.network.operations if op.kind == "keras"]
    module.weights = [variable.value for layer in layers for variable in getattr(layer, "variables", ())]
    try:
        tf.saved_model.save(module, str(path), {"serving_default": serve})
    except tf.errors.OpError as error:
        raise OSError(f"cannot write {path}: {error.message}") from error


def runner(path: Path) -> Callable[[np.ndarray], np.ndarray]:
    """Loads an export as its users do, and returns a function from clouds to logits."""
    loaded = tf.saved_model.load(str(path))
    return lambda clouds: loaded.signatures["serving_default"](points=clouds)["logits"].numpy()
