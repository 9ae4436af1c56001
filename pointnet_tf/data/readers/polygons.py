"""Lists of varying length, as faces are stored, and the triangles they make."""

import dataclasses

import numpy as np

from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.readers.stack import Stack
from pointnet_tf.errors import PointNetError

_POLYGONS_AT_ONCE = 8192


def spans(starts: np.ndarray, sizes: np.ndarray, step: int = 1) -> np.ndarray:
    """The positions start, start + step, ... of every list, end to end."""
    before = np.cumsum(sizes) - sizes
    return np.repeat(starts - before * step, sizes) + np.arange(sizes.sum()) * step


class Faces:
    """Splits polygons as fans while a file is read, and splits the concave ones again once the vertices are known."""

    def __init__(self) -> None:
        self._triangles = Stack(np.int32)
        self._fans: list[tuple[int, np.ndarray]] = []  # for a run of polygons: its first triangle, and triangles each

    def __len__(self) -> int:
        return len(self._triangles)

    def add(self, indices: np.ndarray, sizes: np.ndarray) -> None:
        """Takes the vertex indices of polygons, end to end, and their sizes. Points and lines give no triangle."""
        if len(indices) and not (
            np.abs(indices).max() < 2**31 and (indices.dtype.kind != "f" or not (indices % 1).any())
        ):
            raise PointNetError("a face has a vertex index that is not a whole number within the file's vertices")
        if (sizes == 3).all():
            self._triangles.add(indices.reshape(-1, 3), "triangles")
            return
        all_starts = np.cumsum(sizes) - sizes
        for at in range(0, len(sizes), _POLYGONS_AT_ONCE):
            run = slice(at, at + _POLYGONS_AT_ONCE)
            starts, fans = all_starts[run], np.maximum(sizes[run] - 2, 0)
            if fans.any():
                second = spans(starts + 1, fans)
                self._fans.append((len(self), fans[fans > 0].astype(np.int32)))
                corners = [indices[np.repeat(starts, fans)], indices[second], indices[second + 1]]
                self._triangles.add(np.stack(corners, axis=1), "triangles")

    def attach(self, scan: Scan) -> Scan:
        """The scan with these faces as its triangles."""
        scan = dataclasses.replace(scan, triangles=self._triangles.array)  # which checks the indices
        for first, fans in self._fans:
            _split_concave(self._triangles.array[first : first + fans.sum()], fans, scan.channels["xyz"])
        return scan


def _split_concave(triangles: np.ndarray, fans: np.ndarray, xyz: list[np.ndarray]) -> None:
    """Replaces, in place, each fan that leaves its polygon: one of its triangles then faces the other way."""
    corners = np.ascontiguousarray(triangles.T, np.intp)
    edges = [np.subtract(values[1:], values[0], dtype=np.float64) for values in (axis[corners] for axis in xyz)]
    areas = np.array(
        [u[0] * v[1] - u[1] * v[0] for u, v in zip(edges[1:] + edges[:1], edges[2:] + edges[:2], strict=True)]
    )
    starts = np.cumsum(fans) - fans
    agrees = (areas[:, 1:] * areas[:, :-1]).sum(axis=0) > 0
    agrees[starts[1:] - 1] = True
    if agrees.all():  # every triangle faces as the next one in its fan does
        return
    normals = np.add.reduceat(areas, starts, axis=1)
    facing = np.minimum.reduceat((areas * np.repeat(normals, fans, axis=1)).sum(axis=0), starts)
    concave = facing < -1e-6 * (normals**2).sum(axis=0)  # rounding may reverse a triangle along a straight edge

    quads = starts[concave & (fans == 2)]  # these only need the other diagonal
    (a, b, c), d = triangles[quads].T, triangles[quads + 1, 2]
    triangles[quads], triangles[quads + 1] = np.stack([b, c, d], axis=1), np.stack([b, d, a], axis=1)
    for polygon in np.flatnonzero(concave & (fans > 2)):
        _clip_ears(triangles[starts[polygon] :][: fans[polygon]], normals[:, polygon], xyz)


def _clip_ears(fan: np.ndarray, normal: np.ndarray, xyz: list[np.ndarray]) -> None:
    import mapbox_earcut

    outline, across = np.append(fan[0, :2], fan[:, 2]), np.abs(normal).argmax()
    flat = np.stack([xyz[(across + step) % 3][outline] for step in (1, 2)], axis=1).astype(np.float64)
    ears = mapbox_earcut.triangulate_float64(flat - flat[0], np.array([len(flat)], np.uint32)).reshape(-1, 3)
    u, v = flat[ears[:, 1]] - flat[ears[:, 0]], flat[ears[:, 2]] - flat[ears[:, 0]]
    if (u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]).sum() * normal[across] < 0:
        ears = ears[:, ::-1]
    fan[:] = outline[0]  # vertices along a straight edge leave spare triangles, which have no area
    fan[: len(ears)] = outline[ears]
