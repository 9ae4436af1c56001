"""Settings of the process that must be made before TensorFlow or JAX starts."""

import os
import re

from absl import flags as absl_flags
from absl.flags import FlagValues


def define(flags: FlagValues, more: str = "") -> None:
    text = f"The GPU to use, counted among the visible ones. Without a GPU, or with -1, the CPU is used. {more}"
    absl_flags.DEFINE_string("gpu", "0", text, flag_values=flags)


def configure(flags: FlagValues, several: bool = False) -> None:
    """With `several`, --gpu may be a list, and unless given it is every visible GPU."""
    if not re.fullmatch(r"-1|\d+(,\d+)*", flags.gpu.replace(" ", ""), re.ASCII):
        raise absl_flags.Error(f"--gpu must be a GPU's number, or -1; got {flags.gpu!r}")
    chosen = list(dict.fromkeys(map(int, flags.gpu.split(","))))
    if len(chosen) > 1 and not several:
        raise absl_flags.Error(f"--gpu {flags.gpu} names several GPUs, which only `train --distribute mirrored` uses")
    if flags["gpu"].present or not several:
        names = list(map(str, chosen))
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None and chosen != [-1]:
            names = [name for index in chosen for name in visible.split(",")[index : index + 1]]
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(names)
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    keep_memory()


def keep_memory() -> None:
    """Otherwise each step's working memory goes back to the system, and is faulted in again a page at a time."""
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
