"""Reads a file of any supported format into a `Scan`. Each format's module is imported when it is first needed."""

import importlib
from pathlib import PurePath
from typing import IO

from pointnet_tf.data.readers import binary
from pointnet_tf.data.readers.fields import Layout
from pointnet_tf.data.readers.scan import Scan, check_size
from pointnet_tf.errors import PointNetError

# suffix -> module.function, which takes an open file and a Layout
_READERS = {
    ".ply": "ply.read",
    ".pcd": "pcd.read",
    ".off": "off.read",
    ".obj": "obj.read",
    ".stl": "stl.read",
    ".las": "las.read",
    ".laz": "las.read",
    ".e57": "e57.read",
    ".ptx": "ptx.read",
    ".glb": "glb.read",
    ".xyz": "table.read",
    ".xyzn": "table.read",
    ".xyzrgb": "table.read",
    ".pts": "table.read_pts",
    ".txt": "table.read",
    ".csv": "table.read",
    ".tsv": "table.read",
    ".asc": "table.read",
    ".npy": "arrays.read_npy",
    ".npz": "npz.read",
    ".h5": "hdf5.read",
    ".hdf5": "hdf5.read",
    ".mat": "mat.read",
    ".bin": "lidar_bin.read",
}
SUFFIXES = tuple(_READERS)
_OPTIONAL = (".e57", ".glb")  # their libraries are in the extra `formats`


def read(file: IO[bytes], name: str, layout: Layout) -> Scan:
    """Reads a seekable file in the format that its name gives. An empty layout means that the user gave none."""
    suffix = PurePath(name).suffix.lower()
    if suffix not in _READERS:
        raise PointNetError(f"is not of a supported kind; its name must end in one of {' '.join(SUFFIXES)}")
    size = binary.remaining(file)
    if not size:
        raise PointNetError("is empty")
    check_size(size)
    reader = "lidar_bin.read_nuscenes" if name.lower().endswith(".pcd.bin") else _READERS[suffix]
    module, function = reader.split(".")
    try:
        loaded = importlib.import_module(f"{__name__}.{module}")
    except ImportError as error:
        if suffix not in _OPTIONAL:
            raise
        raise PointNetError(f"reading {suffix} needs the extra `formats`: pip install '.[formats]'") from error
    return getattr(loaded, function)(file, layout)
