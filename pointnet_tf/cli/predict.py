"""usage: pointnet-tf predict FILE_OR_FOLDER... [flags]

Classifies point clouds and meshes. A file that cannot be read is reported, the others are still classified,
and the exit status is 1."""

import json
import os
import sys
from collections.abc import Sequence

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.cli import common
from pointnet_tf.errors import PointNetError


def define(flags: FlagValues) -> None:
    common.model_path(flags)
    absl_flags.DEFINE_integer("top_k", 3, "How many classes to list.", lower_bound=1, flag_values=flags)
    common.describe_files(flags)
    common.json(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> int:
    from pointnet_tf.data.clouds import layout_for
    from pointnet_tf.data.folders import find_files, printable

    if not arguments:
        raise absl_flags.Error("name a file or folder to classify")
    classifier = common.open_model(flags)
    layout_for(classifier.spec.channels, flags.channels)  # a mistake here is not each file's
    files: list[str] = []
    problems: list[Exception] = []

    def report(problem: Exception) -> None:
        problems.append(problem)
        print(f"error: {problem}", file=sys.stderr)

    for name in arguments:
        is_folder = os.path.isdir(name)  # noqa: PTH112 (Path.is_dir raises where it may not look)
        found = list(map(str, find_files(name, report))) if is_folder else [name]
        if not found:
            report(PointNetError(f"{name}: the folder has no point cloud or mesh files that can be read"))
        files += found

    results = classifier.predict_each(files, flags.top_k, flags.up_axis, flags.channels)
    for file, result in zip(files, results, strict=True):
        if isinstance(result, PointNetError):
            report(result)
        elif flags.json:
            print(json.dumps({"file": file, **result.as_json()}))
        else:
            print(f"{printable(file)}: {result}")
    return 1 if problems else 0
