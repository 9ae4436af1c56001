"""Opens an export in its own runtime, as its users do, so that what is shipped can be checked and scored."""

import dataclasses
import json
import os
import threading
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf.errors import PointNetError, naming
from pointnet_tf.geometry.spec import ModelSpec
from pointnet_tf.graph.model import StoredModel
from pointnet_tf.tasks import task_of

SUFFIXES = {".onnx": "onnx", ".tflite": "litert"}
DESCRIPTION_FILE = "pointnet_tf.json"

Serve = Callable[[np.ndarray], dict[str, np.ndarray]]  # from [B, N, C] points to the outputs, by name


@dataclass(frozen=True)
class ExportedModel:
    """An ONNX or LiteRT file. The attributes are those of a `StoredModel`."""

    network: Serve
    spec: ModelSpec
    path: Path
    input_shape: tuple[None, int | None, int]
    takes_shards_as_stored: bool = False
    depends_on_order: bool = True

    @property
    def content(self) -> bytes:
        return self.path.read_bytes()


AnyModel = StoredModel | ExportedModel


def description(model: StoredModel) -> dict[str, Any]:
    """What an export records of its model."""
    own = {name: getattr(model, name) for name in ("input_shape", "takes_shards_as_stored", "depends_on_order")}
    return dataclasses.asdict(model.spec) | own


def read_export(path: Path) -> ExportedModel:
    with naming(path):
        path.stat()
        try:
            serve, described = RUNTIMES[SUFFIXES[path.suffix.lower()]](path)
        except ModuleNotFoundError:
            raise
        except Exception as error:  # each runtime has exceptions of its own
            raise PointNetError(f"its runtime cannot open it ({error})") from error
        if "class_names" not in described:
            raise PointNetError("it does not record its classes; write it again with `pointnet-tf export`")
        own = {
            field.name: described.pop(field.name)
            for field in dataclasses.fields(ExportedModel)
            if field.name in described
        }
        spec = ModelSpec.from_json(described)

    def network(points: np.ndarray) -> dict[str, np.ndarray]:
        return (outputs := serve(points)) | {"logits": outputs[task_of(spec).main_head]}

    return ExportedModel(network, spec, path, own.pop("input_shape", (None, None, spec.input_width)), **own)


def _onnx(path: Path) -> tuple[Serve, dict[str, Any]]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names, meta = [one.name for one in session.get_outputs()], session.get_modelmeta()
    recorded = meta.custom_metadata_map if meta.producer_name == "pointnet-tf" else {}
    described = {name: json.loads(value) for name, value in recorded.items()}
    return lambda points: dict(zip(names, session.run(names, {"points": points}), strict=True)), described


def _litert(path: Path) -> tuple[Serve, dict[str, Any]]:
    from ai_edge_litert.interpreter import Interpreter

    runner = Interpreter(model_content=path.read_bytes(), num_threads=os.cpu_count()).get_signature_runner()
    one_at_a_time, described = threading.Lock(), zipfile.is_zipfile(path) and zipfile.Path(path, DESCRIPTION_FILE)

    def serve(points: np.ndarray) -> dict[str, np.ndarray]:
        with one_at_a_time:
            return runner(points=points)

    return serve, json.loads(described.read_bytes()) if described else {}


RUNTIMES = {"onnx": _onnx, "litert": _litert}
