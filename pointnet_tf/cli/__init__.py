"""The `pointnet-tf` command.

Each command is a module with a docstring (its help), `define(flags)` and `run(flags, arguments)`, which may return an
exit status. `GROUPS` may put its flags under headings. Keras is imported only when it is needed, so that help and
mistakes in flags are answered at once.
"""

import atexit
import gc
import importlib
import inspect as python_inspect
import io
import os
import sys
from collections.abc import Iterable, Mapping, Sequence

from absl import flags as absl_flags

from pointnet_tf import __version__
from pointnet_tf.api.process import environment
from pointnet_tf.errors import PointNetError

COMMANDS = {
    "prepare": "turn a folder or zip of labelled files, `demo` or `modelnet40` into shards",
    "train": "train on shards, into a run folder",
    "evaluate": "score a model on shards",
    "predict": "classify or measure files, or label their points",
    "similar": "find the nearest shapes in a folder",
    "inspect": "show what is read from a file",
    "export": "write a model as a SavedModel, ONNX or LiteRT",
    "visualize": "draw a cloud and what a model does with it",
}
_PATH_FLAGS = {"data_dir", "log_dir", "dump_dir", "model_path", "init_from", "output", "model"}
_HELP = {"-h", "-help", "--help", "--helpshort", "--helpfull"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command line and returns its exit status: 1 for bad input, 2 for bad usage."""
    name, *words = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if name == "--version":
        print(f"pointnet-tf {__version__}")
        return 0
    if name in _HELP:
        print(_overview())
        return 0
    if name not in COMMANDS:
        print(f"error: no command {name!r}\n\n{_overview()}", file=sys.stderr)
        return 2

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a class name that the terminal cannot show
    gc.set_threshold(100_000)  # imports and tracing make many objects, and the usual collections of them take long
    atexit.register(gc.freeze)  # and so does the last one
    command = importlib.import_module(f"{__name__}.{name}")
    flags = absl_flags.FlagValues()  # one set a command: train and evaluate give --batch_size different defaults
    command.define(flags)
    try:
        if _HELP.intersection(words):
            print(f"{python_inspect.getdoc(command)}\n\n{_help(flags, getattr(command, 'GROUPS', {}))}")
            return 0
        arguments = flags([name, *words])[1:]
        for path_flag in _PATH_FLAGS.intersection(flags):  # a shell leaves the ~ in --name=~/path
            if path := flags[path_flag].value:
                flags[path_flag].value = os.path.expanduser(path)  # noqa: PTH111 (it stays text)
        visible = None
        if "gpu" in flags and not flags["gpu"].present:  # then it need not exist, but the other GPUs are left alone
            flags["gpu"].value, visible = None, 0 if getattr(flags, "distribute", "none") == "none" else None
        with environment(visible):
            return command.run(flags, arguments) or 0
    except absl_flags.Error as error:
        print(f"error: {error}\nSee `pointnet-tf {name} --help`.", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as after `| head`; this keeps Python from failing again when it flushes on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (PointNetError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _overview() -> str:
    rows = "\n".join(f"  {name:<10}{summary}" for name, summary in COMMANDS.items())
    return f"usage: pointnet-tf COMMAND [flags]\n\n{rows}\n\n`pointnet-tf COMMAND --help` lists a command's flags."


def _help(flags: absl_flags.FlagValues, groups: Mapping[str, str]) -> str:
    return "\n\n".join(f"{title}:\n{_describe(flags, names.split())}" for title, names in groups.items()) or _describe(
        flags, flags
    )


def _describe(flags: absl_flags.FlagValues, names: Iterable[str]) -> str:
    lines = []
    for name in names:
        flag = flags[name]
        default = "" if flag.default is None else f" (default: {flag.default_as_str})"
        lines.append(f"  --{'[no]' if flag.boolean else ''}{name}{default}")
        lines.append(absl_flags.text_wrap(flag.help or "", length=100, indent=" " * 6))
    return "\n".join(lines)
