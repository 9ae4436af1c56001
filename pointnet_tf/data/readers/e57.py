"""E57, through libE57Format: every scan in the file, moved by its pose."""

import re
import shutil
import struct
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from pye57 import E57, libe57

from pointnet_tf.data.readers import binary, fields, parts
from pointnet_tf.data.readers.scan import Scan, check_count, cut_short, decoding
from pointnet_tf.errors import PointNetError

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_CHANNELS = {
    "rgb": ("colorRed", "colorGreen", "colorBlue"),
    "intensity": ("intensity",),
    "normal": ("nor:normalX", "nor:normalY", "nor:normalZ"),
}
_PAGE, _CHECKSUM = 1024, 4


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    with decoding("an E57 file"), tempfile.TemporaryDirectory() as folder:
        _check_xml(file)
        path = Path(folder, "scan.e57")  # the library opens only paths, and the file may be in a zip
        with path.open("wb") as copy:
            shutil.copyfileobj(file, copy)
        with E57(str(path)) as source:
            stations = [source.data3d[at] for at in range(source.scan_count)]
            check_count(sum(station["points"].childCount() for station in stations))
            scan = parts.join([_read_station(source, node) for node in stations if node["points"].childCount()])
    scan.up_axis, scan.units = "z", (1.0, 1.0, 1.0)
    return scan


def _check_xml(file: IO[bytes]) -> None:
    """The library's XML parser would fetch a document type or a schema that the file names."""
    size = binary.remaining(file)
    signature, length, start, xml_length = struct.unpack("<8s8xQQQ", file.read(40))
    if signature != b"ASTM-E57" or max(length, start + xml_length) > size:
        raise PointNetError("is cut short or not an E57 file")
    file.seek(start - start % _PAGE)
    pages = range((start % _PAGE + xml_length) // (_PAGE - _CHECKSUM) + 1)
    xml = b"".join(file.read(_PAGE)[:-_CHECKSUM] for _ in pages)[start % _PAGE :][:xml_length].decode().rstrip("\0")
    if re.search(r"""<!DOCTYPE|schemaLocation|\0|<\?xml[^>]*encoding\s*=\s*["'](?!utf-8)""", xml, re.IGNORECASE):
        raise PointNetError("its XML is not plain UTF-8, or refers to another file, which is never opened")
    file.seek(0)


def _read_station(source: E57, station: Any) -> Scan:
    points, count = station["points"], station["points"].childCount()
    prototype = libe57.StructureNode(points.prototype())
    stored = [prototype.get(at).elementName() for at in range(prototype.childCount())]
    axes, invalid = (_CARTESIAN, "cartesianInvalidState")
    if _CARTESIAN[0] not in stored:
        axes, invalid = (_SPHERICAL, "sphericalInvalidState")
    groups = {"xyz": axes} | {name: group for name, group in _CHANNELS.items() if set(group) <= set(stored)}
    wanted = [name for group in groups.values() for name in group] + [invalid] * (invalid in stored)
    values = {name: np.empty(count, "d" if name in axes else "f") for name in wanted}
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in values.items():
        buffers.append(libe57.SourceDestBuffer(source.image_file, name, array, count, True, True))
    reader = points.reader(buffers)
    try:
        if (found := reader.read()) != count:
            raise cut_short(count, found, "points")
    finally:
        reader.close()

    channels = {channel: [values[name] for name in group] for channel, group in groups.items()}
    if axes == _SPHERICAL:
        distance, azimuth, elevation = channels["xyz"]
        level = distance * np.cos(elevation)
        channels["xyz"] = [level * np.cos(azimuth), level * np.sin(azimuth), distance * np.sin(elevation)]
    if "rgb" in channels:
        top = _number(station, "colorLimits/colorRedMaximum") or prototype["colorRed"].maximum()
        if dtype := {255.0: np.uint8, 65535.0: np.uint16}.get(top):
            channels["rgb"] = [column.astype(dtype) for column in channels["rgb"]]
        elif top < 65535:
            channels["rgb"] = [np.clip(column / top, 0, 1) for column in channels["rgb"]]
    quaternion = [_number(station, f"pose/rotation/{part}") for part in "wxyz"]
    rotation = E57.to_global(np.eye(3), quaternion if any(quaternion) else [1, 0, 0, 0], np.zeros(3)).T
    position = np.array([_number(station, f"pose/translation/{axis}") for axis in "xyz"], np.float64)
    flagged = values[invalid] != 0 if invalid in values else None
    return parts.posed_station(Scan(channels, stored, flagged=flagged), rotation, position)


def _number(station: Any, path: str) -> float:
    """The number at a path under a scan; 0 if there is none."""
    node = station
    for name in path.split("/"):
        if not node.isDefined(name):
            return 0
        node = node[name]
    return node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value()
