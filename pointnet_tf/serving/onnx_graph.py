"""The NumPy functions that networks use, recording ONNX nodes in place of computing."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

_numbers = itertools.count()
_OPERATORS = {  # by NumPy's name
    **{name: name.title() for name in ("sqrt", "log", "exp", "tanh", "abs", "sign", "floor", "sin", "equal")},
    **{"matmul": "MatMul", "maximum": "Max", "minimum": "Min", "power": "Pow"},
}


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
    __ge__, __gt__ = _binary("GreaterOrEqual", np.greater_equal), _binary("Greater", np.greater)
    __le__, __lt__ = _binary("LessOrEqual", np.less_equal), _binary("Less", np.less)
    __and__, __or__ = _binary("And", np.logical_and), _binary("Or", np.logical_or)
    __mod__ = _binary("Mod", np.mod)
    __floordiv__, __rfloordiv__ = _binary("Div", np.floor_divide), _binary("Div", np.floor_divide, True)
    __truediv__, __rtruediv__ = _binary("Div", np.divide), _binary("Div", np.divide, True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def __neg__(self) -> "Value":
        return self.graph.apply("Neg", np.negative, self)

    def __invert__(self) -> "Value":
        return self.graph.apply("Not", np.logical_not, self)

    def __getitem__(self, key: Any) -> "Value":
        """Slices, integers, None and an ellipsis."""
        key = key if isinstance(key, tuple) else (key,)
        skipped = len(self.shape) - sum(part is not None and part is not ... for part in key)
        parts = [each for part in key for each in ([slice(None)] * skipped if part is ... else [part])]
        value = self
        for axis, part in enumerate(parts):
            value = self.graph.expand_dims(value, axis) if part is None else value
        spans = [slice(part, part + 1 or None) if isinstance(part, int) else part or slice(None) for part in parts]
        steps = [span.step or 1 for span in spans]
        starts = [-(step < 0) if span.start is None else span.start for span, step in zip(spans, steps, strict=True)]
        ends = [
            np.sign(step) * 2**62 if span.stop is None else span.stop for span, step in zip(spans, steps, strict=True)
        ]
        value = self.graph.node("Slice", [value, starts, ends, range(len(spans)), steps], value.example[tuple(spans)])
        dropped = tuple(axis for axis, part in enumerate(parts) if isinstance(part, int))
        return self.graph.squeeze(value, dropped) if dropped else value


class Graph:
    """An `xp` that records what is computed with it."""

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
        """A node that `function` is NumPy's name for. Constants take the type of the last tensor of numbers."""
        types = [given.example.dtype for given in inputs if isinstance(given, Value) and given.example.dtype != bool]
        dtype = types[-1] if types else np.float32
        inputs = tuple(given if isinstance(given, Value) else np.asarray(given, dtype) for given in inputs)
        with np.errstate(all="ignore"):
            return self.node(operator, inputs, function(*(getattr(given, "example", given) for given in inputs)))

    def finish(self, outputs: dict[str, Value], free_axes: Sequence[str] = (), shared: int = 1) -> onnx.GraphProto:
        """`free_axes` names the inputs' leading axes; outputs have the first `shared`. Else only ranks are declared."""

        def declare(name: str, value: Value, free: Sequence[str]) -> onnx.ValueInfoProto:
            shape: list[Any] = [*free, *value.shape[len(free) :]] if free_axes else [None] * len(value.shape)
            return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.example.dtype), shape)

        nodes = self._nodes + [helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()]
        inputs = [declare(value.name, value, free_axes) for value in self.inputs]
        declared = [declare(name, value, free_axes[:shared]) for name, value in outputs.items()]
        return helper.make_graph(nodes, "pointnet", inputs, declared, self._constants)

    def each_cloud(
        self, function: Callable[..., Value], batches: Sequence[Value], body: "Graph | None" = None
    ) -> Value:
        """A Scan of `function(body, *parts)` along the first axis."""
        body = body or Graph()
        result = function(body, *(body.input(value.example[0]) for value in batches))
        graph, example = body.finish({f"{result.name}_each": result}), [result.example] * batches[0].shape[0]
        return self.node("Scan", batches, example, body=graph, num_scan_inputs=len(batches))

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name in _OPERATORS:
            return lambda *values: self.apply(_OPERATORS[name], getattr(np, name), *values)
        if name not in ("max", "min", "mean", "sum"):
            raise AttributeError(name)

        def reduce(value: Value, axis: int | tuple[int, ...], keepdims: bool = False) -> Value:
            example = getattr(np, name)(value.example, axis=axis, keepdims=keepdims)
            return self.node(f"Reduce{name.title()}", [value, np.atleast_1d(axis)], example, keepdims=keepdims)

        return reduce

    def ones_like(self, value: Value) -> Value:
        one = np.ones((), value.example.dtype)
        return self.node("Expand", [one, self.node("Shape", [value], value.shape)], np.ones_like(value.example))

    def concatenate(self, values: Sequence[Any], axis: int) -> Value:
        return self.node(
            "Concat", values, np.concatenate([getattr(one, "example", one) for one in values], axis), axis=axis
        )

    def shape(self, value: Value) -> list[Value]:
        """Each size as an int64 [1]."""
        return [self.node("Shape", [value], [size], start=at, end=at + 1) for at, size in enumerate(value.shape)]

    def reshape(self, value: Value, shape: Sequence[int | Value]) -> Value:
        if not any(isinstance(size, Value) for size in shape):
            return self.node("Reshape", [value, shape], value.example.reshape(shape))  # type: ignore[arg-type]
        sizes = self.concatenate([size if isinstance(size, Value) else [size] for size in shape], 0)
        return self.node("Reshape", [value, sizes], value.example.reshape(sizes.example))

    def where(self, condition: Value, chosen: Any, otherwise: Any) -> Value:
        return self.apply("Where", np.where, condition, chosen, otherwise)

    def take(self, value: Value, indices: Value, axis: int) -> Value:
        return self.node("Gather", [value, indices], value.example.take(indices.example, axis), axis=axis)

    def cumsum(self, value: Value, axis: int) -> Value:
        return self.node("CumSum", [value, axis], value.example.cumsum(axis, value.example.dtype))

    def smallest(self, value: Value, count: Any) -> tuple[Value, Value]:
        """Along the last axis: their values in rising order, and their places."""
        places = value.example.argsort()[..., : int(getattr(count, "example", count))]
        count = self.reshape(count, [1]) if isinstance(count, Value) else [count]
        found = self.node("TopK", [value, count], np.take_along_axis(value.example, places, -1), largest=0)
        return found, self.another_output(places)

    def argsort(self, value: Value, axis: int, stable: bool = True) -> Value:
        """Of a vector."""
        return self.smallest(value, self.squeeze(self.shape(value)[axis], 0))[1]

    def another_output(self, example: Any) -> Value:
        """Of the last node."""
        self._nodes[-1].output.append(name := f"v{next(_numbers)}")
        return Value(self, name, np.asarray(example))

    def segment_sum(self, value: Value, numbers: Value, count: Value) -> Value:
        return self._scatter(value, numbers, 0.0, "add", np.add)

    def segment_max(self, value: Value, numbers: Value, count: Value) -> Value:
        return self._scatter(value, numbers, -1e30, "max", np.maximum)

    def _scatter(self, value: Value, numbers: Value, start: float, reduction: str, combine: np.ufunc) -> Value:
        """Into as many rows as `value` has."""
        combine.at(example := np.full_like(value.example, start), numbers.example, value.example)
        places = numbers[(..., *[None] * (len(value.shape) - 1))]
        places = self.node("Expand", [places, self.node("Shape", [value], value.shape)], value.example)
        return self.node(
            "ScatterElements", [self.ones_like(value) * start, places, value], example, reduction=reduction
        )

    def transpose(self, value: Value, axes: Sequence[int]) -> Value:
        order = [axis % len(axes) for axis in axes]
        return self.node("Transpose", [value], value.example.transpose(order), perm=order)

    def swapaxes(self, value: Value, first: int, second: int) -> Value:
        order = list(range(len(value.shape)))
        order[first], order[second] = order[second], order[first]
        return self.transpose(value, order)

    def expand_dims(self, value: Value, axis: int | tuple[int, ...]) -> Value:
        return self.node("Unsqueeze", [value, np.ravel(axis)], np.expand_dims(value.example, axis))

    def squeeze(self, value: Value, axis: int | tuple[int, ...]) -> Value:
        return self.node("Squeeze", [value, np.ravel(axis)], value.example.squeeze(axis))

    def tile(self, value: Value, repeats: Sequence[int]) -> Value:
        return self.node(
            "Tile",
            [value, np.r_[[1] * len(value.shape), repeats][-len(value.shape) :]],
            np.tile(value.example, repeats),
        )

    def einsum(self, subscripts: str, *values: Any) -> Value:
        example = np.einsum(subscripts, *(getattr(value, "example", value) for value in values))
        return self.node("Einsum", values, example, equation=subscripts)

    def softmax(self, value: Value) -> Value:
        return self.node("Softmax", [value], value.example)

    def argmax(self, value: Value, axis: int) -> Value:
        return self.node("ArgMax", [value], value.example.argmax(axis), axis=axis, keepdims=0)

    def argmin(self, value: Value, axis: int) -> Value:
        return self.node("ArgMin", [value], value.example.argmin(axis), axis=axis, keepdims=0)

    def cast(self, value: Value, dtype: str) -> Value:
        return self.node(
            "Cast", [value], value.example.astype(dtype), to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        )
