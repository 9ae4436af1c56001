"""usage: pointnet-tf visualize FILE [flags]

Draws a cloud before and after the model's input transform, its critical points and its likeliest classes as a PNG.
The critical points are also written beside it, as NAME_critical.ply, in the file's own coordinates."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry
from pointnet_tf.cli import common
from pointnet_tf.errors import PointNetError


def define(flags: FlagValues) -> None:
    common.model_path(flags)
    text = "The PNG. Unless given: the file's name with _pointnet.png, in the current folder."
    absl_flags.DEFINE_string("output", None, text, flag_values=flags)
    common.describe_files(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    from pointnet_tf.classifier import rank
    from pointnet_tf.data import clouds, folders
    from pointnet_tf.data.ply_writer import write_ply
    from pointnet_tf.explain import explain
    from pointnet_tf.plots import explanation as plot

    if len(arguments) != 1:
        raise absl_flags.Error(f"name one file to draw; got {len(arguments)}")
    source = Path(arguments[0])
    png = Path(flags.output or f"{source.stem}_pointnet.png")
    if png.suffix.lower() != ".png":
        raise PointNetError(f"--output must end in .png; got {png}")
    ply = png.with_name(f"{png.stem}_critical.ply")
    if ply.resolve() == source.resolve():
        raise PointNetError(f"the critical points would replace {source}; choose another --output")
    model = common.open_model(flags)
    spec = dataclasses.replace(model.spec, up_axis=flags.up_axis or model.spec.up_axis)
    with clouds.naming(source):
        scan = clouds.read_scan(source, clouds.layout_for(spec.channels, flags.channels or spec.columns or None))
        points = clouds.choose_points(scan, spec.num_point, spec.channels)

    cloud = geometry.normalize(points, spec.normalize).astype(np.float32)
    explanation = explain(dataclasses.replace(model, spec=spec), cloud)
    top = rank(explanation.logits, spec.class_names, 5)
    plot.draw(explanation, top, f"{folders.printable(source.name)}: {top[0].label}", png)
    critical = np.unique(points[explanation.critical, :3], axis=0)
    write_ply(ply, critical)
    print(f"{top[0].label} {top[0].probability:.1%}. Wrote {png}, and {len(critical)} critical points to {ply}.")
