"""Real processes that start at once: each is forked from a server that has imported Keras, and never used it."""

import multiprocessing
import os
import runpy
import signal
import sys
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["pointnet_tf.training.loop", "pointnet_tf.plots.curves"])


def _run(words, environment, folder, pipe):
    for descriptor in (1, 2):
        os.dup2(pipe.fileno(), descriptor)
    sys.stdout, sys.stderr = (open(descriptor, "w", 1, closefd=False) for descriptor in (1, 2))  # noqa: SIM115
    os.environ.update(environment)
    os.chdir(folder)
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")


class Forked:
    """As much of `subprocess.Popen` as the tests use, for `python SCRIPT ...` with all its output in `stdout`."""

    def __init__(self, command, env=(), **_):
        reading, writing = _CONTEXT.Pipe(duplex=False)
        self._process = _CONTEXT.Process(target=_run, args=(list(map(str, command[1:])), env, Path.cwd(), writing))
        self._process.start()
        self.stdout = os.fdopen(os.dup(reading.fileno()))

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        return self.returncode

    def communicate(self, timeout=None):
        assert self.wait(timeout) is not None  # the pipe holds far more than a test's run prints
        return self.stdout.read(), None

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self._process.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.wait()
        self.stdout.close()
