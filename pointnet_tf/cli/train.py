"""usage: pointnet-tf train [flags]

Trains PointNet on the shards in --data_dir, and writes the run to --log_dir.
The same command again resumes it, and a higher --max_epoch continues it.
The defaults are those of --recipe paper. With fast and best, --max_epoch and --late_share follow the set's size."""

import dataclasses
import shlex
import signal
import sys
import typing
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf.cli import common, runtime
from pointnet_tf.training.settings import RECIPES, Settings

_DEFINE = {
    bool: absl_flags.DEFINE_boolean,
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    str: absl_flags.DEFINE_string,
}


def define(flags: FlagValues) -> None:
    common.data_dir(flags, "The shards to train on.")
    absl_flags.DEFINE_string("log_dir", "log", "The run folder.", flag_values=flags)
    text = "paper: the original's setup. fast: a short, tuned one. best: a longer one. Flags override them."
    absl_flags.DEFINE_enum("recipe", "paper", list(RECIPES), text, flag_values=flags)
    common.overwrite(flags, "Discard the run in --log_dir and start again.")
    runtime.define(flags, "With --distribute: a list such as 0,1, and all of them unless given.")
    text = "mirrored: this machine's GPUs. multi_worker: the processes in TF_CONFIG. --batch_size is for all together."
    absl_flags.DEFINE_enum("distribute", "none", ["none", "mirrored", "multi_worker"], text, flag_values=flags)
    for field in dataclasses.fields(Settings):
        name, default, text = field.name, typing.cast(typing.Any, field.default), field.metadata["help"]
        text += _in_recipes(name)
        if field.metadata["choices"]:
            absl_flags.DEFINE_enum(name, default, field.metadata["choices"], text, flag_values=flags)
        else:
            kind = next(iter(typing.get_args(field.type)), field.type)
            _DEFINE[kind](name, default, text, flag_values=flags)  # type: ignore[index, operator]


def _in_recipes(name: str) -> str:
    """What the recipes make of a setting, for its help."""
    by_value = defaultdict(list)
    for title, recipe in RECIPES.items():
        if name in recipe.values:
            by_value[recipe.values[name]].append(title)
    return "".join(f" --recipe {' and '.join(titles)}: {value}." for value, titles in by_value.items())


def run(flags: FlagValues, arguments: Sequence[str]) -> int:
    from pointnet_tf.training.plan import make_plan
    from pointnet_tf.training.run_folder import RunFolder
    from pointnet_tf.training.team import Team

    common.no_arguments(arguments)
    runtime.configure(flags, several=flags.distribute != "none")
    given = {field.name: flags[field.name].value for field in dataclasses.fields(Settings) if flags[field.name].present}
    folder = RunFolder(Path(flags.log_dir), flags.overwrite)
    team = Team()
    if flags.distribute != "none":
        from pointnet_tf.training.distributed import join

        team = join(flags.distribute)
    with closing(make_plan(Path(flags.data_dir), folder, flags.recipe, given, team)) as plan, ExitStack() as held:
        plan.check_team(team)
        team.ask_chief(lambda: held.enter_context(folder.locked()))
        team.ask_chief(lambda: folder.admit(plan.config()))
        for note in plan.notes:
            print(f"note: {note}", file=sys.stderr)
        with _caught_signals() as caught:
            from pointnet_tf.training.loop import Trainer

            if Trainer(plan, folder, team, lambda: bool(caught)).run():
                return 0
    again = [flags[name].serialize() for name in flags if flags[name].present and name != "overwrite"]
    who = "" if caught else ", as another worker was asked to"
    where = ", on every worker, each with its TF_CONFIG" if team.workers > 1 else ""
    print(
        f"Stopped and saved{who}. To resume{where}:\n  {shlex.join(['pointnet-tf', 'train', *again])}", file=sys.stderr
    )
    return 128 + (caught[0] if caught else signal.SIGTERM)


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can stop between steps. A second Ctrl-C stops at once."""
    caught: list[int] = []

    def catch(number: int, _frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    before = {number: signal.signal(number, catch) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
