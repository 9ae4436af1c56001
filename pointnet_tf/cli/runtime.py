"""Settings of the process that must be made before TensorFlow or JAX starts."""

import os

from absl import flags as absl_flags
from absl.flags import FlagValues


def define(flags: FlagValues) -> None:
    text = "The GPU to use, counted among the visible ones. Without a GPU, or with -1, the CPU is used."
    absl_flags.DEFINE_integer("gpu", 0, text, lower_bound=-1, flag_values=flags)


def configure(flags: FlagValues) -> None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    chosen = str(flags.gpu)
    if visible is not None and flags.gpu >= 0:
        chosen = "".join(visible.split(",")[flags.gpu : flags.gpu + 1])
    os.environ["CUDA_VISIBLE_DEVICES"] = chosen
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # Otherwise each step's working memory goes back to the system, and is faulted in again a page at a time.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
