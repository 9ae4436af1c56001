"""A .keras file as a flat list of layer calls with their weights. Nothing in the file is imported or run."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import h5py
import numpy as np

from pointnet_tf.errors import PointNetError

Shape = tuple[int | None, ...]

WEIGHTS_FILE = "model.weights.h5"
_STORES_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
_MODELS = ("Functional", "Sequential", "pointnet_tf>PointNet")
_LOW_PRECISION = ("mixed_float16", "mixed_bfloat16", "float16", "bfloat16")


@dataclass(eq=False)
class Node:
    """One call of a layer or of a function in `keras.ops`.

    Attributes:
        kind: The class: `Dense` for a Keras layer, `ops.Add` for a function, `pointnet_tf>Conv` for one of ours.
        path: The layer's name, after those of the models that it is nested in.
        stored: The layer's entry in the model's configuration.
        weights: In Keras's order, with a sublayer's after the layer's own. None if the file has none under its name.
    """

    kind: str
    path: tuple[str, ...]
    stored: dict[str, Any]
    weights: list[np.ndarray] | None = None
    args: list[Any] = field(default_factory=list)
    kwargs: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        return self.stored["config"]

    @property
    def inputs(self) -> list["Output"]:
        return list(_outputs_in([self.args, self.kwargs]))

    @property
    def is_plain(self) -> bool:
        """Whether the call has neither a mask nor a forced training mode."""
        return not self.kwargs.get("training") and not list(_outputs_in(self.kwargs.get("mask")))

    def arguments(self, inputs: Iterable[Any]) -> tuple[list[Any], dict[str, Any]]:
        """`args` and `kwargs`, with these values in the places of the `inputs`."""
        remaining = iter(inputs)

        def filled(value: Any) -> Any:
            if isinstance(value, Output):
                return next(remaining)
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            return type(value)(map(filled, value)) if isinstance(value, list | tuple) else value

        return filled(self.args), filled(self.kwargs)

    def __str__(self) -> str:
        return f"{'/'.join(self.path)} ({self.kind.rpartition('>')[2]})"


class Output(NamedTuple):
    """A tensor: which of a node's outputs."""

    node: Node
    number: int = 0


@dataclass(frozen=True)
class StoredGraph:
    """`nodes` starts with the input, and has each node after those that it reads.

    `config` is Keras's, but in float32 and without a final softmax, so that `output` holds logits.
    """

    archive: bytes
    config: dict[str, Any]
    nodes: list[Node]
    output: Output
    had_softmax: bool

    @property
    def input_shape(self) -> Shape:
        return tuple(self.nodes[0].config["batch_shape"])

    def digest(self) -> str:
        """Identifies the layers and their wiring, whatever their names, weights and `ModelSpec`."""
        numbers = {node: number for number, node in enumerate(self.nodes)}
        described = [(node.kind.rpartition(".")[2], node.config, node.args, node.kwargs) for node in self.nodes]
        text = json.dumps(described, default=lambda value: numbers[value] if isinstance(value, Node) else repr(value))
        text = json.dumps(
            json.loads(text, object_hook=lambda entry: entry | {"name": "", "shared_object_id": 0, "spec": 0}),
            sort_keys=True,
        )
        return hashlib.sha256(text.encode()).hexdigest()


