"""Binary glTF, through trimesh: the meshes and points of its scene, moved by their nodes."""

import json
import struct
from typing import IO, Any

import numpy as np
from trimesh.exchange.gltf import load_glb
from trimesh.scene.transforms import SceneGraph

from pointnet_tf.data.readers import binary, fields, parts
from pointnet_tf.data.readers.scan import Scan, check_count, decoding
from pointnet_tf.errors import PointNetError

_TRIANGLE_FAN = 6


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    with decoding("a GLB file"):
        _check_header(file)
        scene = load_glb(file, skip_materials=True)
        graph = SceneGraph(base_frame=scene["base_frame"])
        for edge in scene["graph"]:
            graph.update(**edge)
        placed = [(matrix, scene["geometry"][name]) for matrix, name in map(graph.get, graph.nodes_geometry)]
        placed = [(matrix, shape) for matrix, shape in placed if "entities" not in shape]  # lines
        check_count(sum(len(shape["vertices"]) for _, shape in placed))
        check_count(sum(len(shape.get("faces", ())) for _, shape in placed), "triangles")
        pieces = [_place(shape, matrix) for matrix, shape in placed]
    scan = parts.join(pieces)
    if 2 * sum(len(piece) for piece in pieces if piece.triangles is None) > len(scan):
        scan.triangles = None  # a cloud of points with a marker or a floor in it
    scan.up_axis, scan.units = "y", (1.0, 1.0, 1.0)
    return scan


def _check_header(file: IO[bytes]) -> None:
    """Refuses what trimesh would look for elsewhere, leave out or read as zeros."""
    size = binary.remaining(file)
    signature, length, json_length = struct.unpack("<4s4xII4x", file.read(20))
    if signature != b"glTF" or max(length, json_length) > size:
        raise PointNetError("is cut short or not a GLB file")
    header = json.loads(file.read(json_length))
    file.seek(0)
    if any(not buffer.get("uri", "data:").startswith("data:") for buffer in header.get("buffers", ())):
        raise PointNetError("keeps its data in another file, which is never opened; export it with its data embedded")
    accessors = header.get("accessors", ())
    check_count(sum(accessor["count"] for accessor in accessors if "bufferView" not in accessor), "values")
    packed = [name for name in header.get("extensionsRequired", ()) if "compression" in name or "instancing" in name]
    for primitive in (primitive for mesh in header.get("meshes", ()) for primitive in mesh["primitives"]):
        positions = accessors[primitive["attributes"]["POSITION"]]
        packed += [f"{word} positions" for word in ("sparse", "normalized") if positions.get(word)]
        packed += ["triangle fans"] * (primitive.get("mode") == _TRIANGLE_FAN)
    if packed:
        raise PointNetError(f"uses {packed[0]}, which cannot be read; export plain triangles or points, uncompressed")


def _place(shape: dict[str, Any], matrix: np.ndarray) -> Scan:
    channels = {"xyz": list(shape["vertices"].T)}
    if (colours := shape.get("vertex_colors")) is not None:
        channels["rgb"] = list((np.clip(colours, 0, 1) if colours.dtype.kind == "f" else colours).T[:3])
    triangles = shape["faces"].astype(np.int32) if "faces" in shape else None
    if triangles is not None and np.linalg.det(matrix[:3, :3]) < 0:  # a mirror would turn the faces inwards
        triangles = triangles[:, ::-1]
    stored = ["POSITION", "COLOR_0"][: len(channels)]
    return parts.posed(Scan(channels, stored, triangles), matrix[:3, :3], matrix[:3, 3])
