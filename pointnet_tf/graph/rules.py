"""One rule for each layer class: what it computes in inference, as operations.

A rule takes the node and the arguments of its call. It raises `NoRule` for an option that it does not cover.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pointnet_tf.geometry import invariance
from pointnet_tf.geometry.spec import EPSILON, ModelSpec
from pointnet_tf.geometry.transforms import transform_leading
from pointnet_tf.graph.activations import ACTIVATIONS, SLOPES
from pointnet_tf.graph.operations import Op, dense, function, scale_and_shift
from pointnet_tf.graph.stored import Node, decoded

Rule = Callable[..., Op]
RULES: dict[str, Rule] = {}
PREPROCESS, MEAN_OVER_POSES = "pointnet_tf>Preprocess", "pointnet_tf>MeanOverPoses"
_BATCH_NORM_WEIGHTS = 5  # of ours: gamma, beta, the moving mean and variance, and the count of updates


class NoRule(Exception):
    """Only Keras can run this layer."""


def rule(*kinds: str) -> Callable[[Rule], Rule]:
    """For these classes. A `?` stands for each of 1, 2 and 3."""

    def register(translate: Rule) -> Rule:
        RULES.update({kind.replace("?", rank): translate for kind in kinds for rank in "123"})
        return translate

    return register


def _require(condition: object) -> None:
    if not condition:
        raise NoRule


def _weights(node: Node, *present: object) -> list[Any]:
    """The node's weights, with None in the place of each one that is not `present`."""
    _require(node.weights is not None and len(node.weights) == sum(map(bool, present)))
    stored = iter(node.weights or ())
    return [np.asarray(next(stored), np.float32) if there else None for there in present]


# Layers with weights


@rule("pointnet_tf>Dense", "pointnet_tf>Conv", "pointnet_tf>ConvTranspose", "pointnet_tf>ConvMaxPool")
def _our_layer(node: Node, inputs: Op, transform: Op | None = None) -> Op:
    config = node.config
    kernel, bias, *statistics = _weights(node, True, True, *[config["bn"]] * _BATCH_NORM_WEIGHTS)
    net = _product(node, inputs, kernel, bias, config.get("stride"), transform)
    if config["bn"]:
        _require(not config["is_training"])
        net = _batch_norm(net, EPSILON, *statistics[:4])
    if node.kind.endswith("MaxPool"):  # whose activation comes after the max
        net = Op("pool", [net], {"reducer": "max"})
    return _activation(net, config["activation_fn"])


@rule("pointnet_tf>ConvWithGlobal")
def _conv_with_global(node: Node, inputs: Sequence[Op]) -> Op:
    _require(not node.config["is_training"])
    kernel, bias, *statistics = _weights(node, *[True] * (2 + _BATCH_NORM_WEIGHTS))
    folded = _batch_norm(dense(inputs[0], kernel, bias), EPSILON, *statistics[:4]).params
    kernels = np.split(folded["kernel"], np.cumsum([part.shape[-1] for part in inputs[:-1]]))
    net = function(lambda xp, x: xp.expand_dims(x, 1), dense(inputs[-1], kernels[-1], folded["bias"]))
    for part, kernel in zip(inputs[:-1], kernels, strict=False):
        net = function(lambda xp, total, x, kernel: xp.matmul(x, kernel) + total, net, part, kernel, pointwise=True)
    return _activation(net, node.config["activation_fn"])


@rule("Dense", "Conv?D", "Conv?DTranspose")
def _keras_layer(node: Node, inputs: Op) -> Op:
    config = node.config
    _require(config.get("groups", 1) == max(config.get("dilation_rate", [1])) == 1)
    _require(not config.get("output_padding") and not config.get("lora_rank"))
    kernel, bias = _weights(node, True, config["use_bias"])
    return _activation(_product(node, inputs, kernel, bias, config.get("strides")), config["activation"])


