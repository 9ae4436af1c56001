"""Keras's activations in the arithmetic that every runtime has. Each takes a namespace `xp` and a tensor."""

from collections.abc import Callable
from typing import Any

from pointnet_tf.geometry import Array
from pointnet_tf.tasks.probabilities import log_softmax, softmax, softplus

SLOPES = {"relu": 0.0, "leaky_relu": 0.2}  # these two are an operation of their own
_ERF = (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)  # Abramowitz and Stegun 7.1.26, to 1.5e-7


def sigmoid(xp: Any, x: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)


def elu(xp: Any, x: Array, alpha: float = 1.0) -> Array:
    return xp.maximum(x, 0.0) + alpha * (xp.exp(xp.minimum(x, 0.0)) - 1)


def gelu(xp: Any, x: Array, approximate: bool = False) -> Array:
    if approximate:
        return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
    t, tail = 1 / (1 + 0.3275911 * 0.5**0.5 * xp.abs(x)), 0.0  # NumPy has no erf
    for coefficient in _ERF:
        tail = (tail + coefficient) * t
    return xp.maximum(x, 0.0) - 0.5 * xp.abs(x) * tail * xp.exp(-0.5 * x * x)


def hard_sigmoid(xp: Any, x: Array) -> Array:
    return xp.minimum(xp.maximum(x / 6 + 0.5, 0.0), 1.0)


ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "sigmoid": sigmoid,
    "softplus": softplus,
    "elu": elu,
    "gelu": gelu,
    "hard_sigmoid": hard_sigmoid,
    "log_softmax": log_softmax,
    "silu": lambda xp, x: x * sigmoid(xp, x),
    "hard_silu": lambda xp, x: x * hard_sigmoid(xp, x),
    "softmax": softmax,
    "tanh": lambda xp, x: xp.tanh(x),
    "exponential": lambda xp, x: xp.exp(x),
    "relu6": lambda xp, x: xp.minimum(xp.maximum(x, 0.0), 6.0),
    "selu": lambda xp, x: 1.0507009873554805 * elu(xp, x, 1.6732632423543772),
    "softsign": lambda xp, x: x / (1 + xp.abs(x)),
    "mish": lambda xp, x: x * xp.tanh(softplus(xp, x)),
}
ACTIVATIONS |= {"swish": ACTIVATIONS["silu"], "hard_swish": ACTIVATIONS["hard_silu"]}
