"""usage: pointnet-tf evaluate [flags]

Scores a model on every test shape in --data_dir, and writes the results to --dump_dir."""

import sys
from collections.abc import Sequence

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.api.evaluate import evaluate
from pointnet_tf.cli import common
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.shards import SPLITS
from pointnet_tf.evaluation.protocol import MAX_VOTES, ROTATIONS


def define(flags: FlagValues) -> None:
    common.data_dir(flags, "The shards to score on.")
    common.model_path(flags, "log/model.ckpt")
    text = "The shapes to score. With train, suspects.csv ranks their files by how likely the label is to be wrong."
    absl_flags.DEFINE_enum("split", "test", SPLITS, text, flag_values=flags)
    absl_flags.DEFINE_string("dump_dir", "dump", "Where the results go.", flag_values=flags)
    common.num_point(flags, None, "Points a shape. Unless given: as the model was trained, 1024 for the original's.")
    text = "Shapes at a time. The results do not depend on it."
    absl_flags.DEFINE_integer("batch_size", 4, text, lower_bound=1, flag_values=flags)
    text = f"Sum the logits over this many evenly spaced rotations about the up axis, at most {MAX_VOTES}."
    absl_flags.DEFINE_integer("num_votes", 1, text, flag_values=flags)
    text = "First rotate each shape at random: about the up axis, or in any way."
    absl_flags.DEFINE_enum("rotation", "none", ROTATIONS, text, flag_values=flags)
    text = f"Also score against {', '.join(CORRUPTIONS)}, at three levels each."
    absl_flags.DEFINE_boolean("robustness", False, text, flag_values=flags)
    absl_flags.DEFINE_integer("seed", 0, "Of --rotation and --robustness.", lower_bound=0, flag_values=flags)
    absl_flags.DEFINE_boolean(
        "visu", False, "Draw each wrong shape; for labelled points, every cloud and not just three.", flag_values=flags
    )
    text = "The area to score in the original's shards of rooms. Unless given: the one that training held out."
    absl_flags.DEFINE_integer("test_area", None, text, lower_bound=1, flag_values=flags)
    common.channels(flags, None, "The input of a plain Keras model, if the shards do not name it.")
    common.gpu(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    common.no_arguments(arguments)
    metrics = evaluate(**flags.flag_values_dict(), verbose=True)
    more = ""
    if "calibration_error" in metrics:  # of a classifier
        more = f", with {round(metrics['count'] * (1 - metrics['accuracy']))} wrong shape(s) drawn" * flags.visu
        more += ". suspects.csv ranks" if flags.split == "train" else ". `--split train` ranks"
        more += " the training files whose labels are likely wrong"
    print(f"Results written to {flags.dump_dir}{more}.", file=sys.stderr)
