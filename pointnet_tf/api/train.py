"""`train`: from shards or arrays to a run folder."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf.api.prepare import prepare
from pointnet_tf.api.process import check_device, environment
from pointnet_tf.data.from_arrays import Arrays
from pointnet_tf.data.shards import DEFAULT_DATA_DIR
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import MODELS, check_choice
from pointnet_tf.prediction.model import Model
from pointnet_tf.training.plan import make_plan
from pointnet_tf.training.run_folder import RunFolder
from pointnet_tf.training.settings import Settings
from pointnet_tf.training.strategy import Strategy

DISTRIBUTE = ("none", "mirrored", "multi_worker")


class Stopped(KeyboardInterrupt):
    """Training has saved and stopped for a signal: `number`, or None if another worker got it."""

    def __init__(self, number: int | None, workers: int) -> None:
        super().__init__("training is saved, and the same call resumes it")
        self.number, self.workers = number, workers


def train(
    data_dir: str | os.PathLike[str] | Arrays = DEFAULT_DATA_DIR,
    log_dir: str | os.PathLike[str] = "log",
    *,
    recipe: str = "paper",
    model: str | os.PathLike[str] | Callable[..., Any] | None = None,
    task: str | None = None,
    overwrite: bool = False,
    distribute: str = "none",
    gpu: int | str | None = None,
    **settings: Any,
) -> Model:
    """Trains into `log_dir`, or resumes the run there, and returns what `load(log_dir)` returns.

    Args:
        data_dir: Shards; or `(clouds, labels)`, or such pairs under `train`, `val` and `test`, as for `prepare`.
        model: The name of a network, a .py file that defines `get_model`, or such a function itself.
        task: For arrays with a label for each point: `parts` or `scenes`. Unless given: parts, or the network's.
        **settings: The other flags of `pointnet-tf train`, which override the recipe.
    """
    check_choice("distribute", distribute, DISTRIBUTE)
    network = model if callable(model) else None
    given = _checked(settings | {"model": f"{getattr(network, '__name__', 'function')}()" if network else model})
    folder = RunFolder(Path(log_dir).expanduser(), overwrite)
    with environment(gpu, several=distribute != "none"), ExitStack() as held:
        strategy = Strategy()
        if distribute != "none":
            from pointnet_tf.training.distributed import join

            strategy = join(distribute)
        is_new = not strategy.ask_chief(lambda: folder.resumed_config(recipe))
        check_device(gpu, given.get("precision", "") if is_new else "")
        if not isinstance(data_dir, str | os.PathLike):
            data_dir = _as_shards(data_dir, held.enter_context(tempfile.TemporaryDirectory()), given, task)
        plan = held.enter_context(closing(make_plan(Path(data_dir).expanduser(), folder, recipe, given, strategy)))
        if task not in (None, plan.spec.task):
            raise PointNetError(f"{data_dir} holds shards for the task {plan.spec.task}, not {task}")
        if plan.settings.model not in MODELS:
            from pointnet_tf.training.own_network import with_own_network

            plan = with_own_network(plan, network)
        plan.check_strategy(strategy)
        strategy.ask_chief(lambda: held.enter_context(folder.locked()))
        strategy.ask_chief(lambda: folder.admit(plan.config()))
        for note in plan.notes:
            print(f"note: {note}", file=sys.stderr)
        caught = held.enter_context(_caught_signals())
        from pointnet_tf.training.loop import run_plan

        if trained := run_plan(plan, folder, strategy, lambda: bool(caught)):
            return Model(trained)
        raise Stopped(caught[0] if caught else None, strategy.workers)


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that are given, as the flags would give them."""
    if unknown := settings.keys() - vars(Settings()).keys():
        raise PointNetError(f"there is no setting {min(unknown)!r}; they are {', '.join(vars(Settings()))}")

    def plain(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        return (
            value.item() if isinstance(value, np.generic) else str(value) if isinstance(value, os.PathLike) else value
        )

    return {name: plain(value) for name, value in settings.items() if value is not None}


def _as_shards(arrays: Arrays, folder: str, given: dict[str, Any], task: str | None) -> str:
    """Prepares arrays as files are, and takes `channels` out of `given`, since the shards then record it."""
    options = {name: given[name] for name in ("up_axis", "normalize") if name in given}
    asked = Settings(**given)
    task = task or ("scenes" if asked.model == "pointnet_sem_seg" else None)
    report = prepare(
        arrays, folder, task=task, num_point=asked.num_point, channels=given.pop("channels", None), **options
    )
    for note in report.notes:
        print(f"note: {note}", file=sys.stderr)
    return folder


@contextmanager
def _caught_signals() -> Iterator[list[int]]:
    """Collects Ctrl-C and SIGTERM, so that the loop can stop between steps. A second Ctrl-C stops at once."""
    caught: list[int] = []

    def catch(number: int, _frame: object) -> None:
        if caught and number == signal.SIGINT:
            raise KeyboardInterrupt
        caught.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, catch) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
