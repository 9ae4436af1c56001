"""A run's folder: who may write to it, what is in it, and how it is picked up again.

A checkpoint is the one record of a run. The log, the metrics and the summaries are written out from it, so wherever
a process is killed, they have each epoch once when the run is resumed.
"""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from pointnet_tf import atomic
from pointnet_tf.errors import PointNetError
from pointnet_tf.prediction.loading import MODEL_FILE
from pointnet_tf.training.checkpoint import Checkpoint, Progress
from pointnet_tf.training.settings import Settings

FORMAT_VERSION = 2
SUMMARY_FOLDERS = ("train", "test")
_ADVICE = "Choose another --log_dir, or pass --overwrite to start this one again."
_AT_THE_END = ("saved_model", "curves.png")
_RESULTS = (MODEL_FILE, "log_train.txt", "metrics.jsonl", *_AT_THE_END)


def differences(before: Mapping[str, Any], now: Mapping[str, Any], ignored: Sequence[str] = ()) -> list[str]:
    """How two runs' configurations differ in what they would learn."""
    now = json.loads(json.dumps(now))
    if before.get("recipe", now["recipe"]) != now["recipe"]:
        return [f"--recipe was {before['recipe']}, now {now['recipe']}"]
    if before.get("network") and now["network"]:  # users' own, which may have moved or been renamed
        if before["network"] != now["network"]:
            return ["the network's layers changed"]
        ignored = (*ignored, "model")
    earlier = before["settings"]
    settings = [
        f"--{name} was {earlier[name]}, now {value}"
        for name, value in now["settings"].items()
        if name not in ignored and earlier[name] != value
    ]
    # Other settings, such as --num_point, change which data is read.
    return settings or [
        f"the data's {name} changed" for name, value in now["data"].items() if before["data"][name] != value
    ]


def _migrated(config: Mapping[str, Any]) -> dict[str, Any]:
    """A configuration of any released format, in today's. A run that is older than a setting had its default."""
    return {
        "input": {"format_axes": False, "value_ranges": {}, "typical_ranges": {}},  # version 1 measured none of these
        **config,
        "data_dir": config["data_dir"],
        "settings": vars(Settings()) | dict(config["settings"]),
        "data": dict(config["data"]),
    }


class RunFolder:
    def __init__(self, path: Path, overwrite: bool = False) -> None:
        self.path, self.overwrite = path, overwrite

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other trainers out. The system releases the lock of a process that dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise PointNetError(f"{self.path}: another trainer is using it; choose another --log_dir") from None
        with held:
            for folder in (self.path, self.path / "checkpoints"):
                atomic.clear_leftovers(folder)
            yield

    def resumed_config(self, recipe: str) -> dict[str, Any]:
        """The configuration of the run of this recipe that will be resumed, if there is one."""
        resumes = not self.overwrite and self._checkpoints() and (self.path / "config.json").exists()
        return config if resumes and (config := self._read_config()).get("recipe") == recipe else {}

    def data_dir(self) -> str | None:
        """Where the shards of the run here were, if there is one."""
        return self._read_config()["data_dir"] if (self.path / "config.json").is_file() else None

    def history(self) -> tuple[dict[str, Any], dict[str, Any], int]:
        """The run's settings, what it recorded of its data, and how many epochs it has finished."""
        config, epochs = self._read_config(), len((self.path / "metrics.jsonl").read_bytes().splitlines())
        return config["settings"], config["data"], epochs

    def admit(self, config: Mapping[str, Any]) -> None:
        """Refuses a folder whose results this run would replace, unless they are its own or it is to `overwrite`."""
        if (self.path / "model.ckpt.index").exists():  # which --model_path log/model.ckpt would go on finding
            raise PointNetError(f"{self.path} holds a checkpoint of the original; choose another --log_dir")
        used = self._checkpoints() + [self.path / name for name in _RESULTS if (self.path / name).exists()]
        if self.overwrite:
            for path in used:
                atomic.remove(path)
            return
        if not (self.path / "config.json").exists():
            if used := used or self.summary_files():
                raise PointNetError(f"{self.path} holds {used[0].name}, but no run that can be resumed. {_ADVICE}")
            return
        before = self._read_config()
        if used and (found := differences(before, config, ("max_epoch", "eval_every"))):
            raise PointNetError(f"{self.path} holds a different run: {'; '.join(found)}. {_ADVICE}")

    def _read_config(self) -> dict[str, Any]:
        path = self.path / "config.json"
        try:
            config = json.loads(path.read_bytes())
            newer = config["format_version"] > FORMAT_VERSION
            if not newer:
                return _migrated(config)
        except (ValueError, KeyError, TypeError) as error:
            raise PointNetError(f"{path} is not a run's configuration ({error!r}). {_ADVICE}") from error
        raise PointNetError(f"{path}: format version {config['format_version']} is newer than this release; upgrade")

    def write_config(self, config: Mapping[str, Any]) -> None:
        atomic.write_json(self.path / "config.json", {"format_version": FORMAT_VERSION, **config})

    def has_ended(self) -> bool:
        """Whether the model is that of a finished run, with its calibration."""
        return any((self.path / name).exists() for name in _AT_THE_END)

    def summary_files(self) -> list[Path]:
        return [file for name in SUMMARY_FOLDERS for file in (self.path / name).glob("events.out.tfevents.*")]

    def _checkpoints(self) -> list[Path]:
        """The newest first."""
        return sorted((self.path / "checkpoints").glob("epoch_*.npz"), reverse=True)

    def save(self, checkpoint: Checkpoint) -> None:
        """Writes a checkpoint, keeps the one before it, and brings the log and the metrics up to date."""
        progress = checkpoint.progress
        path = self.path / "checkpoints" / f"epoch_{progress.epoch:06d}_step_{progress.steps:09d}.npz"
        with atomic.replacing(path) as scratch:
            scratch.write_bytes(checkpoint.to_bytes())
        for old in [other for other in self._checkpoints() if other < path][1:]:
            old.unlink()
        self.publish(progress)

    def publish(self, progress: Progress) -> None:
        """If the epochs are not those last published, first removes the export and the curves, which they outdate."""
        metrics, path = "".join(f"{json.dumps(row)}\n" for row in progress.metrics), self.path / "metrics.jsonl"
        if not path.exists() or path.read_text(encoding="utf-8") != metrics:
            for name in _AT_THE_END:
                atomic.remove(self.path / name)
        atomic.write_text(self.path / "log_train.txt", "".join(f"{line}\n" for line in progress.log))
        atomic.write_text(path, metrics)

    def restore(self, warn: Callable[[str], None]) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None for a run that has not saved yet."""
        for path in self._checkpoints():
            try:
                return Checkpoint.from_bytes(path.read_bytes())
            except (zipfile.BadZipFile, ValueError, KeyError, EOFError, OSError, NotImplementedError) as error:
                warn(f"{path} is damaged ({error}); falling back to the checkpoint before it")
        if self._checkpoints() or (self.path / MODEL_FILE).exists():
            raise PointNetError(
                f"{self.path} has no whole checkpoint to resume from. Pass --overwrite to start again, "
                f"or continue from its model with --init_from {self.path} and another --log_dir."
            )
        return None
