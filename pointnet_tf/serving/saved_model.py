"""The SavedModel, for TensorFlow alone. Its signatures take `points`, float32 [B, N, C]."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path

import tensorflow as tf

from pointnet_tf.geometry import Array
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.nn import search
from pointnet_tf.nn.runtime import TiledRuntime
from pointnet_tf.prediction.loading import SOURCE_IN_SAVED_MODEL
from pointnet_tf.serving.quantize import Quantized
from pointnet_tf.serving.signature import Outputs, on_raw_clouds
from pointnet_tf.serving.tf_dynamic import xp
from pointnet_tf.tasks import task_of

_POINT_MULTIPLE = 32  # clouds are padded to a multiple of this where that is safe, so nearby sizes share a compilation


def write(model: StoredModel, path: Path, quantized: Quantized, minimal: bool = False) -> None:
    """The model also goes inside as a .keras file, which lets every command take the SavedModel."""
    assert not quantized
    network, runtime = model.network, TiledRuntime()

    @functools.partial(tf.function, autograph=False)
    def describe(clouds: tf.Tensor) -> tf.Tensor:
        return runtime.run([network.features], {network.input: clouds})[0]

    def layers(features: tf.Tensor) -> Outputs:
        return network(features, runtime, network.features)

    def compiled(features: tf.Tensor) -> Outputs:
        if network.depends_on_maxima_alone and not (model.input_shape[1] or model.spec.labels_points):
            features = search.pad_to_tiles(features, _POINT_MULTIPLE)[0]
        with tf.device(None):  # any device again, after the CPU of `save`
            return tf.function(layers, jit_compile=True, autograph=False)(features)

    def plain(features: tf.Tensor) -> Outputs:
        with tf.device(None):
            return layers(features)

    # XLA may lack what a user's layer needs.
    forms = {"serving_default": plain} | ({} if network.without_rule or minimal else {"compiled": compiled})
    save(model, {name: lambda clouds, rest=rest: rest(describe(clouds)) for name, rest in forms.items()}, path, minimal)
    (path / SOURCE_IN_SAVED_MODEL).parent.mkdir()
    (path / SOURCE_IN_SAVED_MODEL).write_bytes(model.graph.archive)


def save(model: StoredModel, networks: Mapping[str, Callable], path: str | Path, minimal: bool) -> None:
    """Saves a signature for each function from clean clouds to a network's outputs."""
    task, module = task_of(model.spec), tf.Module()

    def serve(network: Callable, points: tf.Tensor) -> Outputs:
        with tf.device("/CPU:0"):  # a GPU may round float32 products, and cleaning and features need them whole
            outputs = network(points) if minimal else on_raw_clouds(model, network, points, xp)
        outputs, texts = task.heads(outputs, xp), {} if minimal else task.text_heads
        return outputs | {name: tf.gather(tf.constant(words), outputs[head]) for name, (head, words) in texts.items()}

    points = tf.TensorSpec(model.input_shape, name="points")
    signatures = {
        name: tf.function(functools.partial(serve, network), autograph=False).get_concrete_function(points)
        for name, network in networks.items()
    }
    layers = [op.params["call"].layer for op in model.network.operations if op.kind == "keras"]
    module.weights = [variable.value for layer in layers for variable in getattr(layer, "variables", ())]
    try:
        tf.saved_model.save(module, str(path), signatures)
    except tf.errors.OpError as error:
        raise OSError(f"cannot write {path}: {error.message}") from error


def load(path: Path) -> Callable[[Array], Outputs]:
    """As its users do."""
    loaded = tf.saved_model.load(str(path))
    return lambda points: loaded.signatures["serving_default"](points=points)
