"""The little that differs between Keras's TensorFlow and JAX backends, apart from taking a gradient."""

from collections.abc import Callable

import keras

from pointnet_tf.errors import PointNetError


def is_tensorflow() -> bool:
    if keras.backend.backend() not in ("tensorflow", "jax"):
        raise PointNetError(f"KERAS_BACKEND must be tensorflow or jax; got {keras.backend.backend()}")
    return keras.backend.backend() == "tensorflow"


def jit(function: Callable) -> Callable:
    """Compiles a function of tensors with XLA, once for each shape and each `count`.

    It also makes float32 mean float32 in this process. Newer GPUs otherwise round the inputs of a product to ten
    bits, which is too few for a variance that is a difference of products.
    """
    if is_tensorflow():
        import tensorflow as tf

        tf.config.experimental.enable_tensor_float_32_execution(False)
        return tf.function(function, jit_compile=True, autograph=False)
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    return jax.jit(function, static_argnames="count")
