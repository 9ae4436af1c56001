"""usage: pointnet-tf visualize FILE [flags]

Draws a cloud before and after the model's input transform, its critical points and its likeliest classes as a PNG.
The critical points are also written beside it, as NAME_critical.ply, in the file's own coordinates."""

from collections.abc import Sequence
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import atomic
from pointnet_tf.cli import common
from pointnet_tf.errors import PointNetError, naming


def define(flags: FlagValues) -> None:
    common.model_path(flags)
    text = "The PNG. Unless given: the file's name with _pointnet.png, in the current folder."
    absl_flags.DEFINE_string("output", None, text, flag_values=flags)
    common.describe_files(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    from pointnet_tf.data import folders
    from pointnet_tf.data.writers.ply import write_points
    from pointnet_tf.plots import explanation as plot
    from pointnet_tf.prediction.explain import explain
    from pointnet_tf.prediction.model import check_up_axis
    from pointnet_tf.tasks import task_of

    if len(arguments) != 1:
        raise absl_flags.Error(f"name one file to draw; got {len(arguments)}")
    source = Path(arguments[0])
    png = Path(flags.output or f"{source.stem}_pointnet.png")
    if png.suffix.lower() != ".png":
        raise PointNetError(f"--output must end in .png; got {png}")
    ply = png.with_name(f"{png.stem}_critical.ply")
    if ply.resolve() == source.resolve():
        raise PointNetError(f"the critical points would replace {source}; choose another --output")
    atomic.refuse_to_replace([path for path in (png, ply) if not atomic.is_marked(path, "visualize")], "--output")
    model = common.open_model(flags)
    if model.spec.labels_points:
        raise PointNetError("this model labels points; see them with `predict --output FILE.ply`, or `evaluate --visu`")
    check_up_axis(spec := model.spec, flags.up_axis)
    with naming(source):
        sample = model.read_sample(source, flags.channels)
        up_axis = flags.up_axis or (sample.up_axis if spec.rotation_invariant else None)  # only to draw it upright
        cloud = sample.to_cloud(spec, up_axis)

    explanation = explain(model.with_layers, cloud, sample.axis_under(spec, up_axis))
    answer = task_of(spec).prediction(explanation.outputs, 5)
    top, title = ([], answer) if spec.task == "regress" else (answer.top, answer.label + answer.doubt)
    plot.draw(explanation, top, f"{folders.printable(source.name)}: {title}", png)
    with atomic.replacing(ply) as scratch:
        write_points(scratch, sample.values["xyz"][explanation.critical].T, comment=atomic.mark(ply, "visualize"))
    count = len(explanation.critical)
    found = f"{answer.label} {answer.probability:.1%}{answer.doubt}" if top else answer
    print(f"{found}. Wrote {png}, and {count} critical points to {ply}.")
