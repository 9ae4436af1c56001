"""NumPy arrays, in memory and as .npy. Nothing is ever unpickled."""

import math
from collections.abc import Sequence
from typing import IO

import numpy as np

from pointnet_tf.data.readers import binary, fields
from pointnet_tf.data.readers.scan import Scan, decoding
from pointnet_tf.errors import PointNetError

_WIDEST = 64


def from_array(array: np.ndarray, layout: fields.Layout, usual: Sequence[fields.Layout] = ()) -> Scan:
    if names := array.dtype.names:
        columns = [array.reshape(-1)[name] for name in names]
        numbers = all(column.ndim == 1 and column.dtype.kind in "iuf" for column in columns)
        if numbers and names == tuple(f"f{at}" for at in range(len(names))):  # NumPy's names for unnamed fields
            return fields.from_unnamed(columns, layout)
        return fields.from_named(zip(names, columns, strict=True), layout)
    if array.dtype.kind not in "iuf":
        raise PointNetError(f"holds {array.dtype} values; expected numbers")
    shape = list(array.shape)
    if array.ndim > 2:
        array = array.squeeze() if array.squeeze().ndim > 1 else array.reshape(1, -1)
    if array.ndim == 3 and array.size:
        image = np.moveaxis(array, 0, 2) if len(array) == 3 and array.shape[2] > 10 else array
        if not _is_image(image):
            raise PointNetError(f"has shape {shape}, so it holds many shapes, as a shard does; expected one cloud")
        array = image.reshape(-1, image.shape[2])
    elif array.ndim == 2 and 3 <= len(array) <= 10 < array.shape[1]:  # a channel a row, as in PyTorch and MATLAB
        array = array.T
    if array.ndim != 2 or not array.size or array.shape[1] > _WIDEST:
        raise PointNetError(f"has shape {shape}; expected one cloud with a point a row, [N, 3] or a little wider")
    return fields.from_unnamed(list(array.T), layout, usual)


def _is_image(array: np.ndarray) -> bool:
    """Tells an organised cloud [H, W, C] from a batch [B, N, C]: by a camera's proportions, or else by its order."""
    height, width, depth = array.shape
    if depth > 10:
        return False
    if max(height, width) <= 4 * min(height, width) and width not in (1024, 2048, 4096):
        return True
    rows = np.linspace(0, height - 2, 32).astype(int)
    here, below = (array[rows + step, :, :3].astype(np.float64) for step in (0, 1))

    def distance(other: np.ndarray) -> float:
        lengths = np.linalg.norm(here - other, axis=2)[here.any(axis=2) & other.any(axis=2)]
        return float(np.median(lengths[np.isfinite(lengths)])) if np.isfinite(lengths).any() else np.nan

    return max(distance(below), distance(np.roll(here, 1, axis=1))) < distance(np.roll(here, width // 4, axis=1)) / 2


def read_npy(file: IO[bytes], layout: fields.Layout) -> Scan:
    return from_array(load(file, binary.remaining(file)), layout)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)


def load(file: IO[bytes], size: int) -> np.ndarray:
    """As `np.load`, which would allocate whatever a header asks for before it looks at the file."""
    with decoding("a .npy file"):
        shape, fortran, dtype = read_header(file)
        if dtype.hasobject:
            raise PointNetError("holds pickled Python objects, which are never loaded; save a plain array of numbers")
        values = binary.records(file, dtype, math.prod(shape), "values", size - file.tell())
        return values.reshape(shape, order="F" if fortran else "C")
