"""OFF meshes and their kin COFF and NOFF, and ModelNet's, whose counts may be glued to the keyword."""

import re
from itertools import chain
from typing import IO

import numpy as np

from pointnet_tf.data.readers import fields, polygons, text
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.readers.stack import stacked
from pointnet_tf.errors import PointNetError

_HEADER = re.compile(r"(?:(?P<prefix>(?:ST|C|N)*)OFF)?\s*(?P<vertices>\d{1,30})\s+(?P<faces>\d{1,30})(\s+\d+)?", re.I)


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    with text.Lines(file) as lines:
        header = _read_header(lines)
        prefix = (header["prefix"] or "").upper()
        if not int(header["vertices"]):
            raise PointNetError("holds no points")
        blocks = lines.promised(int(header["vertices"]), "vertices")
        first = next(blocks)
        names = ["x", "y", "z", *(["nx", "ny", "nz"] if "N" in prefix else [])]
        width = max(len(next(first.rows())[1].split()), len(names))
        if "C" in prefix and width >= len(names) + 3:
            names += ["red", "green", "blue"]
        vertices = stacked((block.grid(width) for block in chain([first], blocks)), width)
        faces = polygons.Faces()
        for block in lines.promised(int(header["faces"]), "faces"):
            values, widths = block.ragged()  # a face's colour may follow its indices
            ends = np.cumsum(widths)
            faces.add(*block.lists(values, ends - widths, ends))
    return faces.attach(fields.from_named(zip(names, vertices.T, strict=False)))


def _read_header(lines: text.Lines) -> re.Match:
    words: list[str] = []
    while len(words) < 2 and (block := lines.take(1)).lines:
        words += [content for _, content in block.rows()]
        if header := _HEADER.fullmatch(" ".join(words)):
            return header
    raise PointNetError(f"expected OFF and the counts of vertices and faces, found {' '.join(words)[:60]!r}")
