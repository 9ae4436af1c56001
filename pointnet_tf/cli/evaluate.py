"""usage: pointnet-tf evaluate [flags]

Scores a model on every test shape in --data_dir, and writes the results to --dump_dir."""

import dataclasses
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.cli import common, runtime
from pointnet_tf.data.corruptions import CORRUPTIONS
from pointnet_tf.data.names import MODELNET40
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import UNKNOWN_AXIS
from pointnet_tf.geometry.spec import MODELS


def define(flags: FlagValues) -> None:
    common.data_dir(flags, "The shards to score on.")
    common.model_path(flags, "log/model.ckpt")
    absl_flags.DEFINE_string("dump_dir", "dump", "Where the results go.", flag_values=flags)
    common.num_point(flags, None, "Points a shape. Unless given: as the model was trained, 1024 for the original's.")
    text = "Shapes at a time. The results do not depend on it."
    absl_flags.DEFINE_integer("batch_size", 4, text, lower_bound=1, flag_values=flags)
    text = "Sum the logits over this many evenly spaced turns about the up axis."
    absl_flags.DEFINE_integer("num_votes", 1, text, lower_bound=1, upper_bound=360, flag_values=flags)
    text = "First turn each shape at random: about the up axis, or in any way."
    absl_flags.DEFINE_enum("rotation", "none", ["none", "up", "so3"], text, flag_values=flags)
    text = f"Also score against {', '.join(CORRUPTIONS)}, at three levels each."
    absl_flags.DEFINE_boolean("robustness", False, text, flag_values=flags)
    absl_flags.DEFINE_integer("seed", 0, "Of --rotation and --robustness.", lower_bound=0, flag_values=flags)
    absl_flags.DEFINE_boolean("visu", False, "Draw three views of each wrong shape.", flag_values=flags)
    text = "A model knows its kind; if this is given, it must agree."
    absl_flags.DEFINE_enum("model", "pointnet_cls", MODELS, text, flag_values=flags)
    runtime.define(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> None:
    from tqdm import tqdm

    from pointnet_tf.data.model_input import stored_up_axis
    from pointnet_tf.data.shards import open_dataset
    from pointnet_tf.data.store import CloudStore

    common.no_arguments(arguments)
    runtime.configure(flags)
    dataset, folder = open_dataset(flags.data_dir, ["test"]), Path(flags.dump_dir)
    model = common.open_model(flags)
    if flags["model"].present and flags.model != model.spec.model:
        raise PointNetError(f"{flags.model_path} is a {model.spec.model}, but --model says {flags.model}")
    spec = dataclasses.replace(model.spec, num_point=flags.num_point or model.spec.num_point)
    if model.original:  # which is fed the shards as stored
        spec = dataclasses.replace(spec, normalize="none")
        dataset = dataclasses.replace(dataset, spec=dataset.spec and dataclasses.replace(dataset.spec, up_axis="y"))
    if not spec.rotation_invariant:
        if spec.up_axis == UNKNOWN_AXIS and (flags.num_votes > 1 or flags.rotation == "up"):
            print("note: the model's up axis is unknown, so the shapes are rotated about y", file=sys.stderr)
        if dataset.spec and (axis := stored_up_axis(dataset, spec)) != spec.up_axis:
            print(f"note: rotating the shards' up axis, {axis}, to the model's, {spec.up_axis}", file=sys.stderr)

    with closing(CloudStore(dataset, "test", spec, folder)) as store:
        from pointnet_tf import dump
        from pointnet_tf.evaluation import Evaluator, Protocol, match_classes
        from pointnet_tf.loading import model_file
        from pointnet_tf.logs import namespace_line
        from pointnet_tf.scores import Scores
        from pointnet_tf.training import paper

        labels, names = match_classes(model, dataset, store.labels)
        dump.check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        protocol = Protocol(
            flags.batch_size, flags.num_votes, flags.rotation, seed=flags.seed, num_point=spec.num_point
        )
        cases = [(name, level) for name, kind in CORRUPTIONS.items() for level in kind.levels if flags.robustness]
        evaluator = Evaluator(spec)
        with tqdm(total=len(store) * (1 + len(cases)), unit="shape", leave=False, disable=None) as bar:

            def score(corruption: tuple[str, float] | None) -> Scores:
                changed = dataclasses.replace(protocol, corruption=corruption)
                return evaluator.score(model, store, np.arange(len(store)), labels, changed, bar.update)

            scores, robustness = score(None), {case: score(case).accuracy for case in cases}

        described = {
            **{name: flags[name].value for name in ("model_path", "data_dir", "num_votes", "rotation", "seed")},
            **{name: getattr(spec, name) for name in ("model", "num_point", "normalize")},
            "split": "test",
        }
        comparison = None
        if set(dataset.class_names or names) == set(MODELNET40):
            found = paper.differences(model_file(flags.model_path), model.spec, dataset, store.digest, protocol)
            comparison = paper.Comparison(scores, found)
        results = dump.Results(scores, names, described, robustness, comparison)
        log = [namespace_line({**flags.flag_values_dict(), "model": spec.model, "num_point": spec.num_point})]
        log += results.report()
        print("\n".join(log))
        results.write(folder, log, (store, dataset.sources("test")) if flags.visu else None)
        pictures = f", with {len(scores.mistakes)} wrong shape(s) drawn" if flags.visu else ""
        print(f"Results written to {folder}{pictures}.", file=sys.stderr)
