"""Flags that several commands have, each defined once."""

import sys
from collections.abc import Sequence
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry
from pointnet_tf.data.shards import DEFAULT_DATA_DIR

if TYPE_CHECKING:
    from pointnet_tf.prediction.model import Model


def data_dir(flags: FlagValues, text: str, default: str | None = DEFAULT_DATA_DIR) -> None:
    absl_flags.DEFINE_string("data_dir", default, text, flag_values=flags)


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
    text = "sphere and box centre each cloud and scale it to fit. center keeps its size, and none its place too. "
    text += "Unless given: sphere, or center for --task regress."
    absl_flags.DEFINE_enum("normalize", None, geometry.NORMALIZATIONS, text, flag_values=flags)


def json(flags: FlagValues) -> None:
    absl_flags.DEFINE_boolean("json", False, "Print one JSON object a line.", flag_values=flags)


def top_k(flags: FlagValues, default: int, text: str) -> None:
    absl_flags.DEFINE_integer("top_k", default, text, lower_bound=1, flag_values=flags)


def overwrite(flags: FlagValues, text: str) -> None:
    absl_flags.DEFINE_boolean("overwrite", False, text, flag_values=flags)


def gpu(flags: FlagValues, more: str = "") -> None:
    text = f"The GPU to use, counted among the visible ones, or -1 for the CPU. Unless given, it need not exist. {more}"
    absl_flags.DEFINE_string("gpu", "0", text, flag_values=flags)


def model_path(flags: FlagValues, default: str | None = None) -> None:
    text = "A run folder, a .keras file, an export, the prefix of a TF1 checkpoint, or the word `bundled`."
    text += "" if default else " Unless given: the bundled ModelNet40 model."
    absl_flags.DEFINE_string("model_path", default, text, flag_values=flags)
    text = "A .py file that defines layer classes which the model uses. The name of a network must be the model's own."
    absl_flags.DEFINE_string("model", None, text, flag_values=flags)


def chosen_model(flags: FlagValues) -> str:
    """--model_path, with a note when that means the bundled model."""
    if flags.model_path is None:
        hint = "; for your own in log/, pass --model_path log" if Path("log", "model.keras").exists() else ""
        print(f"Using the bundled model: ModelNet40's 40 classes, in any orientation{hint}.", file=sys.stderr)
    return "bundled" if flags.model_path is None else flags.model_path


def open_model(flags: FlagValues) -> "Model":
    from pointnet_tf.prediction.model import load

    return load(chosen_model(flags), model=flags.model, channels=flags.channels)


def report(problem: Exception, file: str, as_json: bool) -> None:
    """Of one file among several."""
    print(f"error: {problem}", file=sys.stderr)
    if as_json:
        print(dumps({"file": file, "error": str(problem).removeprefix(f"{file}: ")}), flush=True)


def no_arguments(arguments: Sequence[str]) -> None:
    if arguments:
        raise absl_flags.Error(f"unexpected argument {arguments[0]!r}; write --name VALUE, or --name or --noname")
