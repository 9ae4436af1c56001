"""`export`: from a model to a file that runs without this package."""

import dataclasses
import os
from contextlib import closing
from pathlib import Path

import numpy as np

from pointnet_tf.api.process import environment
from pointnet_tf.data.from_arrays import Labelled, labelled
from pointnet_tf.data.scene_store import SceneStore
from pointnet_tf.data.shards import DEFAULT_DATA_DIR, open_dataset
from pointnet_tf.data.store import CloudStore
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import check_choice
from pointnet_tf.graph.exported import SUFFIXES
from pointnet_tf.prediction.model import Model, load
from pointnet_tf.training.run_folder import RunFolder

FORMATS = ("saved_model", *SUFFIXES.values())
QUANTIZE_SHAPES = 600
_BLOCK_POINTS = 4096


def export(
    model_path: str | os.PathLike[str] | Model,
    output: str | os.PathLike[str],
    *,
    format: str | None = None,
    quantize: bool = False,
    minimal: bool = False,
    data_dir: str | os.PathLike[str] | Labelled | None = None,
    overwrite: bool = False,
    model: str | os.PathLike[str] | None = None,
    channels: str | None = None,
) -> str:
    """Writes a SavedModel, ONNX or LiteRT model if it agrees with the Keras model, and returns a line that says so.

    The keywords are the flags of `pointnet-tf export`. `data_dir`, for `quantize`, may also be `(clouds, labels)`.
    """
    path = Path(output).expanduser()
    form = format or SUFFIXES.get(path.suffix.lower(), "saved_model")
    check_choice("format", form, FORMATS)
    if quantize and form == "saved_model":
        raise PointNetError(
            "--quantize needs --format onnx or litert, as TensorFlow has no quick int8 layers for a CPU"
        )
    _check_output(path, form, overwrite)
    with environment():
        source = model_path if isinstance(model_path, Model) else load(model_path, model=model, channels=channels)
        stored, clouds = source.with_layers, _training_clouds(source, data_dir, path) if quantize else None
        from pointnet_tf.serving import checked

        finding = checked.export(stored, form, path, clouds, minimal=minimal)
    return f"Wrote {path} ({form}, {'int8' if quantize else 'float32'}). Its runtime gives {finding}."


def _check_output(output: Path, form: str, overwrite: bool) -> None:
    if output.suffix == ".keras":
        raise PointNetError(f"{output}: an export is not a .keras file; choose another --output")
    if output.is_dir() and form == "saved_model":
        ours = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra"}
        inside = {entry.name for entry in output.iterdir()}
        if not inside <= ours or (inside and "saved_model.pb" not in inside) or output.samefile("."):
            raise PointNetError(f"{output} is a folder with other things in it; choose another --output")
        if not inside:
            return
    elif output.exists() and (output.is_dir() or form == "saved_model"):
        raise PointNetError(f"{output} is a {'folder' if output.is_dir() else 'file'}, which a {form} export is not")
    if output.exists() and not overwrite:
        raise PointNetError(f"{output} exists; choose another --output, or pass --overwrite")


def _training_clouds(model: Model, data: str | os.PathLike[str] | Labelled | None, near: Path) -> np.ndarray:
    """A random draw, as the model takes them."""
    spec, rng = model.spec, np.random.default_rng(0)
    if data is not None and not isinstance(data, str | os.PathLike):
        if spec.task == "scenes":
            raise PointNetError("--quantize needs shards for a model of scenes; `prepare` the arrays first")
        clouds = labelled(data)[0]
        return np.stack([model.load_cloud(clouds[row]) for row in rng.permutation(len(clouds))[:QUANTIZE_SHAPES]])
    folders = model.stored.path.parents[:3] if model.stored.path else ()  # a run's SavedModel has it two levels down
    data = data or next(filter(None, (RunFolder(folder).data_dir() for folder in folders[::2])), DEFAULT_DATA_DIR)
    dataset = open_dataset(Path(data).expanduser(), ["train"], spec.test_area)
    if dataset.has_whole_scenes:  # whole blocks, which the export itself describes
        plain = dataclasses.replace(spec, model="custom", num_point=max(spec.num_point, _BLOCK_POINTS))
        store: CloudStore = SceneStore(dataset, "train", plain, near, np.arange(len(dataset.labels("train"))))
    else:
        store = CloudStore(dataset, "train", spec, near)
    with closing(store):
        rows = rng.permutation(len(store))[: QUANTIZE_SHAPES // (10 if spec.labels_points else 1)]
        return spec.as_input(store.read(rows)[..., : spec.input_width])
