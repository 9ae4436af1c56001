"""A stored graph as operations, with batch norm folded away: what `predict`, `visualize` and every export run."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pointnet_tf.geometry import Array
from pointnet_tf.graph import rules
from pointnet_tf.graph.operations import Op, function, fuse_poolings, in_order
from pointnet_tf.graph.runtime import Runtime
from pointnet_tf.graph.stored import Node, Output, StoredGraph

# For a node without a rule: Keras's own layer, as a function from the node's inputs to a list of its outputs.
Fallback = Callable[[Node], Callable[..., list[Array]]]


class Network:
    """Call it on clouds for its outputs.

    Attributes:
        input: The clouds, [B, N, C].
        example: One cloud, which is run as the layers are read. It gives their shapes, and shows that they fit.
        outputs: `logits` and, unless they are for each point, `global_feature`.
        pooled: That feature in any network: the last pooling over the points.
        input_transform: The [B, 3, 3] matrices that the points are multiplied by, if there are any.
        without_rule: The layers that Keras itself runs. No layer is ever skipped.
    """

    def __init__(self, graph: StoredGraph, example: np.ndarray, fallback: Fallback) -> None:
        self.input, self.example = Op("input"), example
        self.without_rule: list[Node] = []
        self._ops, self._examples = {graph.nodes[0]: self.input}, {self.input: example}
        for node in graph.nodes[1:]:
            self._add(node, fallback)
        self.pooled, self.input_transform = self._landmarks(graph)
        self.outputs = {"logits": self._op_of(graph.output)}
        if len(self.outputs["logits"].shape) == 2:
            self.outputs["global_feature"] = self.pooled
        fuse_poolings(list(self.outputs.values()))
        self.operations = in_order(self.outputs.values())

    def __call__(self, clouds: Array, runtime: Runtime | None = None, start: Op | None = None) -> dict[str, Array]:
        """The `outputs` for [B, N, C] clouds as users have them or, with `start`, for that operation's tensor."""
        runtime = runtime or Runtime()
        tensors = runtime.run(list(self.outputs.values()), {start or self.input: clouds})
        return dict(zip(self.outputs, map(np.asarray, tensors) if runtime.xp is np else tensors, strict=True))

    @property
    def features(self) -> Op:
        """The first layer's input: prepared clouds, or `input` for a model that takes them as they are."""
        readers = [op for op in self.operations if self.input in op.inputs]
        return readers[0] if [op.kind for op in readers] == ["features"] else self.input

    @functools.cached_property
    def rectified(self) -> set[Op]:
        """The operations that only ReLUs read, so that their negative values do not matter."""
        others = [op for op in self.operations if op.kind != "relu" or op.params["slope"]]
        return set(self.operations) - {*self.outputs.values(), *(source for op in others for source in op.inputs)}

    @property
    def depends_on_maxima_alone(self) -> bool:
        """Whether the points meet only in maxima, after `features`. Then repeating a point changes nothing."""
        return all(
            op.pointwise or op.is_max_pooling
            for op in in_order(self.outputs.values(), [self.features])
            if any(source.per_point for source in op.inputs)
        )

    def example_of(self, op: Op) -> Array:
        """An operation's tensor for the `example`."""
        (self._examples[op],) = Runtime().run([op], self._examples)
        return np.asarray(self._examples[op])

    def _add(self, node: Node, fallback: Fallback) -> None:
        inputs = list(map(self._op_of, node.inputs))
        try:
            self._ops[node] = self._by_rule(node, inputs)
        except rules.NoRule:
            self.without_rule.append(node)
        # A layer's mask travels with its output tensor and is not in the file, so Keras also runs the layers after it.
        if node not in self._ops or any(self._ops[source].kind == "keras" for source, _ in node.inputs):
            self._ops[node] = Op("keras", inputs, {"call": fallback(node)})

    def _landmarks(self, graph: StoredGraph) -> tuple[Op, Op | None]:
        """The global feature and the input transform, by following which tensors still have an axis of points."""
        count, with_points, pooled, matrices = self.example.shape[1], {graph.nodes[0]}, graph.output, []
        for node in graph.nodes[1:]:
            if not with_points.isdisjoint(source for source, _ in node.inputs):
                inputs, shape = list(map(self._op_of, node.inputs)), (*self._op_of(Output(node)).shape, 0)
                if (len(shape) > 3 and shape[1] > 1) or shape[1] == count != inputs[0].shape[-1]:
                    with_points.add(node)
                    matrices += [op for op in inputs if op.shape[1:] == (3, 3)]
                else:
                    pooled = Output(node)
        feature = self._op_of(pooled)
        if len(feature.shape) != 2:
            feature = Op("reshape", [feature], {"shape": (math.prod(feature.shape[1:]),)})
        if any(node.kind == rules.MEAN_OVER_POSES for node in graph.nodes):
            feature = rules.mean_over_poses(None, feature)
        return feature, next(iter(matrices), None)

    def _by_rule(self, node: Node, inputs: list[Op]) -> Op:
        if node.kind not in rules.RULES or not node.is_plain or node.config.get("data_format") == "channels_first":
            raise rules.NoRule
        arguments, options = node.arguments(inputs)
        options = {name: value for name, value in options.items() if name not in ("training", "mask")}
        try:
            inspect.signature(rules.RULES[node.kind]).bind(node, *arguments, **options)
        except TypeError:
            raise rules.NoRule from None
        return rules.RULES[node.kind](node, *arguments, **options)

    def _op_of(self, tensor: Output) -> Op:
        def pick(xp: Any, outputs: Any) -> Array:
            return outputs[tensor.number]

        op = self._ops[tensor.node]
        op = function(pick, op) if op.kind == "keras" else op  # Keras's outputs come as a list
        op.shape = self.example_of(op).shape
        return op
