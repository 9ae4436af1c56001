"""usage: pointnet-tf similar FILE... --among FOLDER [flags]

Lists the shapes in a folder that are nearest to each file, with their distances. The first call describes every shape
there; later ones only those that have changed."""

import json
from collections.abc import Sequence
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import atomic, geometry
from pointnet_tf.api.similar import Match, find_each
from pointnet_tf.cli import common
from pointnet_tf.data.folders import printable
from pointnet_tf.errors import PointNetError
from pointnet_tf.prediction.model import Model

_MOST_DRAWN = 10  # queries, and matches of each


def define(flags: FlagValues) -> None:
    absl_flags.DEFINE_string("among", None, "The folder to search, at any depth.", required=True, flag_values=flags)
    common.model_path(flags)
    common.top_k(flags, 5, "How many shapes to list.")
    text = f"A PNG of each file beside its matches, up to {_MOST_DRAWN} of both."
    absl_flags.DEFINE_string("output", None, text, flag_values=flags)
    common.describe_files(flags)
    common.json(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> int:
    if not arguments:
        raise absl_flags.Error("name a file to look for")
    if png := flags.output and Path(flags.output):
        if png.suffix.lower() != ".png":
            raise PointNetError(f"--output must end in .png; got {png}")
        atomic.refuse_to_replace([] if atomic.is_marked(png, "similar") else [png], "--output")
    model, found = common.open_model(flags), []
    results = find_each(model, arguments, flags.among, flags.top_k, flags.up_axis, flags.channels)
    for file, result in zip(arguments, results, strict=True):
        if isinstance(result, PointNetError):
            common.report(result, file, flags.json)
            continue
        found.append([Match(file, 0), *result[:_MOST_DRAWN]])
        if flags.json:
            print(json.dumps({"file": file, "nearest": [match._asdict() for match in result]}), flush=True)
        else:
            print(f"{printable(file)}:", *(f"  {one.distance:.3f}  {printable(one.file)}" for one in result), sep="\n")
    if png and found:
        _draw(model, found[:_MOST_DRAWN], flags, png)
    return int(len(found) < len(arguments))


def _draw(model: Model, rows: list[list[Match]], flags: FlagValues, png: Path) -> None:
    from pointnet_tf.plots import matches

    def panel(match: Match) -> matches.Panel:
        sample = model.read_sample(match.file, flags.channels)
        usual = None if model.spec.rotation_invariant else model.spec.up_axis
        axis = flags.up_axis or sample.up_axis or usual or geometry.UNKNOWN_AXIS
        xyz = geometry.change_up_axis(sample.values["xyz"], axis, "y", ["xyz"])
        return matches.Panel(printable(match.file), match.distance, xyz)

    matches.draw([list(map(panel, row)) for row in rows], png)