def _product(
    node: Node, inputs: Op, kernel: np.ndarray, bias: np.ndarray | None, strides: Any, transform: Op | None = None
) -> Op:
    window, transposed, padding = kernel.shape[:-2], node.kind.endswith("Transpose"), node.config.get("padding")
    kernel = kernel.swapaxes(-1, -2) if transposed else kernel
    bias = np.zeros(kernel.shape[-1], np.float32) if bias is None else bias
    _require(padding != "causal")
    if math.prod([*window, *(strides or ())]) == 1:
        return dense(inputs, kernel.reshape(kernel.shape[-2:]), bias, transform)
    if not transposed:
        return Op("conv", [inputs], {"kernel": kernel, "bias": bias, "strides": strides, "padding": padding})
    # Each input adds a copy of the kernel, which zeros make at least a stride long. SAME crops the overhang.
    kernel = np.pad(
        kernel, [*((0, max(step - size, 0)) for size, step in zip(window, strides, strict=True)), (0, 0), (0, 0)]
    )
    overhangs = [(size - step) * (padding == "same") for size, step in zip(kernel.shape, strides, strict=False)]
    crop = [slice(None), *(slice(extra // 2, (extra // 2 - extra) or None) for extra in overhangs)]
    return Op("conv_transpose", [inputs], {"kernel": kernel, "bias": bias, "strides": strides, "crop": tuple(crop)})


@rule("pointnet_tf>BatchNorm")
def _our_batch_norm(node: Node, inputs: Op) -> Op:
    _require(not node.config["is_training"])
    return _batch_norm(inputs, EPSILON, *_weights(node, *[True] * _BATCH_NORM_WEIGHTS)[:4])


@rule("BatchNormalization")
def _keras_batch_norm(node: Node, inputs: Op) -> Op:
    config = node.config
    _require(config["axis"] in (-1, len(inputs.shape) - 1))
    return _batch_norm(inputs, config["epsilon"], *_weights(node, config["scale"], config["center"], True, True))


def _batch_norm(inputs: Op, epsilon: float, *weights: Any) -> Op:
    gamma, beta, mean, variance = weights
    scale = (1 if gamma is None else gamma) / np.sqrt(variance + epsilon)
    return scale_and_shift(inputs, scale, (0 if beta is None else beta) - mean * scale)


@rule("LayerNormalization")
def _layer_norm(node: Node, inputs: Op) -> Op:
    config = node.config
    _require(np.ravel(config["axis"]).tolist() in ([-1], [len(inputs.shape) - 1]) and not config.get("rms_scaling"))
    gamma, beta = _weights(node, config["scale"], config["center"])

    def normalize(xp: Any, x: Any) -> Any:
        x = x - xp.mean(x, axis=-1, keepdims=True)
        x = x / xp.sqrt(xp.mean(x * x, axis=-1, keepdims=True) + config["epsilon"])
        return x * (1.0 if gamma is None else gamma) + (0.0 if beta is None else beta)

    return function(normalize, inputs, pointwise=True)


# Activations

_ACTIVATION_CLASSES = {name.replace("_", ""): name for name in [*ACTIVATIONS, *SLOPES]}


def _activation(inputs: Op, name: Any, **options: Any) -> Op:
    if isinstance(name, dict):  # a function or a layer
        module, config = name.get("module") or "", name["config"]
        _require(module.split(".")[0] in ("keras", "tensorflow"))
        if isinstance(config, dict):
            _require(name["class_name"] in RULES)
            return RULES[name["class_name"]](Node(name["class_name"], (), name), inputs)
        name = config
    if name in SLOPES:
        slope = options.get("negative_slope", SLOPES[name])
        _require(0 <= slope <= 1)
        return Op("relu", [inputs], {"slope": slope}, True)
    if name in ("linear", None):
        return inputs
    _require(name in ACTIVATIONS)
    return function(functools.partial(ACTIVATIONS[name], **options), inputs, pointwise="axis" not in options)


@rule("Activation")
def _activation_layer(node: Node, inputs: Op) -> Op:
    return _activation(inputs, node.config["activation"])


@rule("ReLU", "LeakyReLU", "ELU", "Softmax", "ops.ReLU")
@rule(*(f"ops.{name.title().replace('_', '')}" for name in _ACTIVATION_CLASSES.values()))
def _activation_class(node: Node, inputs: Op) -> Op:
    config = node.config
    _require(not config.get("threshold"))
    options = {name: config[name] for name in ("negative_slope", "alpha", "approximate", "axis") if name in config}
    if isinstance(options.get("axis"), list):
        options["axis"] = tuple(options["axis"])
    net = _activation(inputs, _ACTIVATION_CLASSES[node.kind.removeprefix("ops.").lower()], **options)
    top = config.get("max_value")
    return net if top is None else function(lambda xp, x: xp.minimum(x, float(top)), net, pointwise=True)


@rule("PReLU")
def _prelu(node: Node, inputs: Op) -> Op:
    (alpha,) = _weights(node, True)
    return function(lambda xp, x: xp.maximum(x, 0.0) + xp.minimum(x, 0.0) * alpha, inputs, pointwise=True)


@rule("Identity", "Dropout", "SpatialDropout?D", "GaussianNoise", "GaussianDropout", "pointnet_tf>Dropout")
@rule("ActivityRegularization", "ops.StopGradient")
def _nothing_in_inference(node: Node, inputs: Op) -> Op:
    _require(not node.config.get("is_training"))
    return inputs


# Pooling


@rule(
    "ops.Max", "ops.Amax", "ops.Min", "ops.Amin", "ops.Mean", "ops.Sum", "GlobalMaxPooling?D", "GlobalAveragePooling?D"
)
def _reduce(node: Node, inputs: Op) -> Op:
    config, rank = node.config, len(inputs.shape)
    reducer = next((name for name in ("max", "min", "sum") if name in node.kind.lower()), "mean")
    given = config.get("axis", range(1, rank - 1))
    _require(rank and given is not None and config.get("initial") is None)
    axes = tuple(int(axis) % rank for axis in np.ravel(decoded(given)))
    if axes == (1,) and rank == 3:
        pooled = Op("pool", [inputs], {"reducer": reducer})
        return function(lambda xp, x: xp.expand_dims(x, 1), pooled) if config["keepdims"] else pooled
    _require(0 not in axes)  # the answer for a cloud would depend on its batch
    return function(lambda xp, x: getattr(xp, reducer)(x, axis=axes, keepdims=config["keepdims"]), inputs)


@rule("pointnet_tf>MaxOverPoints")
def _max_over_points(node: Node, inputs: Op) -> Op:
    return Op("pool", [inputs], {"reducer": "max"})


@rule("MaxPooling?D", "AveragePooling?D")
def _window(node: Node, inputs: Op) -> Op:
    config = node.config
    params = {"size": config["pool_size"], "strides": config["strides"], "padding": config["padding"]}
    return Op("window", [inputs], params | {"reducer": "max" if "Max" in node.kind else "mean"})


# Arithmetic

_ELEMENTWISE: dict[str, Any] = {
    "Add": lambda xp, *values: functools.reduce(operator.add, values),
    "Multiply": lambda xp, *values: functools.reduce(operator.mul, values),
    "Maximum": lambda xp, *values: functools.reduce(xp.maximum, values),
    "Minimum": lambda xp, *values: functools.reduce(xp.minimum, values),
    "Subtract": lambda xp, left, right: left - right,
    "Divide": lambda xp, left, right: left / right,
    "TrueDivide": lambda xp, left, right: left / right,
    "Abs": lambda xp, x: xp.abs(x),
    "Absolute": lambda xp, x: xp.abs(x),
    "Power": lambda xp, x, exponent: xp.power(x, exponent),
    "Negative": lambda xp, x: -x,
    "Square": lambda xp, x: x * x,
    "Sqrt": lambda xp, x: xp.sqrt(x),
    "Rsqrt": lambda xp, x: 1 / xp.sqrt(x),
    "Exp": lambda xp, x: xp.exp(x),
    "Log": lambda xp, x: xp.log(x),
    "OnesLike": lambda xp, x: xp.ones_like(x),
    "ZerosLike": lambda xp, x: xp.ones_like(x) * 0.0,
}


@rule(*(f"ops.{name}" for name in _ELEMENTWISE))
def _elementwise(node: Node, *values: Any) -> Op:
    return function(_ELEMENTWISE[node.kind.removeprefix("ops.")], *values, pointwise=True)


@rule("Add", "Subtract", "Multiply", "Maximum", "Minimum", "Average")
def _merge(node: Node, inputs: Sequence[Op]) -> Op:
    """Keras gives an input of lower rank new axes after the batch's."""
    rank = max(len(op.shape) for op in inputs)
    keys = [(slice(None), *[None] * (rank - len(op.shape))) for op in inputs]
    inputs = [_get_item(node, op, key) if key[1:] else op for op, key in zip(inputs, keys, strict=True)]
    if node.kind == "Average":
        return function(lambda xp, *values: sum(values) / len(values), *inputs, pointwise=True)
    return function(_ELEMENTWISE[node.kind], *inputs, pointwise=True)


@rule("Rescaling")
def _rescaling(node: Node, inputs: Op) -> Op:
    scale, offset = (decoded(node.config[name]) for name in ("scale", "offset"))
    return function(lambda xp, x, scale, offset: x * scale + offset, inputs, scale, offset, pointwise=True)


@rule("ops.Matmul")
def _matmul(node: Node, left: Any, right: Any) -> Op:
    pointwise = len(left.shape) == 3 and not getattr(right, "per_point", False)
    return function(lambda xp, left, right: xp.matmul(left, right), left, right, pointwise=pointwise)


@rule("Dot")
def _dot(node: Node, inputs: Sequence[Op]) -> Op:
    _require(not node.config["normalize"] and all(len(op.shape) == 3 for op in inputs))
    left, right = np.broadcast_to(decoded(node.config["axes"]), 2) % 3
    return function(
        lambda xp, a, b: xp.matmul(a if left == 2 else xp.swapaxes(a, 1, 2), b if right == 1 else xp.swapaxes(b, 1, 2)),
        *inputs,
        pointwise=left == 2 and not inputs[1].per_point,
    )


@rule("ops.Einsum")
def _einsum(node: Node, *operands: Any) -> Op:
    return function(lambda xp, *values: xp.einsum(node.config["subscripts"], *values), *operands)


# Shapes


@rule("Concatenate", "ops.Concatenate")
def _concatenate(node: Node, inputs: Sequence[Op]) -> Op:
    axis = node.config["axis"]
    last = axis in (-1, len(inputs[0].shape) - 1)
    return function(lambda xp, *values: xp.concatenate(list(values), axis=axis), *inputs, pointwise=last)


@rule("ops.Stack")
def _stack(node: Node, inputs: Sequence[Op]) -> Op:
    axis = node.config["axis"]
    return function(lambda xp, *values: xp.concatenate([xp.expand_dims(x, axis) for x in values], axis=axis), *inputs)


@rule("ops.Cast")
def _cast(node: Node, inputs: Op) -> Op:
    _require(node.config["dtype"] == "float32")
    return inputs


@rule("ops.GetItem")
def _get_item(node: Node, inputs: Op, key: Any) -> Op:
    key = tuple(key) if isinstance(key, list | tuple) else (key,)
    _require(all(part is None or part is ... or isinstance(part, int | slice) for part in key))
    of_channels = key[:-1] in ((...,), (slice(None),) * 2) and isinstance(key[-1], slice)
    return function(lambda xp, x: x[key], inputs, pointwise=of_channels and len(inputs.shape) == 3)


@rule("Reshape", "Flatten")
def _reshape(node: Node, inputs: Op) -> Op:
    return Op("reshape", [inputs], {"shape": tuple(node.config.get("target_shape", [-1]))})


@rule("Permute")
def _permute(node: Node, inputs: Op) -> Op:
    return function(lambda xp, x: xp.transpose(x, (0, *node.config["dims"])), inputs)


@rule("RepeatVector")
def _repeat_vector(node: Node, inputs: Op) -> Op:
    return function(lambda xp, x: xp.tile(xp.expand_dims(x, 1), (1, node.config["n"], 1)), inputs)


_SHAPE_FUNCTIONS = {  # NumPy's name for each, and its arguments
    "ops.Reshape": ("reshape", "newshape"),
    "ops.ExpandDims": ("expand_dims", "axis"),
    "ops.Squeeze": ("squeeze", "axis"),
    "ops.Tile": ("tile", "repeats"),
    "ops.Transpose": ("transpose", "axes"),
    "ops.Swapaxes": ("swapaxes", "axis1", "axis2"),
}


@rule(*_SHAPE_FUNCTIONS)
def _shape_function(node: Node, inputs: Op) -> Op:
    name, *keys = _SHAPE_FUNCTIONS[node.kind]
    if name == "squeeze" and node.config["axis"] is None:  # not a batch of one too; Keras is given this config as well
        node.config["axis"] = [axis for axis, size in enumerate(inputs.shape) if axis and size == 1]
    arguments = [decoded(node.config[key]) for key in keys]
    _require(all(np.asarray(given).dtype.kind == "i" for given in arguments))
    arguments = [tuple(given) if isinstance(given, list) else given for given in arguments]
    return function(lambda xp, x: getattr(xp, name)(x, *arguments), inputs)


@rule("ops.Repeat")
def _repeat(node: Node, inputs: Op) -> Op:
    """Only along an axis of length one, as when a global feature is copied to each point."""
    axis, repeats = node.config["axis"], [1] * len(inputs.shape)
    _require(axis is not None and inputs.shape[axis] == 1 and isinstance(node.config["repeats"], int))
    repeats[axis] = node.config["repeats"]
    return function(lambda xp, x: xp.tile(x, tuple(repeats)), inputs)


# The other layers of ours


def spec_of(node: Node) -> ModelSpec:
    return ModelSpec.from_json(decoded(node.config["spec"]))


@rule(PREPROCESS)
def _preprocess(node: Node, clouds: Op) -> Op:
    spec = spec_of(node)

    def compute(xp: Any, x: Any) -> Any:
        return spec.features(spec.in_every_heading(spec.surroundings(spec.preprocess(x, xp), xp), xp), xp)

    features = Op("features", [clouds], {"compute": compute})
    poses = {"compute": lambda xp, x: spec.in_every_pose(x, xp)}
    return Op("features", [features], poses, True) if spec.rotation_invariant else features


@rule(MEAN_OVER_POSES)
def mean_over_poses(node: Node | None, values: Op) -> Op:
    return function(lambda xp, x: invariance.mean_over_poses(x, xp), values)


@rule("pointnet_tf>OwnParts")
def _own_parts(node: Node, logits: Op, category: Op) -> Op:
    others = np.array(decoded(node.config["offsets"]))
    return function(
        lambda xp, x, one_hot, others: x + xp.matmul(one_hot, others), logits, category, others, pointwise=True
    )


@rule("pointnet_tf>AddIdentity")
def _add_identity(node: Node, offsets: Op) -> Op:
    size = node.config["K"]
    return function(lambda xp, x: xp.reshape(x, (-1, size, size)) + np.eye(size, dtype=np.float32), offsets)


@rule("pointnet_tf>ApplyTransform")
def _apply_transform(node: Node, points: Op, transforms: Op) -> Op:
    return function(lambda xp, x, matrices: transform_leading(x, matrices, xp), points, transforms, pointwise=True)
