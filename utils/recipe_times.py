"""How long each recipe takes on this machine.

Whole runs last hours, and meet the machine in different states. So here the recipes alternate at a few real steps of
each size, and those times are multiplied up.
"""

import itertools
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from pointnet_tf.api.process import environment
from pointnet_tf.training.plan import Plan, make_plan
from pointnet_tf.training.recipes import RECIPES
from pointnet_tf.training.run_folder import RunFolder
from utils import report

_ROUNDS, _STEPS = 7, 10


def _seconds_a_run(plan: Plan) -> Iterator[float]:
    """One estimate after another, the first of them with compiling."""
    from pointnet_tf import get_model
    from pointnet_tf.training.step import Step

    settings = plan.settings
    step = Step(get_model(**vars(plan.spec)), plan.spec, settings)
    epochs_by_points = Counter(map(settings.points_in, range(settings.max_epoch)))
    augmentations = {settings.points_in(epoch): settings.augmentation_in(epoch) for epoch in range(settings.max_epoch)}
    for epoch in itertools.count():
        total = 0.0
        for points, epochs in epochs_by_points.items():
            ends = []
            for clouds, labels in itertools.islice(
                plan.batches.epoch(epoch, points, augmentations[points]), _STEPS + 1
            ):
                np.asarray(step(clouds, labels, settings.learning_rate, points))
                ends.append(time.perf_counter())
            total += np.diff(ends).mean() * len(plan.batches) * epochs
        yield total


@environment()
def write(data_dir: Path, runs_dir: Path) -> None:
    with ExitStack() as stack:
        plans = [stack.enter_context(closing(make_plan(data_dir, RunFolder(runs_dir), name, {}))) for name in RECIPES]
        rounds = np.array(list(itertools.islice(zip(*map(_seconds_a_run, plans), strict=True), 1, _ROUNDS + 1)))
    minutes, shares = np.median(rounds, axis=0) / 60, np.median(rounds / rounds[:, [list(RECIPES).index("paper")]], 0)
    rows = [
        [f"`{name}`", f"{one:.0f}", f"{share:.1%}"] for name, one, share in zip(RECIPES, minutes, shares, strict=True)
    ]
    report.publish("results.md", "times", report.table(["recipe", "minutes of steps", "of `paper`'s"], rows))
