"""What the layers do differently when a `tf.distribute` strategy has split the batch. Without one, nothing."""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from pointnet_tf.geometry import Array
from pointnet_tf.nn import backend


def context() -> Any:
    """This replica's `tf.distribute.ReplicaContext`, or None if it has the whole batch."""
    if keras.backend.backend() != "tensorflow":
        return None
    import tensorflow as tf

    found = tf.distribute.get_replica_context()
    return found if found and found.num_replicas_in_sync > 1 else None


def compiled(function: Callable) -> Callable:
    """Has XLA compile a function by itself where it cannot compile the whole step, because replicas exchange values."""
    alone = functools.cache(lambda: backend.jit(function))

    @functools.wraps(function)
    def call(*arguments: Array) -> Array:
        return (alone() if context() else function)(*arguments)

    return call


def whole_batch_moments(mean: Array, variance: Array, count: Array) -> tuple[Array, Array]:
    """From the [C] mean and biased variance of this replica's `count` rows, those of every replica's rows together."""
    if not context():
        return mean, variance
    # One exchange does for both, as float64 has the digits to spare for a difference of squares.
    dtype, mean, variance = mean.dtype, ops.cast(mean, "float64"), ops.cast(variance, "float64")
    sums = summed(ops.stack([ops.ones_like(mean), mean, variance + mean * mean]) * ops.cast(count, "float64"))
    mean = sums[1] / sums[0]
    return ops.cast(mean, dtype), ops.cast(ops.relu(sums[2] / sums[0] - mean * mean), dtype)


def in_own_rows(draw: Callable[[Array], Array], values: Array) -> Array:
    """Applies a random function as if to the whole batch, since replicas share their seeds and would draw alike."""
    if not (replica := context()):
        return draw(values)
    count = replica.num_replicas_in_sync
    whole = ops.reshape(draw(ops.concatenate([values] * count)), (count, *ops.shape(values)))
    return ops.take(whole, replica.replica_id_in_sync_group, axis=0)


def own(tensors: list[Array]) -> list[Array]:
    """Those of the tensors that this replica computed."""
    return [tensor for tensor in tensors if tensor.device == ops.zeros(()).device] if context() else tensors


def never_empty(values: Array) -> Array:
    """Gives a row of zeros to a replica that has none, as in `fit`'s last batch. Its statistics then weigh nothing."""
    if not context() or values.shape[0]:
        return values
    return ops.pad(values, [(0, ops.maximum(1 - ops.shape(values)[0], 0))] + [(0, 0)] * (len(values.shape) - 1))


def summed(values: Array) -> Array:
    """The sum over the replicas. Its gradient is a sum over them too."""
    return replica.all_reduce("SUM", values) if (replica := context()) else values


def share_statistics(model: keras.Model, replicas: int) -> None:
    """Has Keras's own batch norm layers use the whole batch's statistics, as ours do."""
    for layer in backend.layers_in(model, keras.layers.BatchNormalization) if replicas > 1 else ():
        layer.synchronized = True
