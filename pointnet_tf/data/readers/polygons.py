"""Lists of varying length, as faces are stored, and the triangles they make."""

import numpy as np

from pointnet_tf.errors import PointNetError


def spans(starts: np.ndarray, sizes: np.ndarray, step: int = 1) -> np.ndarray:
    """The positions start, start + step, ... of every list, end to end."""
    before = np.cumsum(sizes) - sizes
    return np.repeat(starts - before * step, sizes) + np.arange(sizes.sum()) * step


def triangulate(indices: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The vertex indices of polygons, end to end, and their sizes -> [T, 3] fans. Points and lines give none."""
    if len(indices) and not (np.abs(indices).max() < 2**31 and (indices.dtype.kind != "f" or not (indices % 1).any())):
        raise PointNetError("a face has a vertex index that is not a whole number within the file's vertices")
    indices = indices.astype(np.int32, copy=False)
    if (sizes == 3).all():
        return indices.reshape(-1, 3)
    starts, fans = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    second = spans(starts + 1, fans)
    return np.stack([indices[np.repeat(starts, fans)], indices[second], indices[second + 1]], axis=1)
