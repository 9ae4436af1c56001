"""From a `--model_path` to a `StoredModel`. Only numbers and settings are read: no code in a model file ever runs."""

import io
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from pointnet_tf import inference, tf1
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import width
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.weights import BATCH_NORM_VARIABLES, DENSE_VARIABLES, StoredModel, as_matrix

MODEL_FILE = "model.keras"
BUNDLED = "bundled"  # the model path of the model that comes with the package
SOURCE_IN_SAVED_MODEL = Path("assets.extra", MODEL_FILE)


def read_model(model_path: str | os.PathLike[str]) -> StoredModel:
    """Reads a run folder, a .keras file, a SavedModel of ours, a TF1 checkpoint of the original, or `BUNDLED`."""
    path = model_file(model_path)
    stored = tf1.read_checkpoint(path.with_suffix("")) if path.suffix == ".index" else _read_keras(path)
    if not all(np.isfinite(values).all() for values in stored.weights.values()):
        raise PointNetError(f"{path}: the model's weights are not all finite")
    try:
        point = np.zeros((1, 1, width(stored.spec.channels)), np.float32)
        inference.Network.of(stored)(point)
    except (KeyError, ValueError) as error:
        raise PointNetError(f"{path}: the weights do not make a PointNet classifier ({error})") from error
    return stored


def model_file(model_path: str | os.PathLike[str]) -> Path:
    """The .keras or .index file that a path stands for."""
    path = Path(__file__).with_name("pretrained") if model_path == BUNDLED else Path(model_path).expanduser()
    if path.suffix in (".onnx", ".tflite"):
        raise PointNetError(
            f"{path} is an export, for its own runtime; give the run folder or .keras file it came from"
        )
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


def _read_keras(path: Path) -> StoredModel:
    """Reads the archive directly, since importing Keras takes longer than a prediction does."""
    try:
        with zipfile.ZipFile(path) as archive:
            layers = json.loads(archive.read("config.json"))["config"]["layers"]
            stored_weights = io.BytesIO(archive.read("model.weights.h5"))
        spec = next(layer["config"]["spec"] for layer in layers if layer["name"] == "preprocess")
        if unknown := set(spec) - set(ModelSpec.__dataclass_fields__):
            raise PointNetError(f"it has the setting {min(unknown)!r}, from a newer pointnet-tf; upgrade to read it")
        with h5py.File(stored_weights) as file:
            return StoredModel(ModelSpec(**{name: _plain(value) for name, value in spec.items()}), _read_layers(file))
    except StopIteration:
        raise PointNetError(f"{path}: a Keras model, but not one from pointnet-tf's `train` or `get_model`") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise PointNetError(f"{path}: not a readable .keras model ({error})") from error


def _plain(value: Any) -> Any:
    """Undoes Keras's way of writing a tuple in JSON."""
    return value["config"] if isinstance(value, dict) and value.get("class_name") == "__tuple__" else value


def _read_layers(model: h5py.Group, prefix: str = "") -> dict[str, np.ndarray]:
    weights = {}
    for layer in model["layers"].values():
        scope = f"{prefix}{layer['vars'].attrs['name']}/"
        if "layers" in layer:
            weights.update(_read_layers(layer, scope))
        for group, inner, names in (("vars", "", DENSE_VARIABLES), ("bn/vars", "bn/", BATCH_NORM_VARIABLES)):
            if f"{group}/0" in layer:
                weights.update({scope + inner + n: as_matrix(layer[f"{group}/{i}"][()]) for i, n in enumerate(names)})
    return weights
