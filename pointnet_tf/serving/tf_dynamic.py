"""`keras.ops` with what `geometry.dynamic` needs of a namespace, in TensorFlow operations that LiteRT also has."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

import tensorflow as tf
from keras import ops

from pointnet_tf.geometry import Array


def _smallest(values: Array, count: Array) -> tuple[Array, Array]:
    negated, places = tf.math.top_k(-values, count)
    return -negated, places


def _loop(condition: Callable, step: Callable, state: Sequence[Array]) -> list[Array]:
    state = list(map(tf.convert_to_tensor, state))
    shapes = [tf.TensorShape([None] * len(one.shape[:2])) + one.shape[2:] for one in state]
    return tf.while_loop(condition, lambda *before: list(step(*before)), state, shapes)


_OWN = {
    "integer": "int32",
    "length": lambda values, axis: tf.shape(values)[axis],
    "loop": _loop,
    "smallest": _smallest,
    "marked": lambda rows, count: tf.scatter_nd(tf.expand_dims(rows, 1), tf.ones_like(rows), [count]) > 0,
    "take_rows": lambda batch, rows: tf.gather(batch, rows, batch_dims=1),
    "flatnonzero": lambda mask: tf.cast(tf.reshape(tf.where(mask), [-1]), tf.int32),
    "argsort": lambda values, axis, stable: _smallest(values, tf.shape(values)[axis])[1],
    "take": lambda values, rows, axis: tf.gather(values, rows, axis=axis),
    **{name: getattr(tf, name) for name in ("argmax", "argmin", "squeeze", "equal", "matmul")},
    "arange": tf.range,
}
xp = SimpleNamespace(**vars(ops) | _OWN)
