"""From a `--model_path` to a `StoredModel`. Only numbers and settings are read: no code in a model file ever runs."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pointnet_tf import geometry
from pointnet_tf.data.readers.fields import channels_of, parse_layout
from pointnet_tf.errors import PointNetError, naming
from pointnet_tf.graph.exported import SUFFIXES
from pointnet_tf.graph.model import StoredModel, open_graph
from pointnet_tf.graph.stored import Node, StoredGraph, read_graph

if TYPE_CHECKING:
    import keras

MODEL_FILE = "model.keras"
BUNDLED = "bundled"  # the model path of the model that comes with the package
SOURCE_IN_SAVED_MODEL = Path("assets.extra", MODEL_FILE)


def read_model(model_path: str | os.PathLike[str], channels: str | Sequence[str] | None = None) -> StoredModel:
    """Reads a run folder, a .keras file, a SavedModel of ours, a TF1 checkpoint of the original, or `BUNDLED`.

    `channels` names the input's columns for a plain Keras model, which does not record them.
    """
    path = model_file(model_path)
    if path.suffix == ".index":
        from pointnet_tf.nn.backend import isolated
        from pointnet_tf.original import tf1

        with isolated():
            stored = from_keras(tf1.read_checkpoint(path.with_suffix("")))
        return dataclasses.replace(stored, takes_shards_as_stored=True, path=path)
    names = geometry.parse_channels(channels_of(parse_layout(channels))) if channels else None
    with naming(path):
        return dataclasses.replace(_opened(read_graph(path.read_bytes()), names), path=path)


def from_keras(model: "keras.Model") -> StoredModel:
    from pointnet_tf.nn.saving import graph_of

    return _opened(graph_of(model))


def _opened(graph: StoredGraph, channels: tuple[str, ...] | None = None) -> StoredModel:
    """Keras is imported only if a layer has no rule, since that takes longer than many predictions."""

    @functools.cache
    def keras_model() -> "keras.Model":
        from pointnet_tf.nn.saving import to_keras

        return to_keras(graph)

    def fallback(node: Node) -> Callable:
        from pointnet_tf.nn.saving import KerasCall

        return KerasCall(keras_model(), node)

    return open_graph(graph, fallback, channels)


def lacks_layers(export: Path) -> PointNetError:
    return PointNetError(
        f"{export} is an export, which lacks the layers; give the run folder or .keras file it came from"
    )


def model_file(model_path: str | os.PathLike[str]) -> Path:
    """The .keras or .index file that a path stands for."""
    path = Path(__file__).parents[1] / "pretrained" if model_path == BUNDLED else Path(model_path).expanduser()
    if path.suffix.lower() in SUFFIXES:
        raise lacks_layers(path)
    if path.name == "saved_model.pb":
        path = path.parent
    if path.is_dir():
        candidates = [path / MODEL_FILE, path / SOURCE_IN_SAVED_MODEL, path / "model.ckpt.index"]
    else:
        prefix = path.with_suffix("") if path.suffix == ".meta" or path.suffix.startswith(".data-") else path
        candidates = [prefix.with_name(prefix.name + ".index"), path]
        if path.name == "model.ckpt":  # the original's habit, on a run of ours
            candidates.append(path.with_name(MODEL_FILE))
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise PointNetError(
        f"{path}: no model here. Expected a run folder with a finished epoch, a .keras file, a SavedModel written by "
        "pointnet-tf, or the prefix of a TF1 checkpoint. `pointnet-tf train` makes a run folder."
    )
