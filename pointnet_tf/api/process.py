"""Settings that TensorFlow and JAX read from the environment when they start."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pointnet_tf.errors import PointNetError

_DEFAULTS = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TF_ENABLE_ONEDNN_OPTS": "0",  # its notice ignores that level, and compiled code gains nothing from it
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "TF_CPU_ALLOCATOR_USE_BFC": "true",  # or each step's memory goes back to the system, and is faulted in again
}


@contextmanager
def environment(gpu: int | str | None = None, several: bool = False) -> Iterator[None]:
    """Sets them for a block, where the user has not. `gpu` is a number, or with `several` a list such as "0,1"."""
    changes = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    if gpu is not None:
        changes["CUDA_VISIBLE_DEVICES"] = _visible_devices(str(gpu), several)
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)


def _visible_devices(gpu: str, several: bool) -> str:
    if not re.fullmatch(r"-1|\d+(,\d+)*", gpu.replace(" ", ""), re.ASCII):
        raise PointNetError(f"--gpu must be a GPU's number, or -1; got {gpu!r}")
    chosen = list(dict.fromkeys(map(int, gpu.split(","))))
    if len(chosen) > 1 and not several:
        raise PointNetError(f"--gpu {gpu} names several GPUs, which only `train --distribute mirrored` uses")
    if chosen != [0] and (tf := sys.modules.get("tensorflow")) and tf.config.list_physical_devices("GPU"):
        raise PointNetError("TensorFlow has already found its GPUs; set CUDA_VISIBLE_DEVICES before it starts")
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or chosen == [-1]:
        return ",".join(map(str, chosen))
    return ",".join(name for index in chosen for name in visible.split(",")[index : index + 1])
