"""What a call needs of its process: the settings that TensorFlow and JAX start with, packages and devices."""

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
_INSTALLS = dict.fromkeys(("tensorflow", "keras"), ".") | dict.fromkeys(
    ("onnx", "onnxruntime", "ai_edge_litert"), "'.[export]'"
)


@contextmanager
def environment(gpu: int | str | None = None, several: bool = False) -> Iterator[None]:
    """Sets them for a block, where the user has not, and says how to install a package that the block lacks.

    `gpu` is a number, or with `several` a list such as "0,1".
    """
    changes = {name: value for name, value in _DEFAULTS.items() if name not in os.environ}
    if gpu is not None:
        changes["CUDA_VISIBLE_DEVICES"] = _visible_devices(str(gpu), several)
    before = {name: os.environ[name] for name in changes if name in os.environ}
    os.environ.update(changes)
    try:
        yield
    except ModuleNotFoundError as error:
        if (name := str(error.name).partition(".")[0]) not in _INSTALLS:
            raise
        raise PointNetError(
            f"this needs the package {name}; in the checkout, run: pip install {_INSTALLS[name]}"
        ) from error
    finally:
        for name in changes:
            del os.environ[name]
        os.environ.update(before)


def check_device(gpu: int | str | None, precision: str = "float32") -> None:
    """In `environment`: refuses a GPU that was asked for and is absent, and a precision that would be slower."""
    wanted = set() if gpu is None else set(map(int, str(gpu).split(","))) - {-1}
    if not wanted and precision != "mixed_bfloat16":
        return
    from pointnet_tf.nn import backend

    if len(found := backend.gpus()) < len(wanted):
        raise PointNetError(
            f"--gpu {gpu} was asked for, and {len(found) or 'none'} of them can be used. Leave it out to use what "
            "there is. On Linux, `pip install '.[gpu]'` in the checkout brings the CUDA libraries"
        )
    if precision == "mixed_bfloat16" and not backend.has_bfloat16():
        raise PointNetError(
            "--precision mixed_bfloat16 is slower than float32 on a CPU, and on a GPU from before Ampere; leave it "
            "out. For quicker steps there, give --approximate"
        )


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
