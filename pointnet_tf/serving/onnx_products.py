"""Matrix products that stay whole where a runtime rounds float32 factors to 11 bits, as ONNX Runtime does on a GPU.

Local features need them, since a distance or a covariance is a small difference of large products.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pointnet_tf.serving.onnx_graph import Graph, Value


@dataclass(frozen=True)
class WholeProducts:
    """A graph's namespace with float64 products, but for the large ones in a loop over the clouds."""

    graph: Graph

    def __getattr__(self, name: str) -> Any:
        return getattr(self.graph, name)

    def matmul(self, *factors: Any) -> Value:
        tensors = (one if isinstance(one, Value) else self.node("Identity", [one], one) for one in factors)
        return self.cast(self.graph.matmul(*(self.cast(one, "float64") for one in tensors)), "float32")

    def each_cloud(self, function: Callable[..., Value], batches: Sequence[Value]) -> Value:
        return self.graph.each_cloud(lambda body, *parts: function(_SplitProducts(body), *parts), batches)


class _SplitProducts(WholeProducts):
    """Splits a factor into its first 11 bits and the rest, which is several times quicker than float64."""

    def matmul(self, *factors: Any) -> Value:
        (left, right), xp = factors, self.graph
        high, low = _halves(right)
        if left.shape[1] <= 5:  # distances
            own_high, own_low = _halves(left)
            return xp.matmul(xp.concatenate([own_high, own_high, own_low], 1), xp.concatenate([high, low, high], 0))
        both = xp.matmul(left, xp.concatenate([high, low], 1))  # a weighted sum, whose weights may be rounded
        return both[:, : right.shape[1]] + both[:, right.shape[1] :]


def _halves(values: Value) -> tuple[Value, Value]:
    """By Veltkamp's splitting."""
    scaled = values * np.float32(2**13 + 1)
    high = scaled - (scaled - values)
    return high, values - high
