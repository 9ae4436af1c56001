"""What the benchmark times. Each contender is built in a process of its own, and called on a batch of clouds."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[np.ndarray], object]

_FOR_THE_PROCESS = contextlib.ExitStack()


def write_models(folder: Path) -> None:
    """The exports of an untrained network, ours and stock Keras's. No time here depends on the weights."""
    import tensorflow as tf

    from pointnet_tf import get_model
    from pointnet_tf.prediction.loading import from_keras
    from pointnet_tf.serving import litert, onnx_model, saved_model
    from pointnet_tf.serving.quantize import fit_int8_ranges
    from utils.stock_pointnet import stock_pointnet

    model = from_keras(get_model(normalize="sphere"))
    quantized = fit_int8_ranges(model.network, np.random.default_rng(0).random((4, 256, 3), np.float32))
    saved_model.write(model, folder / "ours", {})
    onnx_model.write(model, folder / "minimal.onnx", {}, minimal=True)
    for module, suffix in ((onnx_model, "onnx"), (litert, "tflite")):
        module.write(model, folder / f"ours.{suffix}", {})
        module.write(model, folder / f"ours_int8.{suffix}", quantized)
    stock = stock_pointnet()
    stock(np.zeros((1, 8, 3), np.float32))
    signature = [tf.TensorSpec((None, None, 3), name="points")]
    with contextlib.redirect_stdout(sys.stderr):
        stock.export(folder / "stock", input_signature=signature, verbose=False)
        stock.export(folder / "stock_xla", input_signature=signature, verbose=False, jit_compile=True)
        stock.export(folder / "stock.onnx", format="onnx", input_signature=signature, verbose=False)


# For each of the original's networks: the values that a point has, its classes, and its settings.
NETWORKS: dict[str, tuple[int, int, dict[str, Any]]] = {
    "pointnet_cls": (3, 40, {}),
    "pointnet_part_seg": (4, 50, {"categories": {str(number): range(50) for number in range(16)}}),
    "pointnet_sem_seg": (9, 13, {"channels": "xyz,rgb,room"}),
}


def _labels(clouds: np.ndarray) -> np.ndarray:
    """For each cloud, or with more than xyz for each point."""
    shape = clouds.shape[: 1 + (clouds.shape[2] > 3)]
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape) % (40 if len(shape) == 1 else 13)


def our_step(folder: Path, network: str = "pointnet_cls", **settings: Any) -> Work:
    from pointnet_tf import get_model
    from pointnet_tf.nn.backend import isolated
    from pointnet_tf.training.settings import Settings
    from pointnet_tf.training.step import Step

    with isolated(precision=settings.get("precision", "float32")):
        model = get_model(NETWORKS[network][1], model=network, **NETWORKS[network][2])
        step = Step(model, spec := model.get_layer("preprocess").spec, Settings(**settings))
    _FOR_THE_PROCESS.enter_context(isolated())  # whole float32 products, as in `train`
    return lambda clouds: step(
        np.dstack([clouds, _labels(clouds).astype("f")]) if spec.labels_points else clouds, _labels(clouds), 0.001
    )


def keras_step(folder: Path, ours: bool, jit: bool, network: str = "pointnet_cls") -> Work:
    """The step that `fit` takes."""
    import keras

    from pointnet_tf import get_model
    from utils import stock_pointnet as stock

    def compiled(model: keras.Model) -> keras.Model:
        model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), jit_compile=jit)
        return model

    if network == "pointnet_cls":
        model = compiled(get_model() if ours else stock.stock_pointnet())
        return lambda clouds: model.train_on_batch(clouds, _labels(clouds))
    make: Callable = stock.stock_part_seg if network == "pointnet_part_seg" else stock.stock_sem_seg
    for_count = functools.cache(lambda count: compiled(make(count)))  # They tile the global feature N times.
    return lambda clouds: for_count(clouds.shape[1]).train_on_batch(clouds, _labels(clouds))


