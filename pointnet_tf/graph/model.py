"""A model as every command passes it around: its stored graph, and what it expects of its input."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import ModelSpec, numbered_classes
from pointnet_tf.graph import rules
from pointnet_tf.graph.network import Fallback, Network
from pointnet_tf.graph.stored import StoredGraph

_FEW_POINTS = 37


@dataclass(frozen=True)
class StoredModel:
    """Made by `open_graph`.

    Attributes:
        takes_shards_as_stored: True for a checkpoint of the original and for a plain Keras model. Neither records how
            its training data was prepared, so `evaluate` changes nothing and matches classes by number.
        path: The file that it was read from.
    """

    graph: StoredGraph
    network: Network
    spec: ModelSpec
    takes_shards_as_stored: bool = False
    path: Path | None = None

    @property
    def weights(self) -> dict[str, list[np.ndarray]]:
        """By each layer's path, such as `transform_net1/tconv1`."""
        return {"/".join(node.path): node.weights for node in self.graph.nodes if node.weights}

    @property
    def content(self) -> bytes:
        """What identifies it. A TF1 checkpoint's graph is made anew each time, but its index has its checksums."""
        return self.path.read_bytes() if self.path and self.path.suffix == ".index" else self.graph.archive

    @functools.cached_property
    def depends_on_order(self) -> bool:
        """Whether the order of a cloud's points may change the answer."""
        return self.spec.labels_points or not self.network.depends_on_maxima_alone

    @property
    def input_shape(self) -> tuple[None, int | None, int]:
        """[B, N, C], with None for a size that is free."""
        _, points, width = self.network.example.shape
        return None, points if points == self.spec.num_point else None, width


def open_graph(graph: StoredGraph, fallback: Fallback, channels: tuple[str, ...] | None = None) -> StoredModel:
    """Checks that a graph runs. `channels` names the input's columns for a model that does not record them."""
    _, points, width = graph.input_shape
    preprocess = next((node for node in graph.nodes if node.kind == rules.PREPROCESS), None)
    if preprocess:
        spec = rules.spec_of(preprocess)
    else:
        spec = ModelSpec(("",), model="custom", channels=channels or ("xyz",), normalize="sphere")
        if geometry.width(spec.channels) != width and width == 3:
            spec = dataclasses.replace(spec, channels=("xyz",))
    if spec.input_width != width:
        raise PointNetError(
            f"it takes {width} values a point; name them with --channels, such as xyz,normal or xyz,rgb"
        )
    if not all(np.isfinite(values).all() for node in graph.nodes for values in node.weights or ()):
        raise PointNetError("the model's weights are not all finite")
    spec = dataclasses.replace(spec, num_point=points or spec.num_point)
    # Only a run shows whether the layers assume a number of points, as a pooling window of that size does.
    other = _FEW_POINTS if spec.num_point > 2 * _FEW_POINTS else 2 * spec.num_point + 3
    network = _network(graph, fallback, [points] if points else [other, 2 * spec.num_point + 3, spec.num_point])
    (logits,) = network.example_of(network.outputs["logits"])
    for_each_point = logits.shape[:-1] == network.example.shape[1:2]
    if for_each_point and not preprocess:
        spec = dataclasses.replace(spec, task="parts")
    if not (for_each_point if spec.labels_points else logits.ndim == 1) or (logits.shape[-1] < 2 and not preprocess):
        found = ", ".join(map(str, logits.shape))
        raise PointNetError(f"expected logits [B, classes] or [B, N, classes] as its output, found [B, {found}]")
    logits = logits[0] if for_each_point else logits
    if spec.task != "regress" and len(logits) > 1 and logits.min() >= 0 and abs(logits.sum() - 1) < 1e-6:
        raise PointNetError("expected logits as its output, found probabilities; a softmax may only be the last layer")
    if not preprocess or len(logits) != len(spec.class_names):
        uncalibrated: dict[str, Any] = {"temperature": 1.0, "known_threshold": None, "usual_logits": []}
        spec = dataclasses.replace(spec, class_names=numbered_classes(len(logits)), codes=(), **uncalibrated)
    return StoredModel(graph, network, spec, not preprocess)


def _network(graph: StoredGraph, fallback: Fallback, counts: list[int]) -> Network:
    """With an example of the first of these numbers of points for which the layers give one answer."""
    for count in dict.fromkeys(counts):
        try:
            with np.errstate(all="ignore"):
                shape = (1, count, graph.input_shape[2] or 0)  # irregular values, without importing np.random
                example = np.abs(np.sin(np.arange(np.prod(shape)) ** 2, dtype=np.float32)).reshape(shape)
                network = Network(graph, example, fallback)
            if (rows := network.outputs["logits"].shape[0]) == 1:
                return network
            cause = f"one cloud gives {rows} answers, as when a rotation-invariant model loses its MeanOverPoses"
        except PointNetError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            cause = str(error)
    raise PointNetError(f"its layers and weights do not make a network that runs on {count} points ({cause})")
