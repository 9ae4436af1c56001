"""The few operations that every layer is rewritten into. Each `kind` is a method of `Runtime`."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

POOLS = ("pool", "dense_max")  # from [B, N, C] to [B, U]


@dataclass(eq=False)
class Op:
    """One step of a network, and the tensor that it gives.

    Attributes:
        pointwise: Whether each point's result is sure to depend on no other point.
        per_point: Whether the tensor comes from the points with no pooling in between.
        shape: That of the network's example. Only the arguments of a rule are sure to have one.
    """

    kind: str
    inputs: Sequence["Op"] = ()
    params: dict[str, Any] = field(default_factory=dict)
    pointwise: bool = False
    shape: tuple[int, ...] = ()
    per_point: bool = field(init=False)

    def __post_init__(self) -> None:
        self.per_point = self.kind == "input" or (self.kind not in POOLS and any(op.per_point for op in self.inputs))

    @property
    def is_max_pooling(self) -> bool:
        return self.kind in POOLS and self.params.get("reducer", "max") == "max"


def function(compute: Callable[..., Any], *arguments: Any, pointwise: bool = False) -> Op:
    """`compute(xp, *arguments)`, written with NumPy's functions. Arguments that are not operations are constants."""

    def with_constants(xp: Any, *tensors: Any) -> Any:
        remaining = iter(tensors)
        return compute(xp, *(next(remaining) if isinstance(given, Op) else _constant(given) for given in arguments))

    return Op(
        "function", [given for given in arguments if isinstance(given, Op)], {"compute": with_constants}, pointwise
    )


def dense(inputs: Op, kernel: np.ndarray, bias: np.ndarray, transform: Op | None = None) -> Op:
    """[..., C] times [C, U], after the [B, C, C] `transform` if there is one."""
    params = {"kernel": _constant(kernel), "bias": _constant(bias)}
    return Op("dense", [inputs, transform] if transform else [inputs], params, True)


def scale_and_shift(inputs: Op, scale: np.ndarray, shift: np.ndarray) -> Op:
    """Along the last axis. It is folded into a layer of weights just before it."""
    if inputs.kind not in ("dense", "conv", "conv_transpose"):
        return function(lambda xp, values, scale, shift: values * scale + shift, inputs, scale, shift, pointwise=True)
    folded = {"kernel": inputs.params["kernel"] * scale, "bias": inputs.params["bias"] * scale + shift}
    return Op(inputs.kind, inputs.inputs, inputs.params | folded, inputs.pointwise)


def in_order(
    wanted: Iterable[Op], known: Collection[Op] = (), inputs_of: Callable[[Op], Sequence[Op]] = lambda op: op.inputs
) -> list[Op]:
    """What must be computed for the `wanted` operations, given the `known` ones, each after its inputs."""
    order: dict[Op, None] = {}
    stack = list(wanted)[::-1]
    while stack:
        if stack[-1] in order or stack[-1] in known:
            stack.pop()
        elif missing := [op for op in inputs_of(stack[-1]) if op not in order and op not in known]:
            stack += missing[::-1]
        else:
            order[stack.pop()] = None
    return list(order)


def fuse_poolings(outputs: Sequence[Op]) -> None:
    """Rewrites each dense layer, (leaky) ReLU and max over the points as one `dense_max`, and then that ReLU.

    ReLU never decreases, so it can come after the max, on N times fewer values. These blocks are most of a PointNet's
    work, so runtimes divide and quantise them in their own ways.
    """
    ops = in_order(outputs)
    readers = Counter([*outputs, *(source for op in ops for source in op.inputs)])
    for number, op in enumerate(ops):
        if op.kind == "pool" and op.params["reducer"] == "max":
            activation = op.inputs[0] if op.inputs[0].kind == "relu" else None
            layer = (activation or op).inputs[0]
            if layer.kind == "dense" and len(layer.inputs) == readers[layer] == readers[op.inputs[0]] == 1:
                fused = Op("dense_max", layer.inputs, layer.params | {"key": number})
                source = Op("relu", [fused], activation.params, True) if activation else fused
                op.kind, op.inputs, op.params = source.kind, source.inputs, source.params


def _constant(value: Any) -> Any:
    return np.asarray(value, np.float32) if isinstance(value, np.ndarray | list | tuple) else value
