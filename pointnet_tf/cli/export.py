"""usage: pointnet-tf export --output PATH [flags]

Writes a model that runs without this package, for any batch size and point count, with its cleaning, normalisation and
class names inside. The export is first run in its own runtime and compared with the Keras model."""

import os
from collections.abc import Sequence

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.api.export import FORMATS, export
from pointnet_tf.cli import common


def define(flags: FlagValues) -> None:
    common.model_path(flags)
    absl_flags.DEFINE_string("output", None, "The file, or the SavedModel's folder.", required=True, flag_values=flags)
    text = "Unless given: onnx for a .onnx output, litert for .tflite, and otherwise saved_model."
    absl_flags.DEFINE_enum("format", None, FORMATS, text, flag_values=flags)
    text = "Make the wide layers int8 (onnx and litert), calibrated on training shards."
    absl_flags.DEFINE_boolean("quantize", False, text, flag_values=flags)
    text = "Leave out `label` and the cleaning of raw clouds, for runtimes such as OpenVINO and OpenCV."
    absl_flags.DEFINE_boolean("minimal", False, text, flag_values=flags)
    common.data_dir(flags, "The shards for --quantize. For a run folder, unless given: those it was trained on.", None)
    common.channels(flags, None, "The input of a plain Keras model that takes more than xyz.")
    common.overwrite(flags, "Replace an earlier export at --output.")


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    common.no_arguments(arguments)
    os.environ["KERAS_BACKEND"] = "tensorflow"  # SavedModel and LiteRT are traced by it
    flags["model_path"].value = common.chosen_model(flags)
    print(export(**flags.flag_values_dict()))
