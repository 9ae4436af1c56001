"""Trainers as real processes, for the checks and benchmarks that start, kill and time them."""

import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import Popen
from typing import Any

ROOT = Path(__file__).parent.parent


@contextmanager
def running(words: Sequence[object], **environment: str) -> Iterator[Popen[str]]:
    """Starts Python, with all that it prints in `stdout`. It is killed when the block ends."""
    command, environment = [sys.executable, *map(str, words)], {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    with Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as one:
        try:
            yield one
        finally:
            one.kill()


@contextmanager
def workers(commands: Sequence[Sequence[object]]) -> Iterator[list[Popen[str]]]:
    """A process for each command, with the TF_CONFIG of a cluster on loopback."""
    with ExitStack() as stack:
        free = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in commands]
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in free]}
    with ExitStack() as stack:
        configs = [{"cluster": cluster, "task": {"type": "worker", "index": index}} for index in range(len(commands))]
        yield [
            stack.enter_context(running(words, TF_CONFIG=json.dumps(config)))
            for words, config in zip(commands, configs, strict=True)
        ]


def read_until(process: Popen[str], text: str) -> str:
    """What the process prints, up to the first line that has the text."""
    seen = ""
    for line in process.stdout or ():
        seen += line
        if text in line:
            return seen
    raise RuntimeError(f"the process ended without printing {text!r}:\n{seen}")


def peak_gigabytes(pid: int) -> float:
    """The most memory that a live process has held, on Linux."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e9


def read_json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def read_metrics(run: Path) -> list[dict[str, Any]]:
    return read_json_lines(run / "metrics.jsonl")
