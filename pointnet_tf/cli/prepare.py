"""Turns labelled files into shards for `train` and `evaluate`.

usage: pointnet-tf prepare SOURCE --data_dir SHARDS

SOURCE is one of:
  a folder or zip     with a folder for each class, and train and test folders inside or around them, or none
  demo                a small set of generated solids
  modelnet40          downloads the official shards (435 MB)
  modelnet40 FILE.zip takes them from disk
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry
from pointnet_tf.cli import common

if TYPE_CHECKING:
    from pointnet_tf.data.prepare import Report


def define(flags: FlagValues) -> None:
    common.data_dir(flags, "The folder to write the shards to.")
    common.num_point(flags, 2048, "Points stored for each shape. Training may use fewer.")
    common.up_axis(flags, "y", "The axis that points up in the files. It is recorded, and the model turns the clouds.")
    text = "What to store. In this order, it also names the columns of files with no header; `skip` leaves one out."
    common.channels(flags, "xyz", text)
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

    from pointnet_tf.data import demo, download, prepare, shard_writer
    from pointnet_tf.data.readers.fields import channels_of, parse_layout

    layout = parse_layout(flags.channels)
    channels = geometry.xyz_first(channels_of(layout))
    target = shard_writer.Target(
        Path(flags.data_dir), flags.num_point, channels, flags.up_axis, flags.normalize, flags.overwrite, layout
    )
    if source == "demo":
        counts = shard_writer.write_shards(target, demo.CLASS_NAMES, demo.shapes(target, flags.seed))
        report = prepare.Report(demo.CLASS_NAMES, counts)
    elif source == "modelnet40":
        archive = Path(rest[0]) if rest else None
        report = download.prepare_modelnet40(target, archive, flags.url, flags.sha256)
    elif download.holds_shards(Path(source)):
        report = download.prepare_modelnet40(target, Path(source))
    else:
        layout = layout if flags["channels"].present else ()
        report = prepare.prepare(
            Path(source), target, layout, flags.seed, flags.test_fraction, flags.skip_bad, flags.workers
        )
    _print_report(report)
    print(f"wrote {report.counts.total():,} shapes of {target.num_point:,} points to {target.data_dir}", end=" ")
    print(f"({','.join(channels)}; {target.up_axis} up)")


def _print_report(report: "Report") -> None:
    from pointnet_tf.data.folders import printable

    for problem in report.unreadable:
        print(f"skipped {problem}", file=sys.stderr)
    for note in report.notes:
        print(f"note: {note}", file=sys.stderr)
    names = [printable(name) for name in report.class_names]
    width = max(len(name) for name in ["class", *names])
    print(f"{'class':<{width}}  {'train':>7} {'test':>7}")
    for label, name in enumerate(names):
        print(f"{name:<{width}}  {report.counts['train', label]:>7} {report.counts['test', label]:>7}")
