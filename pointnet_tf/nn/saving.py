"""Between Keras models and stored graphs."""

import functools
import io
import json
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array
from pointnet_tf.graph.stored import Node, StoredGraph, read_graph
from pointnet_tf.nn import backend

_USER_CLASSES = (keras.Layer, keras.Initializer, keras.Regularizer, keras.constraints.Constraint)
_ONLY_FOR_TRAINING = ("_regularizer", "_constraint")


def graph_of(model: keras.Model) -> StoredGraph:
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(path := Path(folder, "model.keras"))
        except NotImplementedError as error:  # a class without get_config
            raise PointNetError(f"Keras cannot save it: {' '.join(str(error).split())}") from error
        return read_graph(path.read_bytes())


def to_keras(graph: StoredGraph) -> keras.Model:
    """The model in float32, with logits as its output.

    No module that the file names is imported, other than Keras's. Any other class must be defined already.
    """
    defined = {kind.__name__: kind for base in _USER_CLASSES for kind in _subclasses(base)}
    custom: dict[str, type] = {}

    def checked(entry: Any, key: str = "") -> Any:
        if not isinstance(entry, dict):
            return [checked(item) for item in entry] if isinstance(entry, list) else entry
        module, name = entry.get("module"), entry.get("class_name")
        if name == "function" and str(module).startswith("tensorflow.") and hasattr(keras.activations, entry["config"]):
            return entry["config"]  # such as tf.nn.relu
        if name == "function" and not str(module).startswith(("keras.activations", "keras.ops", "keras.src.activ")):
            if not keras.saving.get_registered_object(entry["config"]):
                raise PointNetError(
                    f"it uses the function {entry['config']}, which is not stored. Name one of Keras's activations, or "
                    "register it with keras.saving.register_keras_serializable"
                )
        elif "module" in entry and not str(module).startswith(("keras.", "pointnet_tf.")) and module != "keras":
            if name in defined:
                custom[entry.get("registered_name") or name] = custom[name] = defined[name]
            elif key.endswith(_ONLY_FOR_TRAINING):
                return None
            elif not keras.saving.get_registered_object(entry.get("registered_name") or name):
                raise PointNetError(
                    f"it uses the class {name}, whose code is not stored. Give the file that defines it as --model, or "
                    "in Python import it first"
                )
        return {key: checked(value, key) for key, value in entry.items() if key != "compile_config"}

    config = json.dumps(checked(graph.config))
    with tempfile.TemporaryDirectory() as folder, backend.isolated():
        path = Path(folder, "model.keras")
        with zipfile.ZipFile(io.BytesIO(graph.archive)) as stored, zipfile.ZipFile(path, "w") as changed:
            for name in stored.namelist():
                changed.writestr(name, config if name == "config.json" else stored.read(name))
        try:
            return keras.saving.load_model(path, custom, compile=False, safe_mode=True)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise PointNetError(f"Keras cannot load it: {str(error).strip().splitlines()[-1]}") from error


def operation_at(model: keras.Model, node: Node) -> keras.Operation:
    """The layer or function of a model that a node of its graph calls."""

    def inside(parent: keras.Model, name: str) -> keras.Operation:
        return next(found for found in getattr(parent, "operations", parent.layers) if found.name == name)

    return functools.reduce(inside, node.path, model)


class KerasCall:
    """Runs a node by Keras's own layer, from its inputs to a list of its outputs."""

    def __init__(self, model: keras.Model, node: Node) -> None:
        self.node, self.layer = node, operation_at(model, node)

    def __call__(self, *inputs: Array) -> list[Array]:
        arguments, options = self.node.arguments(map(keras.ops.convert_to_tensor, inputs))
        return keras.tree.flatten(self.layer(*arguments, **options))


def _subclasses(base: type) -> Iterator[type]:
    """Those from outside Keras, with later definitions last, as after a notebook's cell has run twice."""
    kind: type
    for kind in base.__subclasses__():
        if kind.__module__.split(".")[0] not in ("keras", "pointnet_tf"):
            yield kind
        yield from _subclasses(kind)
