"""The little that differs between Keras's TensorFlow and JAX backends, apart from taking a gradient."""

from collections.abc import Callable

import keras

from pointnet_tf.errors import PointNetError


def is_tensorflow() -> bool:
    if keras.backend.backend() not in ("tensorflow", "jax"):
        raise PointNetError(f"KERAS_BACKEND must be tensorflow or jax; got {keras.backend.backend()}")
    return keras.backend.backend() == "tensorflow"


def jit(function: Callable) -> Callable:
    """Compiles a function of tensors with XLA, once for each shape."""
    if is_tensorflow():
        import tensorflow as tf

        return tf.function(function, jit_compile=True, autograph=False)
    import jax

    return jax.jit(function)
