"""Flags that several commands have, each defined once."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry

if TYPE_CHECKING:
    from pointnet_tf.weights import StoredModel

DEFAULT_DATA_DIR = "data/modelnet40_ply_hdf5_2048"  # where the original keeps its shards


def data_dir(flags: FlagValues, text: str) -> None:
    absl_flags.DEFINE_string("data_dir", DEFAULT_DATA_DIR, text, flag_values=flags)


def num_point(flags: FlagValues, default: int | None, text: str) -> None:
    absl_flags.DEFINE_integer("num_point", default, text, lower_bound=1, flag_values=flags)


def channels(flags: FlagValues, default: str | None, text: str) -> None:
    absl_flags.DEFINE_string("channels", default, f"xyz and any of rgb, intensity, normal. {text}", flag_values=flags)


def up_axis(flags: FlagValues, default: str | None, text: str) -> None:
    absl_flags.DEFINE_enum("up_axis", default, geometry.UP_AXES, text, case_sensitive=False, flag_values=flags)


def columns(flags: FlagValues) -> None:
    channels(flags, None, "Names, in order, the columns of a file with no header; `skip` leaves one out.")


def describe_files(flags: FlagValues) -> None:
    """What a model may need to be told about the files that it is given."""
    up_axis(
        flags, None, "The axis that points up in the files. Unless given: the format's own, or as in the training data."
    )
    columns(flags)


def normalize(flags: FlagValues) -> None:
    text = "sphere and box centre each cloud and scale it to fit. center keeps its size, and none its place too."
    absl_flags.DEFINE_enum("normalize", "sphere", geometry.NORMALIZATIONS, text, flag_values=flags)


def json(flags: FlagValues) -> None:
    absl_flags.DEFINE_boolean("json", False, "Print one JSON object a line.", flag_values=flags)


def overwrite(flags: FlagValues, text: str) -> None:
    absl_flags.DEFINE_boolean("overwrite", False, text, flag_values=flags)


def model_path(flags: FlagValues, default: str | None = None) -> None:
    text = "A run folder, a .keras file, a SavedModel, the prefix of a TF1 checkpoint, or the word `bundled`."
    text += "" if default else " Unless given: the bundled ModelNet40 model."
    absl_flags.DEFINE_string("model_path", default, text, flag_values=flags)


def open_model(flags: FlagValues) -> "StoredModel":
    """Reads --model_path, and says so when that means the bundled model."""
    from pointnet_tf import loading

    if flags.model_path is None:
        hint = "; for your own in log/, pass --model_path log" if Path("log", loading.MODEL_FILE).exists() else ""
        print(f"Using the bundled model: ModelNet40's 40 classes, in any orientation{hint}.", file=sys.stderr)
    return loading.read_model(loading.BUNDLED if flags.model_path is None else flags.model_path)


def no_arguments(arguments: Sequence[str]) -> None:
    if arguments:
        raise absl_flags.Error(f"unexpected argument {arguments[0]!r}; write --name VALUE, or --name or --noname")
