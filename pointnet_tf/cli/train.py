"""usage: pointnet-tf train [flags]

Trains PointNet on the shards in --data_dir, and writes the run to --log_dir.
The same command again resumes it, and a higher --max_epoch continues it.
The defaults are those of --recipe paper for classification. With fast and best, --max_epoch and --late_share follow
the set's size. Parts and scenes have their own values of each recipe, which a run prints first."""

import dataclasses
import shlex
import signal
import sys
import typing
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.api.train import DISTRIBUTE, Stopped, train
from pointnet_tf.cli import common
from pointnet_tf.training.recipes import RECIPES
from pointnet_tf.training.settings import Settings

GROUPS = {
    "Start with these": "data_dir log_dir recipe model max_epoch rotation_invariant init_from overwrite",
    "Input, for shards that `prepare` did not write": "channels up_axis normalize test_area",
    "Scoring between epochs": "val_fraction eval_every",
    "Probabilities and `known`": "calibration_fraction non_objects",
    "Optimiser and schedule": "batch_size optimizer learning_rate momentum weight_decay schedule decay_step decay_rate "
    "transform_rate label_smoothing balance rare_margin iou_weight bn_decay seed",
    "Points a shape": "num_point early_points late_share finish_share finish_points",
    "Augmentation": "rotation finish_rotation mirror scale shift jitter point_dropout outliers scanned brightness",
    "Network": "anchors average_headings input_transform feature_transform reg_weight input_reg_weight activation "
    "keep_prob",
    "Devices": "gpu distribute precision approximate",
}
_DEFINE = {
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
}


def define(flags: FlagValues) -> None:
    common.data_dir(flags, "The shards to train on.")
    absl_flags.DEFINE_string("log_dir", "log", "The run folder.", flag_values=flags)
    text = "paper: the original's setup. fast: a short, tuned one. best: a longer one. Flags override them."
    absl_flags.DEFINE_enum("recipe", "paper", list(RECIPES), text, flag_values=flags)
    common.overwrite(flags, "Discard the run in --log_dir and start again.")
    common.gpu(flags, "With --distribute: a list such as 0,1, and all of them unless given.")
    text = "mirrored: this machine's GPUs. multi_worker: the processes in TF_CONFIG. --batch_size is for all together."
    absl_flags.DEFINE_enum("distribute", "none", DISTRIBUTE, text, flag_values=flags)
    for field in dataclasses.fields(Settings):
        name, default, text = field.name, typing.cast(Any, field.default), field.metadata["help"]
        text += _in_recipes(name)
        if field.metadata["choices"]:
            absl_flags.DEFINE_enum(name, default, field.metadata["choices"], text, flag_values=flags)
        else:
            kind = next(iter(typing.get_args(field.type)), field.type)
            _DEFINE[kind](name, default, text, flag_values=flags)  # type: ignore[index, operator]


def _in_recipes(name: str) -> str:
    """What the recipes make of a setting, for its help."""
    by_value = defaultdict(list)
    for title, recipe in RECIPES.items():
        if name in recipe.values:
            by_value[recipe.values[name]].append(title)
    return "".join(f" --recipe {' and '.join(titles)}: {value}." for value, titles in by_value.items())


def run(flags: FlagValues, arguments: Sequence[str]) -> int:
    common.no_arguments(arguments)
    given: dict[str, Any] = {name: flags[name].value for name in flags if flags[name].present}
    try:
        train(**given)
    except Stopped as stop:
        again = shlex.join(
            ["pointnet-tf", "train", *(flags[name].serialize() for name in given if name != "overwrite")]
        )
        who = "" if stop.number else ", as another worker was asked to"
        where = ", on every worker, each with its TF_CONFIG" if stop.workers > 1 else ""
        print(f"Stopped and saved{who}. To resume{where}:\n  {again}", file=sys.stderr)
        return 128 + (stop.number or signal.SIGTERM)
    return 0
