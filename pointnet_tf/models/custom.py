"""Users' own networks: from a Python file, or from the layers of a stored model."""

import importlib.util
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import keras

from pointnet_tf.errors import PointNetError
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.models.build import TARGET_UNITS, NetworkFunction
from pointnet_tf.nn.saving import operation_at, to_keras
from pointnet_tf.nn.wrapper import MeanOverPoses, Preprocess


def import_file(path: Path) -> ModuleType:
    """Runs a file that the user named. It may import its neighbours, and its layer classes stay known."""
    located = importlib.util.spec_from_file_location(f"user_model_{path.stem}", path)
    if not (path.is_file() and located and located.loader):
        raise PointNetError(f"{path}: no such Python file")
    module = sys.modules[located.name] = importlib.util.module_from_spec(located)
    sys.path.insert(0, folder := str(path.absolute().parent))
    try:
        with naming_the_line(path):
            located.loader.exec_module(module)
    finally:
        sys.path.remove(folder)
    return module


def network_in_file(path: Path) -> NetworkFunction:
    if not callable(network := getattr(import_file(path), "get_model", None)):
        raise PointNetError(f"{path}: expected a function get_model(points, num_outputs, bn_decay=None), found none")
    return network


@contextmanager
def naming_the_line(path: Path) -> Iterator[None]:
    """Turns an exception in a user's file into an error that names the line."""
    try:
        yield
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f", line {frame.lineno}" for frame in frames if Path(frame.filename) == path.absolute()][-1:])
        kind = "" if isinstance(error, PointNetError) else f"{type(error).__name__}: "
        raise PointNetError(f"{path}{line}: {kind}{error}") from error


def network_of_model(stored: StoredModel) -> NetworkFunction:
    """The layers of a stored model, with new weights, and as many outputs as are asked for."""
    if stored.spec.categories:
        raise PointNetError(f"the layers of {stored.path} fit only its own categories; give its .py file as --model")
    model = to_keras(stored.graph)
    head = operation_at(model, next(node for node in reversed(stored.graph.nodes) if node.weights))

    def network(points: Any, num_outputs: int) -> Any:
        def copy(layer: keras.Layer) -> keras.Layer:
            if isinstance(layer, Preprocess | MeanOverPoses) or layer.name == TARGET_UNITS:  # `build` adds its own
                return keras.layers.Identity(name=layer.name.replace(TARGET_UNITS, f"before_{TARGET_UNITS}"))
            config = layer.get_config()
            resized = {key: num_outputs for key in ("units", "filters") if layer is head and key in config}
            return type(layer).from_config(config | resized)

        source = keras.Model(model.inputs[0], model.outputs[0])
        return keras.models.clone_model(source, keras.Input(points.shape[1:]), copy, recursive=True)(points)

    return network
