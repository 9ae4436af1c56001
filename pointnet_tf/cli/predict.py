"""usage: pointnet-tf predict FILE_OR_FOLDER... [flags]

Classifies or measures point clouds and meshes, or labels their points. A file that cannot be read is reported, the
others are still done, and the exit status is 1."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.cli import common
from pointnet_tf.errors import PointNetError


def define(flags: FlagValues) -> None:
    common.model_path(flags)
    common.top_k(flags, 3, "How many classes to list.")
    text = (
        "For labelled points: a file in the input's format, a coloured .ply or a .labels list. For several, a folder."
    )
    absl_flags.DEFINE_string("output", None, text, flag_values=flags)
    common.overwrite(flags, "Replace earlier files at --output. An input is never replaced.")
    absl_flags.DEFINE_string(
        "category", None, "The kind of object, if the model knows the parts of several.", flag_values=flags
    )
    common.describe_files(flags)
    common.json(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> int:
    from pointnet_tf.data.clouds import layout_for
    from pointnet_tf.data.folders import find_files, printable
    from pointnet_tf.prediction.outputs import output_paths

    if not arguments:
        raise absl_flags.Error("name a file or folder to classify")
    model = common.open_model(flags)
    layout_for(model.spec.channels, flags.channels)  # a mistake here is not each file's
    if flags.output and not model.spec.labels_points:
        raise PointNetError("--output is for a model that labels points, and this one is for whole files")
    files: list[tuple[str, str]] = []  # each with the argument that it was found under
    problems: list[Exception] = []

    def report(problem: Exception, file: str | None = None) -> None:
        problems.append(problem)
        common.report(problem, file or getattr(problem, "filename", ""), flags.json)

    for name in arguments:
        is_folder = os.path.isdir(name)  # noqa: PTH112 (Path.is_dir raises where it may not look)
        found = find_files(name, report) if is_folder else [name]
        if flags.output and Path(name).resolve() in (inside := Path(flags.output).resolve()).parents:
            found = [file for file in found if inside not in Path(file).resolve().parents]  # earlier results
        if not found:
            report(PointNetError(f"{name}: the folder has no point cloud or mesh files that can be read"), name)
        files += [(file, name) for file in found]

    outputs = output_paths(files, flags.output, flags.overwrite) if flags.output else [None] * len(files)
    results = model.predict_each(
        [file for file, _ in files], flags.top_k, flags.up_axis, flags.channels, flags.category, outputs
    )
    for (file, _), output, result in zip(files, outputs, results, strict=True):
        if isinstance(result, PointNetError):
            report(result, file)
        elif flags.json:
            print(
                json.dumps({"file": file, **result.as_json(), **({"output": str(output)} if output else {})}),
                flush=True,
            )
        else:
            print(f"{printable(file)}{f' -> {printable(str(output))}' if output else ''}: {result}", flush=True)
    return 1 if problems else 0
