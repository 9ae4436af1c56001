"""The NumPy functions that the network uses, recording ONNX nodes in place of computing."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_numbers = itertools.count()


def _binary(operator: str, function: Callable, swapped: bool = False) -> Callable:
    def method(self: "Value", other: Any) -> "Value":
        pair = (other, self) if swapped else (self, other)
        return self.graph.apply(operator, function, *pair)

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph, with an example that tells its rank and its fixed sizes."""

    graph: "Graph"
    name: str
    example: np.ndarray

    __array_ufunc__ = None  # so that `array * value` comes here
    __add__, __radd__ = _binary("Add", np.add), _binary("Add", np.add, True)
    __sub__, __rsub__ = _binary("Sub", np.subtract), _binary("Sub", np.subtract, True)
    __mul__, __rmul__ = _binary("Mul", np.multiply), _binary("Mul", np.multiply, True)
    __truediv__ = _binary("Div", np.divide)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def __getitem__(self, key: tuple) -> "Value":
        """Plain slices only."""
        spans = {
            (place - len(key) if key[0] is ... else place): span for place, span in enumerate(key) if span is not ...
        }
        starts = [span.start or 0 for span in spans.values()]
        ends = [2**62 if span.stop is None else span.stop for span in spans.values()]
        return self.graph.node("Slice", [self, starts, ends, list(spans)], self.example[key])


class Graph:
    """An `xp` for `inference.Network`."""

    def __init__(self) -> None:
        self.inputs: list[Value] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def input(self, example: np.ndarray, name: str = "") -> Value:
        self.inputs.append(Value(self, name or f"v{next(_numbers)}", example))
        return self.inputs[-1]

    def node(self, operator: str, inputs: Sequence[Any], example: Any, **attributes: Any) -> Value:
        """Adds a node. Inputs that are not values become constants, and floats among them float32."""
        names = []
        for given in inputs:
            if not isinstance(given, Value):
                constant = np.asarray(given)
                constant = constant.astype(np.float32) if constant.dtype.kind == "f" else constant
                given = Value(self, f"c{next(_numbers)}", constant)
                self._constants.append(numpy_helper.from_array(constant, given.name))
            names.append(given.name)
        output = Value(self, f"v{next(_numbers)}", np.asarray(example))
        self._nodes.append(helper.make_node(operator, names, [output.name], **attributes))
        return output

    def apply(self, operator: str, function: Callable, *inputs: Any) -> Value:
        """A node of float inputs, which `function` is NumPy's name for."""
        inputs = tuple(given if isinstance(given, Value) else np.float32(given) for given in inputs)
        with np.errstate(all="ignore"):
            return self.node(operator, inputs, function(*(getattr(given, "example", given) for given in inputs)))

    def finish(self, outputs: dict[str, Value], free_axes: Sequence[str] = ()) -> onnx.GraphProto:
        """`free_axes` names the inputs' leading axes; outputs share the first. Without it only ranks are declared."""

        def declare(name: str, value: Value, free: Sequence[str]) -> onnx.ValueInfoProto:
            shape: list[Any] = [*free, *value.shape[len(free) :]] if free_axes else [None] * len(value.shape)
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.example.dtype), shape)

        nodes = self._nodes + [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        inputs = [declare(value.name, value, free_axes) for value in self.inputs]
        declared = [declare(name, value, free_axes[:1]) for name, value in outputs.items()]
        return helper.make_graph(nodes, "pointnet", inputs, declared, self._constants)

    def matmul(self, left: Any, right: Any) -> Value:
        return self.apply("MatMul", np.matmul, left, right)

    def maximum(self, left: Value, right: Any) -> Value:
        return self.apply("Max", np.maximum, left, right)

    def minimum(self, left: Value, right: Any) -> Value:
        return self.apply("Min", np.minimum, left, right)

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name in ("sqrt", "log", "abs", "sign"):
            return lambda value: self.apply(name.title(), getattr(np, name), value)
        if name not in ("max", "min", "mean", "sum"):
            raise AttributeError(name)

        def reduce(value: Value, axis: int | tuple[int, ...], keepdims: bool = False) -> Value:
            example = getattr(np, name)(value.example, axis=axis, keepdims=keepdims)
            return self.node(f"Reduce{name.title()}", [value, np.atleast_1d(axis)], example, keepdims=keepdims)

        return reduce

    def ones_like(self, value: Value) -> Value:
        return self.node("Expand", [1.0, self.node("Shape", [value], value.shape)], np.ones_like(value.example))

    def concatenate(self, values: Sequence[Value], axis: int) -> Value:
        return self.node("Concat", values, np.concatenate([value.example for value in values], axis), axis=axis)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return self.node("Reshape", [value, shape], value.example.reshape(shape))

    def swapaxes(self, value: Value, first: int, second: int) -> Value:
        order = list(range(len(value.shape)))
        order[first], order[second] = order[second], order[first]
        return self.node("Transpose", [value], value.example.transpose(order), perm=order)

    def expand_dims(self, value: Value, axis: int) -> Value:
        return self.node("Unsqueeze", [value, [axis]], np.expand_dims(value.example, axis))

    def squeeze(self, value: Value, axis: int) -> Value:
        return self.node("Squeeze", [value, [axis]], value.example.squeeze(axis))
