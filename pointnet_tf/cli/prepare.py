"""Turns labelled files into shards for `train` and `evaluate`.

usage: pointnet-tf prepare demo --data_dir SHARDS
"""

from collections.abc import Sequence
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry
from pointnet_tf.cli import common


def define(flags: FlagValues) -> None:
    common.data_dir(flags, "The folder to write the shards to.")
    common.num_point(flags, 2048, "Points stored for each shape. Training may use fewer.")
    common.up_axis(flags, "y", "The axis that points up in the files. It is recorded, and the model turns the clouds.")
    common.channels(flags, "xyz", "What to store. In this order, it also names the columns of files with no header.")
    common.normalize(flags)
    common.overwrite(flags, "Replace the shards in --data_dir. Other files there are left alone.")
    absl_flags.DEFINE_integer("seed", 0, "Seeds the split and the order of shapes.", lower_bound=0, flag_values=flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    from pointnet_tf.data import demo, shard_writer

    channels = geometry.xyz_first(geometry.parse_channels(flags.channels))
    target = shard_writer.Target(
        Path(flags.data_dir), flags.num_point, channels, flags.up_axis, flags.normalize, flags.overwrite
    )
    counts = shard_writer.write_shards(target, demo.CLASS_NAMES, demo.shapes(target, flags.seed))
    print(f"wrote {counts.total()} shapes to {target.data_dir}")
