"""From logits to probabilities, in the arithmetic that every runtime has. Each takes a namespace `xp` and a tensor."""

from typing import Any

from pointnet_tf.geometry import Array


def log_softmax(xp: Any, x: Array, axis: int = -1) -> Array:
    x = x - xp.max(x, axis=axis, keepdims=True)
    return x - xp.log(xp.sum(xp.exp(x), axis=axis, keepdims=True))


def softmax(xp: Any, x: Array, axis: int = -1) -> Array:
    return xp.exp(log_softmax(xp, x, axis))


def softplus(xp: Any, x: Array) -> Array:
    return xp.maximum(x, 0.0) + xp.log(1 + xp.exp(-xp.abs(x)))