def torch_work(
    folder: Path, training: bool, compiled: bool | str, network: str = "pointnet_cls", products: str = "float32"
) -> Work:
    """`compiled` may be a mode of `torch.compile`. On a GPU, `products` may be tf32 or bfloat16."""
    import torch

    from utils.torch_pointnet import TorchPartSeg, TorchPointNet, TorchSemSeg

    networks: dict[str, Any] = dict(zip(NETWORKS, (TorchPointNet, TorchPartSeg, TorchSemSeg), strict=True))
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = products != "float32"
    model = networks[network]().train(training).to(device)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model = torch.compile(model, dynamic=False, mode=None if compiled is True else compiled) if compiled else model

    def step(clouds: np.ndarray) -> Any:
        points, labels = (torch.from_numpy(values).to(device) for values in (clouds, _labels(clouds)))
        with torch.autocast(device, torch.bfloat16, products == "bfloat16"):
            logits, penalty = model(points)
            loss = torch.nn.functional.cross_entropy(logits, labels.long()) + penalty
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step if training else torch.inference_mode()(lambda clouds: model(torch.from_numpy(clouds)))


def saved_model(folder: Path, name: str, signature: str = "serving_default") -> Work:
    import tensorflow as tf

    loaded = tf.saved_model.load(folder / name)
    return lambda clouds: [out.numpy() for out in loaded.signatures[signature](points=clouds).values()]


def onnx_runtime(folder: Path, name: str) -> Work:
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / name)
    return lambda clouds: session.run(None, {"points": clouds})


def litert(folder: Path, name: str) -> Work:
    from ai_edge_litert.interpreter import Interpreter

    serve = Interpreter(str(folder / name), num_threads=os.cpu_count()).get_signature_runner()
    return lambda clouds: serve(points=clouds)


def matrix_product(folder: Path) -> Work:
    matrix = np.ones((2048, 2048), np.float32)
    return lambda clouds: matrix @ matrix


_with = functools.partial
TRAINING: dict[str, Callable[[Path], Work]] = {
    "pointnet-tf": our_step,
    "pointnet-tf, `--approximate`": _with(our_step, approximate=True),
    "pointnet-tf, `fit`'s step": _with(keras_step, ours=True, jit=True),
    "stock Keras, graph": _with(keras_step, ours=False, jit=False),
    "stock Keras, XLA": _with(keras_step, ours=False, jit=True),
    "PyTorch, eager": _with(torch_work, training=True, compiled=False),
    "PyTorch, compiled": _with(torch_work, training=True, compiled=True),
}
GPU: dict[str, Callable[[Path], Work]] = {
    **{name: TRAINING[name] for name in ("pointnet-tf", "pointnet-tf, `--approximate`", "PyTorch, compiled")},
    "pointnet-tf, mixed_bfloat16": _with(our_step, precision="mixed_bfloat16"),
    **{
        f"PyTorch, CUDA graphs, {kind}": _with(torch_work, training=True, compiled="reduce-overhead", products=kind)
        for kind in ("float32", "tf32", "bfloat16")
    },
}
INFERENCE: dict[str, Callable[[Path], Work]] = {
    "pointnet-tf SavedModel": _with(saved_model, name="ours"),
    "pointnet-tf SavedModel, `compiled`": _with(saved_model, name="ours", signature="compiled"),
    "pointnet-tf ONNX, `--minimal`": _with(onnx_runtime, name="minimal.onnx"),
    "pointnet-tf ONNX": _with(onnx_runtime, name="ours.onnx"),
    "pointnet-tf ONNX, int8": _with(onnx_runtime, name="ours_int8.onnx"),
    "pointnet-tf LiteRT": _with(litert, name="ours.tflite"),
    "pointnet-tf LiteRT, int8": _with(litert, name="ours_int8.tflite"),
    "stock Keras SavedModel": _with(saved_model, name="stock"),
    "stock Keras SavedModel, XLA": _with(saved_model, name="stock_xla"),
    "ONNX Runtime, stock model": _with(onnx_runtime, name="stock.onnx"),
    "PyTorch inference, eager": _with(torch_work, training=False, compiled=False),
}
SEGMENTATION: dict[str, Callable[[Path], Work]] = {
    f"{name}, {network}": _with(TRAINING[name], network=network)  # type: ignore[call-arg]
    for network in ("pointnet_part_seg", "pointnet_sem_seg")
    for name in ("pointnet-tf", "stock Keras, XLA", "PyTorch, compiled")
}
LOCAL: dict[str, Callable[[Path], Work]] = {
    "pointnet-tf, local, SavedModel": _with(saved_model, name="local/saved_model"),
    "pointnet-tf, local, ONNX": _with(onnx_runtime, name="local.onnx"),
    "pointnet-tf, local, LiteRT": _with(litert, name="local.tflite"),
}
PEAK = "matrix peak"
ALL = {**TRAINING, **GPU, **SEGMENTATION, **INFERENCE, **LOCAL, PEAK: matrix_product}
