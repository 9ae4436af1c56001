"""STL, binary or text. Each triangle has its own three vertices."""

from typing import IO

import numpy as np

from pointnet_tf.data.readers import binary, fields, text
from pointnet_tf.data.readers.scan import Scan, check_count
from pointnet_tf.data.readers.stack import Stack
from pointnet_tf.errors import PointNetError

_HEADER_BYTES = 84
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    size, start = binary.remaining(file), file.read(512)
    count = int.from_bytes(start[80:_HEADER_BYTES], "little")
    # A binary file may start with "solid" too, but its count, being under 2^24, has a zero byte.
    if size != _HEADER_BYTES + count * _TRIANGLE.itemsize and b"solid" in start.lower() and b"\0" not in start[:84]:
        file.seek(0)
        vertices = _read_text(file)
    elif size < _HEADER_BYTES:
        raise PointNetError("is cut short or not an STL file")
    else:
        file.seek(_HEADER_BYTES)
        check_count(min(3 * count, size // 16))
        vertices = binary.records(file, _TRIANGLE, count, "triangles")["corners"].reshape(-1, 3)
    return Scan({"xyz": list(vertices.T)}, ["x", "y", "z"], np.arange(len(vertices), dtype=np.int32).reshape(-1, 3))


def _read_text(file: IO[bytes]) -> np.ndarray:
    vertices, facets, last = Stack(), 0, ""
    with text.Lines(file) as lines:
        for block in lines:
            stripped = [line.lstrip().lower() for line in block.lines]
            vertices.add(
                text.Block(block.first, [line[6:] if line[:6] == "vertex" else "" for line in stripped]).grid(3)
            )
            facets += sum(line[:5] == "facet" for line in stripped)
            last = next((line for line in reversed(stripped) if line[:1].isalpha()), last)
    if not last.replace(" ", "").startswith("endsolid"):
        raise PointNetError("is cut short: it does not end with endsolid")
    if len(vertices) != 3 * facets:
        raise PointNetError(f"has {len(vertices):,} vertices for {facets:,} facets; expected three each")
    return vertices.array
