"""Turns labelled files into shards for `train` and `evaluate`.

usage: pointnet-tf prepare SOURCE --data_dir SHARDS

SOURCE is one of:
  a folder or zip     with a folder for each class, and train and test folders inside or around them, or none;
                      with a table of labels (--labels);
                      for --task parts or scenes, with files whose points are labelled
  demo                a small set of generated solids
  modelnet40          downloads the official shards (435 MB)
  modelnet40 FILE.zip takes them from disk
"""

import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry
from pointnet_tf.api.prepare import prepare
from pointnet_tf.cli import common
from pointnet_tf.geometry.spec import TASKS


def define(flags: FlagValues) -> None:
    common.data_dir(flags, "The folder to write the shards to.")
    text = "A class (classify) or numbers (regress) for each file; or a class for each point of objects (parts), or "
    text += "of rooms and surveys (scenes)."
    absl_flags.DEFINE_enum("task", "classify", TASKS, text, flag_values=flags)
    text = (
        "A table with the columns file and label, and optionally split and group. Unless given: labels.csv at the top."
    )
    absl_flags.DEFINE_string("labels", None, text, flag_values=flags)
    text = "The table's columns to learn, such as height,weight. For labelled points: the field or column, counted "
    text += "from 0, with a point's label; unless given, a usual name or the last column."
    absl_flags.DEFINE_string("label_field", None, text, flag_values=flags)
    absl_flags.DEFINE_string(
        "ignore_label", None, "The codes of unlabelled points, such as 0 or 0,64.", flag_values=flags
    )
    common.num_point(flags, 2048, "Points stored for each shape. Training may use fewer. Scenes keep all.")
    text = "The axis that points up in the files. Unless given: the format's own, or the one that the shapes show."
    common.up_axis(flags, None, text)
    text = "What to store; unless given xyz, and for scenes any rgb and intensity. It also names the columns of files "
    text += "with no header; `skip` leaves one out."
    common.channels(flags, None, text)
    common.normalize(flags)
    common.overwrite(flags, "Replace the shards in --data_dir. Other files there are left alone.")
    absl_flags.DEFINE_integer("seed", 0, "Seeds the split and the order of shapes.", lower_bound=0, flag_values=flags)
    text = "The share of each class held out for testing, where the source gives no split."
    absl_flags.DEFINE_float("test_fraction", 0.2, text, flag_values=flags)
    absl_flags.register_validator("test_fraction", lambda share: 0 < share < 1, "must be between 0 and 1", flags)
    absl_flags.DEFINE_boolean("skip_bad", False, "Leave out unreadable files instead of failing.", flag_values=flags)
    text = "Processes that read files, by default one a core. Use fewer if large scans fill the memory."
    absl_flags.DEFINE_integer("workers", None, text, lower_bound=1, flag_values=flags)
    absl_flags.DEFINE_string("url", None, "Another address to download modelnet40 from.", flag_values=flags)
    absl_flags.DEFINE_string("sha256", None, "The checksum that the modelnet40 zip must have.", flag_values=flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    if not arguments:
        raise absl_flags.Error("name a source: a folder, a zip, `demo` or `modelnet40`")
    source, *rest = arguments
    common.no_arguments(rest[1:] if source == "modelnet40" else rest)
    if source != "modelnet40" and (flags.url or flags.sha256):
        raise absl_flags.Error("--url and --sha256 are for `prepare modelnet40`")
    if source in ("demo", "modelnet40") and Path(source).is_dir() and Path(source) != Path(flags.data_dir):
        print(f"note: this is the built-in {source}; for the folder of that name, write ./{source}", file=sys.stderr)

    report = prepare(source, archive=rest[0] if rest else None, **flags.flag_values_dict())
    for problem in report.unreadable:
        print(f"skipped {problem}", file=sys.stderr)
    for note in report.notes:
        print(f"note: {note}", file=sys.stderr)
    axis = "up axis unknown" if report.spec.up_axis == geometry.UNKNOWN_AXIS else f"{report.spec.up_axis} up"
    print(report)
    shapes = "scenes" if flags.task == "scenes" else f"shapes of {flags.num_point:,} points"
    print(f"wrote {report.counts.total():,} {shapes} to {flags.data_dir}", end=" ")
    print(f"({','.join(report.spec.channels)}; {axis})")
