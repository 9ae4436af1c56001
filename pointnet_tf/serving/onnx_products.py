"""Matrix products that stay whole where a runtime rounds float32 factors to 11 bits, as ONNX Runtime does on a GPU.

Local features need them, since a distance or a covariance is a small difference of large products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf.serving.onnx_dynamic import DynamicGraph
from pointnet_tf.serving.onnx_graph import Graph, Value

_PROBE_SIZE = 128  # large enough for a GPU's tensor cores
_LOST_BIT = 2.0**-13


@dataclass(frozen=True)
class InFloat64:
    """A graph's namespace with float64 products."""

    graph: Graph

    def __getattr__(self, name: str) -> Any:
        return getattr(self.graph, name)

    def matmul(self, *factors: Any) -> Value:
        tensors = (one if isinstance(one, Value) else self.node("Identity", [one], one) for one in factors)
        return self.cast(self.graph.matmul(*(self.cast(one, "float64") for one in tensors)), "float32")

    def each_cloud(self, function: Callable[..., Value], batches: Sequence[Value]) -> Value:
        return self.graph.each_cloud(lambda body, *parts: function(InFloat64(body), *parts), batches)


def with_whole_products(graph: DynamicGraph, compute: Callable[..., Value], clouds: Value) -> Value:
    """`compute(xp, clouds)`, in float64 if a trial product comes out rounded. Other runtimes lose no time."""
    one = graph.max(graph.ones_like(clouds[:, :1, 0]), axis=0, keepdims=True)  # which cannot be folded beforehand
    probe = graph.tile(one * (1 + _LOST_BIT), (_PROBE_SIZE, _PROBE_SIZE))
    rounded = graph.min(graph.matmul(probe, np.eye(_PROBE_SIZE)), axis=(0, 1)) <= 1
    return graph.either(rounded, lambda: compute(InFloat64(graph), clouds), lambda: compute(graph, clouds))
