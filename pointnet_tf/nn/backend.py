"""What is global in Keras, and the little that differs between its TensorFlow and JAX backends."""

import os
import random
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import numpy as np

from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import Array

serializable = keras.saving.register_keras_serializable(package="pointnet_tf")


def is_tensorflow() -> bool:
    if keras.backend.backend() not in ("tensorflow", "jax"):
        raise PointNetError(f"KERAS_BACKEND must be tensorflow or jax; got {keras.backend.backend()}")
    return keras.backend.backend() == "tensorflow"


def gpus() -> list[tuple[str, int]]:
    """The name and the CUDA generation of each GPU that the backend can use."""
    if is_tensorflow():
        import tensorflow as tf

        found = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
        return [(one.get("device_name", "a GPU"), one.get("compute_capability", (0,))[0]) for one in found]
    import jax

    devices = [one for one in jax.local_devices() if one.platform == "gpu"]
    return [(one.device_kind, int(re.split(r"\D", one.compute_capability)[0] or 0)) for one in devices]


def has_bfloat16() -> bool:
    """Whether it is quicker than float32. In XLA on a CPU it is not, even where the processor has the type."""
    return any(generation >= 8 for _, generation in gpus())


def device_in_words() -> str:
    if found := gpus():
        return f"Training on the GPU: {found[0][0]}."
    unused = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")
    advice = " This machine has NVIDIA's driver; on Linux, `pip install '.[gpu]'` brings the CUDA libraries."
    return f"Training on the CPU.{advice if unused else ''}"


def clouds_at_once(batch: Array) -> Array:
    """A CPU is quickest on one cloud at a time, which stays in its cache, and a GPU on a whole batch."""
    return batch if gpus() else 1


def add_to_rows(table: Array, rows: Array, values: Array) -> Array:
    """[M, C], [K, 1], [K, C] -> [M, C]. Keras 3.13's `scatter_update` cannot add."""
    if is_tensorflow():
        import tensorflow as tf

        return tf.tensor_scatter_nd_add(table, rows, values)
    return table.at[rows[:, 0]].add(values)


def jit(function: Callable, donated: Sequence[int] = ()) -> Callable:
    """Compiles a function of tensors with XLA, once for each shape and `count`. JAX reuses `donated` arguments."""
    if is_tensorflow():
        import tensorflow as tf

        return tf.function(function, jit_compile=True, autograph=False)
    import jax

    return jax.jit(function, static_argnames="count", donate_argnums=donated)


def layers_in(model: keras.Model, kind: type) -> Iterator[Any]:
    """The layers of a class, those of nested models included."""
    for layer in model.layers:
        yield from layers_in(layer, kind) if isinstance(layer, keras.Model) else [layer] * isinstance(layer, kind)


@contextmanager
def isolated(seed: int = 0, precision: str = "float32") -> Iterator[None]:
    """Sets the global state that building and running a model depend on, and puts the caller's back afterwards.

    Keras seeds its initialisers and dropout from Python's `random`. Float32 products are kept whole: newer GPUs
    otherwise round their inputs to ten bits, which is too few for a variance that is a difference of products.
    """
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(keras.config.set_dtype_policy, keras.config.dtype_policy())
        random.seed(seed)
        np.random.seed(seed)
        keras.config.set_dtype_policy(precision)
        if is_tensorflow():
            import tensorflow as tf

            flags = tf.config.experimental
            stack.callback(flags.enable_tensor_float_32_execution, flags.tensor_float_32_execution_enabled())
            flags.enable_tensor_float_32_execution(False)
        else:
            import jax

            stack.enter_context(jax.default_matmul_precision("highest"))
        yield
