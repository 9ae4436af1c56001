"""What `geometry.dynamic` needs of a namespace, as ONNX nodes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pointnet_tf.serving.onnx_graph import Graph, Value


class DynamicGraph(Graph):
    integer = "int64"

    def length(self, value: Value, axis: int) -> Value:
        return self.node("Gather", [self.node("Shape", [value], value.shape), axis], value.shape[axis])

    def arange(self, start: Any, stop: Any, step: Any = 1) -> Value:
        bounds = [start, stop, step]
        first, last, stride = (int(getattr(one, "example", one)) for one in bounds)
        return self.node("Range", bounds, np.arange(first, last, stride))

    def flatnonzero(self, mask: Value) -> Value:
        return self.reshape(self.node("NonZero", [mask], mask.example.nonzero()), [-1])

    def marked(self, rows: Value, count: Value) -> Value:
        zeros = self.node("Expand", [0, self.reshape(count, [1])], np.zeros(count.example, int))
        example = np.isin(np.arange(int(count.example)), rows.example).astype(int)
        return self.node("ScatterElements", [zeros, rows, self.ones_like(rows)], example) > 0

    def take_rows(self, batch: Value, rows: Value) -> Value:
        example = np.zeros((*rows.shape, batch.shape[2]), batch.example.dtype)
        return self.node("GatherND", [batch, self.expand_dims(rows, 2)], example, batch_dims=1)

    def loop(self, condition: Callable, step: Callable, state: Sequence[Any]) -> list[Value]:
        state = [one if isinstance(one, Value) else self.node("Identity", [one], one) for one in state]
        first = condition(*state)
        with self._subgraph():
            _, _, *before = map(self.input, [np.array(0), np.array(True), *(one.example for one in state)])
            after = step(*before)
            results = zip(self.inputs[1:], [condition(*after), *after], strict=True)
            body = self.finish({f"{one.name}_after": result for one, result in results})
        last = self.node("Loop", [2**62, first, *state], after[0].example, body=body)
        return [last, *(self.another_output(one.example) for one in after[1:])]

    def either(self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        branches = {}
        for name, compute in (("then_branch", then), ("else_branch", otherwise)):
            with self._subgraph():
                result = compute()
                branches[name] = self.finish({f"{result.name}_result": result})
        return self.node("If", [condition], result.example, **branches)

    @contextmanager
    def _subgraph(self) -> Iterator[None]:
        """This graph itself records it, so that it can use any tensor from before."""
        outside = self.inputs, self._nodes, self._constants
        self.inputs, self._nodes, self._constants = [], [], []
        yield
        self.inputs, self._nodes, self._constants = outside