def read_graph(archive: bytes) -> StoredGraph:
    """From the bytes of a .keras file. A model that holds code is refused."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as members:
            config = json.loads(members.read("config.json"), object_hook=_checked_and_in_float32)
            content = members.read(WEIGHTS_FILE)
        if "input_layers" not in config["config"] and _kind(config) != "Sequential":
            raise PointNetError(
                "is a subclassed model, which stores no graph; build it with keras.Input and keras.Model"
            )
        nodes: list[Node] = []
        with h5py.File(io.BytesIO(content)) as file:
            outputs = _flatten(config["config"], _Weights(file, content), (), None, nodes)
    except PointNetError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ) as error:
        raise PointNetError(f"not a readable .keras model ({error})") from error
    inputs = [node for node in nodes if node.kind == "InputLayer"]
    if len(inputs) != 1 or len(outputs) != 1 or len(nodes[0].config["batch_shape"]) != 3:
        shapes = ", ".join(str(node.config["batch_shape"]) for node in inputs)
        raise PointNetError(
            f"expected one input [B, N, C] and one output; it has {shapes} and {len(outputs)} output(s)"
        )
    for key in {"input_layers", "output_layers"} & config["config"].keys():  # out of any list or dictionary of one
        config["config"][key] = _references(config["config"][key])[0]
    return StoredGraph(archive, config, nodes, outputs[0], _remove_softmax(outputs[0].node))


def _checked_and_in_float32(entry: dict[str, Any]) -> dict[str, Any]:
    if entry.get("class_name") in _STORES_CODE:
        name = entry["config"].get("name", "")
        culprit = f"the {entry['class_name']} layer {name}" if name else "a Lambda layer or a lambda function"
        raise PointNetError(
            f"it has {culprit}, which stores code. Use keras.ops on the tensors, or a keras.Layer subclass"
        )
    if entry.get("dtype") in _LOW_PRECISION:
        entry["dtype"] = "float32"
    if entry.get("class_name") == "DTypePolicy" and entry["config"]["name"] in _LOW_PRECISION:
        entry["config"]["name"] = "float32"
    return entry


def _remove_softmax(last: Node) -> bool:
    """Changes the node's config in place, which is part of the model's."""
    if last.kind in ("Softmax", "ops.Softmax"):
        last.kind = "Identity"
        last.stored |= {"module": "keras.layers", "class_name": "Identity", "registered_name": None}
        last.stored["config"] = {"name": last.path[-1]}
        return True
    for key in ("activation", "activation_fn"):
        if last.config.get(key) == "softmax":
            last.config[key] = "linear"
            return True
    return False


def _flatten(
    model: dict[str, Any],
    stored_weights: "_Weights | None",
    path: tuple[str, ...],
    given: list[Output] | None,
    nodes: list[Node],
) -> list[Output]:
    """Appends the nodes of a call of a Functional or Sequential model on the tensors `given`. Returns its outputs."""
    groups = stored_weights.of_layers() if stored_weights else {}
    layers = {layer["config"].get("name") or layer["name"]: layer for layer in model["layers"]}
    done: dict[tuple[str, int], list[Output]] = {}

    def call(name: str, args: list[Any], kwargs: dict[str, Any]) -> list[Output]:
        layer, weights = layers[name], groups.get(name)
        node = Node(_kind(layer), (*path, name), layer, None, args, kwargs)
        if node.kind in _MODELS and node.is_plain:
            return _flatten(node.config, weights, node.path, node.inputs, nodes)
        if weights is not None:
            node.weights = weights.arrays()
        nodes.append(node)
        return [Output(node)]

    def tensor(name: str, call_number: int, number: int) -> Output:
        if (name, call_number) not in done:
            calls = layers[name]["inbound_nodes"]
            stored = calls[call_number - _first_call(layers[name])] if calls else {}
            arguments = decoded(stored.get("args", []), tensor), decoded(stored.get("kwargs", {}), tensor)
            done[name, call_number] = call(name, *arguments)
        outputs = done[name, call_number]
        return outputs[number] if number < len(outputs) else Output(outputs[0].node, number)

    if "input_layers" not in model:  # Sequential
        flowing = given
        for name, layer in layers.items():
            if layer["class_name"] != "InputLayer" or not flowing:
                flowing = call(name, list(flowing or ()), {})
        return flowing or []
    for (name, _, _), value in zip(_references(model["input_layers"]), given or (), strict=bool(given)):
        done[name, 0] = [value]
    for name, layer in layers.items():  # in Keras's order, which keeps the recursion shallow
        for number in range(len(layer["inbound_nodes"]) or 1):
            tensor(name, number + _first_call(layer), 0)
    return [tensor(*reference) for reference in _references(model["output_layers"])]


def _first_call(layer: dict[str, Any]) -> int:
    """The number of its first stored call. A nested Functional model's call 0 built it, and is not stored."""
    return int("input_layers" in layer["config"])


def _kind(layer: dict[str, Any]) -> str:
    module, name = layer.get("module") or "", layer["class_name"]
    if module.split(".")[0] != "keras":
        return layer["registered_name"] if ">" in (layer.get("registered_name") or "") else f"{module}.{name}"
    return f"ops.{name}" if ".ops" in module or ".activations" in module else name


class _Weights(NamedTuple):
    """A layer's group in the weights file, and that file's bytes."""

    group: h5py.Group
    content: bytes

    def of_layers(self) -> dict[str, "_Weights"]:
        children = self.group.get("layers", {}).values()
        return {child["vars"].attrs.get("name"): _Weights(child, self.content) for child in children}

    def arrays(self) -> list[np.ndarray]:
        """Views of the bytes, since copying them would take a tenth of a cold `predict`."""
        groups = [self.group[path] for path in ("vars", "bn/vars") if path in self.group]
        stored = [group[name].id for group in groups for name in sorted(group, key=lambda name: (len(name), name))]
        return [np.ndarray(one.shape, one.dtype, self.content, one.get_offset()) for one in stored]


def decoded(value: Any, tensor: Any = None) -> Any:
    """Undoes Keras's way of writing tuples, slices and arrays in JSON. `tensor` finds a layer's output."""
    if isinstance(value, list):
        return [decoded(item, tensor) for item in value]
    if not isinstance(value, dict):
        return value
    match value.get("class_name"), value.get("config", {}):
        case "__keras_tensor__", reference:
            return tensor(*reference["keras_history"])
        case "__tuple__", items:
            return tuple(decoded(items["value"] if isinstance(items, dict) else items, tensor))
        case "__slice__", bounds:
            return slice(bounds["start"], bounds["stop"], bounds["step"])
        case "__ellipsis__", _:
            return ...
        case "__numpy__" | "__tensor__", array:
            return np.array(array["value"], array["dtype"])
    return {key: decoded(item, tensor) for key, item in value.items()}


def _references(value: Any) -> list[Any]:
    """The [layer, call, output] triples in a nest of lists and dictionaries."""
    value = decoded(value)
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    return [value] if isinstance(value[0], str) else [found for item in value for found in _references(item)]


def _outputs_in(value: Any) -> Iterator[Output]:
    if isinstance(value, Output):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _outputs_in(item)
