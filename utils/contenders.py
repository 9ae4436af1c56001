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


def write_models(folder: Path) -> None:
    """The exports of an untrained network, ours and stock Keras's. No time here depends on the weights."""
    import tensorflow as tf

    from pointnet_tf import get_model
    from pointnet_tf.prediction.loading import from_keras
    from pointnet_tf.serving import litert, onnx_model, saved_model
    from pointnet_tf.serving.quantize import calibrate
    from utils.stock_pointnet import stock_pointnet

    model = from_keras(get_model(normalize="sphere"))
    quantized = calibrate(model.network, np.random.default_rng(0).random((4, 256, 3), np.float32))
    saved_model.write(model, folder / "ours", {})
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


def _labels(clouds: np.ndarray) -> np.ndarray:
    return np.arange(len(clouds), dtype=np.int32) % 40


def our_step(folder: Path, precision: str = "float32") -> Work:
    import keras

    from pointnet_tf import get_model
    from pointnet_tf.training.settings import Settings
    from pointnet_tf.training.step import Step

    keras.config.set_dtype_policy(precision)
    model = get_model()
    step = Step(model, model.get_layer("preprocess").spec, Settings(precision=precision))
    return lambda clouds: step(clouds, _labels(clouds), 0.001)


def keras_step(folder: Path, ours: bool, jit: bool) -> Work:
    """The step that `fit` takes."""
    import keras

    from pointnet_tf import get_model
    from utils.stock_pointnet import stock_pointnet

    model = get_model() if ours else stock_pointnet()
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True), jit_compile=jit)
    return lambda clouds: model.train_on_batch(clouds, _labels(clouds))


def torch_work(folder: Path, training: bool, compiled: bool) -> Work:
    import torch

    from utils.torch_pointnet import TorchPointNet

    model: Any = TorchPointNet().train(training)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    model = torch.compile(model, dynamic=False) if compiled else model

    def step(clouds: np.ndarray) -> float:
        logits, penalty = model(torch.from_numpy(clouds))
        loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(_labels(clouds)).long()) + penalty
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step if training else torch.inference_mode()(lambda clouds: model(torch.from_numpy(clouds)))


def saved_model(folder: Path, name: str) -> Work:
    import tensorflow as tf

    loaded = tf.saved_model.load(folder / name)
    return lambda clouds: [out.numpy() for out in loaded.signatures["serving_default"](points=clouds).values()]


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
    "pointnet-tf, `fit`'s step": _with(keras_step, ours=True, jit=True),
    "pointnet-tf, mixed_bfloat16": _with(our_step, precision="mixed_bfloat16"),
    "pointnet-tf, mixed_float16": _with(our_step, precision="mixed_float16"),
    "stock Keras, graph": _with(keras_step, ours=False, jit=False),
    "stock Keras, XLA": _with(keras_step, ours=False, jit=True),
    "PyTorch, eager": _with(torch_work, training=True, compiled=False),
    "PyTorch, compiled": _with(torch_work, training=True, compiled=True),
}
INFERENCE: dict[str, Callable[[Path], Work]] = {
    "pointnet-tf SavedModel": _with(saved_model, name="ours"),
    "pointnet-tf ONNX": _with(onnx_runtime, name="ours.onnx"),
    "pointnet-tf ONNX, int8": _with(onnx_runtime, name="ours_int8.onnx"),
    "pointnet-tf LiteRT": _with(litert, name="ours.tflite"),
    "pointnet-tf LiteRT, int8": _with(litert, name="ours_int8.tflite"),
    "stock Keras SavedModel": _with(saved_model, name="stock"),
    "stock Keras SavedModel, XLA": _with(saved_model, name="stock_xla"),
    "pointnet-tf SavedModel, default allocator": _with(saved_model, name="ours"),
    "default allocator, stock Keras SavedModel": _with(saved_model, name="stock"),
    "ONNX Runtime, stock model": _with(onnx_runtime, name="stock.onnx"),
    "PyTorch inference, eager": _with(torch_work, training=False, compiled=False),
}
PEAK = "matrix peak"
ALL = {**TRAINING, **INFERENCE, PEAK: matrix_product}
