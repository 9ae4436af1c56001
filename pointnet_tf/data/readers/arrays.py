"""NumPy arrays: in memory, .npy and .npz. Nothing is ever unpickled."""

import math
import zipfile
from collections.abc import Sequence
from typing import IO

import numpy as np

from pointnet_tf.data.readers import binary, fields
from pointnet_tf.data.readers.scan import Scan, check_size, decoding
from pointnet_tf.errors import PointNetError

_KEYS = {
    "xyz": (
        "points",
        "xyz",
        "coords",
        "coord",
        "vertices",
        "verts",
        "pos",
        "positions",
        "pointcloud",
        "cloud",
        "pc",
        "pts",
        "data",
    ),
    "rgb": ("rgb", "colors", "colours", "color", "colour", "vertexcolors"),
    "normal": ("normals", "normal", "vertexnormals"),
    "triangles": ("faces", "triangles"),
}


def from_array(array: np.ndarray, layout: fields.Layout, usual: Sequence[fields.Layout] = ()) -> Scan:
    if array.dtype.names:
        return fields.from_named((name, array.reshape(-1)[name]) for name in array.dtype.names)
    if array.dtype.kind not in "iuf":
        raise PointNetError(f"holds {array.dtype} values; expected numbers")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim != 2 or not array.size:
        raise PointNetError(f"has shape {list(array.shape)}; expected one cloud, [N, 3] or wider")
    if 3 <= array.shape[0] <= 10 < array.shape[1]:  # a channel a row, as PyTorch and MATLAB code keeps clouds
        array = array.T
    if array.shape[1] > 64:
        raise PointNetError(f"has shape {list(array.shape)}; expected a point a row, [N, 3] or a little wider")
    return fields.from_unnamed(list(array.T), layout, usual)


def read_npy(file: IO[bytes], layout: fields.Layout) -> Scan:
    return from_array(_load(file, binary.remaining(file)), layout)


def read_npz(file: IO[bytes], layout: fields.Layout) -> Scan:
    with decoding("an .npz file"), zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        check_size(sum(info.file_size for info in members.values()))

        def load(key: str) -> np.ndarray:
            with archive.open(members[key]) as member:
                return _load(member, members[key].file_size)

        keys = list(members)
        simple = {fields.simplify(key): key for key in keys}
        whole = {role: [simple[name] for name in names if name in simple] for role, names in _KEYS.items()}
        apart = {role: [keys[index] for index in at] for role, at in fields.locate(keys).items()}
        if len(keys) == 1 or whole["xyz"]:
            scan = from_array(load((whole["xyz"] or keys)[0]), layout)
        elif len(apart.get("xyz", ())) == 3:
            scan = fields.from_named((key, load(key).reshape(-1)) for key in apart["xyz"])
        else:
            raise PointNetError(f"holds the arrays {', '.join(list(keys)[:8]) or '(none)'}; save the cloud as `points`")

        for channel, width in (("rgb", 3), ("intensity", 1), ("normal", 3)):
            if whole.get(channel):
                values = np.atleast_2d(load(whole[channel][0]))
                columns = list((values.T if len(values) == len(scan) else values)[:width])
            else:
                columns = [load(key).reshape(-1) for key in apart.get(channel, ())]
            if len(columns) == width and all(c.shape == (len(scan),) and c.dtype.kind in "iuf" for c in columns):
                scan.channels[channel] = columns
        triangles = load(whole["triangles"][0]) if whole["triangles"] else None
    if triangles is not None and (triangles.shape[1:] != (3,) or triangles.dtype.kind not in "iu"):
        raise PointNetError(f"its faces are {triangles.dtype} {list(triangles.shape)}; expected integers, [T, 3]")
    return Scan(scan.channels, keys, triangles, scan.degrees, scan.hint)


def _load(file: IO[bytes], size: int) -> np.ndarray:
    """As `np.load`, which would allocate whatever a header asks for before it looks at the file."""
    with decoding("a .npy file"):
        first = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise PointNetError("holds pickled Python objects, which are never loaded; save a plain array of numbers")
        values = binary.records(file, dtype, math.prod(shape), "values", size - file.tell())
        return values.reshape(shape, order="F" if fortran else "C")
