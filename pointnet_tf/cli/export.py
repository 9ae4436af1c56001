"""usage: pointnet-tf export --output PATH [flags]

Writes a model that runs without this package, for any batch size and point count, with its normalisation and class
names inside. The export is first run in its own runtime and compared with its source."""

import dataclasses
import os
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.cli import common
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import ModelSpec

SUFFIXES = {".onnx": "onnx", ".tflite": "litert"}
QUANTIZE_SHAPES = 600


def define(flags: FlagValues) -> None:
    common.model_path(flags)
    absl_flags.DEFINE_string("output", None, "The file, or the SavedModel's folder.", required=True, flag_values=flags)
    text = "Unless given: onnx for a .onnx output, litert for .tflite, and otherwise saved_model."
    absl_flags.DEFINE_enum("format", None, ["saved_model", *SUFFIXES.values()], text, flag_values=flags)
    text = "Make the wide layers int8 (onnx and litert), calibrated on training shards."
    absl_flags.DEFINE_boolean("quantize", False, text, flag_values=flags)
    common.data_dir(flags, "The shards for --quantize. For a run folder, unless given: those it was trained on.")
    common.overwrite(flags, "Replace an earlier export at --output.")


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    from pointnet_tf.export.checked import export

    common.no_arguments(arguments)
    os.environ["KERAS_BACKEND"] = "tensorflow"  # SavedModel and LiteRT are traced by it
    output = Path(flags.output)
    form = flags.format or SUFFIXES.get(output.suffix.lower(), "saved_model")
    if flags.quantize and form == "saved_model":
        raise PointNetError(
            "--quantize needs --format onnx or litert, as TensorFlow has no quick int8 layers for a CPU"
        )
    _check_output(output, form, flags.overwrite)
    model = common.open_model(flags)
    clouds = _training_clouds(flags, model.spec, output) if flags.quantize else None
    finding = export(model, form, output, clouds)
    print(f"Wrote {output} ({form}, {'int8' if flags.quantize else 'float32'}). Its runtime gives {finding}.")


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


def _training_clouds(flags: FlagValues, spec: ModelSpec, near: Path) -> np.ndarray:
    """A random draw, with the model's up axis."""
    from pointnet_tf import geometry
    from pointnet_tf.data.shards import open_dataset
    from pointnet_tf.data.store import CloudStore
    from pointnet_tf.training.run_folder import RunFolder

    data_dir = flags.data_dir
    if flags.model_path and not flags["data_dir"].present:
        places = (Path(flags.model_path), Path(flags.model_path).parent)
        data_dir = next(filter(None, (RunFolder(place).data_dir() for place in places)), data_dir)
    spec = dataclasses.replace(spec, typical_ranges={})  # which the model applies itself
    with closing(CloudStore(open_dataset(data_dir, ["train"]), "train", spec, near)) as store:
        clouds = store.read(np.random.default_rng(0).permutation(len(store))[:QUANTIZE_SHAPES])
    return geometry.change_up_axis(clouds, "y", spec.up_axis, spec.channels)
