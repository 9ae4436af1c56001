"""Wavefront OBJ: vertices, their colours and normals, and faces. Materials and textures are not opened."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from pointnet_tf.data.readers import fields, polygons, text
from pointnet_tf.data.readers.cells import line_error
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.readers.stack import Stack

_AFTER_SLASH = re.compile(r"(?<=\d)/\S*")  # of vertex/texture/normal, only the first matters
_KEYWORD = re.compile(r"#.*|[A-Za-z_]\w*|", re.ASCII)
_USUAL = {"v ", "f ", "vn", "vt"}


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    vertices, normals, faces = Stack(), Stack(), polygons.Faces()
    coloured = True
    with text.Lines(file) as lines:
        for block, starts in _statements(lines):
            if "f " in starts:
                kinds = np.array(starts)
                before = len(vertices) + np.cumsum(kinds == "v ")[kinds == "f "]
                indices, sizes = _arguments(block, starts, "f ")
                relative = indices + np.repeat(before, sizes)  # -1 is the last vertex before the face
                faces.add(np.where(indices < 0, relative, indices - 1), sizes)
            if "vn" in starts and not len(faces):  # a mesh takes its normals from its faces
                normals.add(_leading(*_arguments(block, starts, "vn"), 3))
            if "v " in starts:
                values, widths = _arguments(block, starts, "v ")
                if coloured and (widths < 6).any():  # colours count only if every vertex has one
                    coloured, vertices.array = False, vertices.array[:, :3].copy()
                vertices.add(_leading(values, widths, 6 if coloured else 3))
    named = list(zip(("x", "y", "z", "red", "green", "blue"), vertices.array.T, strict=False))
    if len(normals) == len(vertices):
        named += zip(("nx", "ny", "nz"), normals.array.T, strict=True)
    return faces.attach(fields.from_named(named))


def _statements(lines: text.Lines) -> Iterator[tuple[text.Block, list[str]]]:
    """Blocks with each statement on one line and a space after its keyword, and how each line starts."""
    carried = ""
    for block in lines:
        starts = [line[:2] for line in block.lines]
        if carried or not _USUAL.issuperset(starts) or "\\" in "".join(block.lines):
            for at, line in enumerate(block.lines):
                if carried or "\\" in line or starts[at] not in _USUAL:
                    keyword, *rest = (carried + line).split() or [""]
                    carried = ""
                    if keyword in ("v", "vn", "f", "l", "p") and line.rstrip().endswith("\\"):
                        carried, keyword, rest = " ".join([keyword, *rest])[:-1] + " ", "", []
                    # Free text is harmless. A vertex with a damaged keyword would shift every later index.
                    if not _KEYWORD.fullmatch(keyword) and any(map(str.isdigit, line)):
                        raise line_error(block.first + at, f"expected an OBJ statement, found {line[:40]!r}")
                    block.lines[at] = " ".join([keyword, *rest, "\n"])
                    starts[at] = block.lines[at][:2]
        yield block, starts


def _arguments(block: text.Block, starts: list[str], kind: str) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the statements of one kind, end to end, and how many each has."""
    lines = [line[2:] if start == kind else "" for line, start in zip(block.lines, starts, strict=True)]
    if kind == "f ":
        lines = [_AFTER_SLASH.sub("", line) for line in lines]
    values, widths = text.Block(block.first, lines).ragged()
    # Some exporters write edges as faces of two vertices, but a last line that is unfinished too was cut.
    least = 1 if kind == "f " and lines[-1][-1:] in ("", "\n") else 3
    if len(widths) != starts.count(kind) or (widths < least).any():
        short = (at for at, line in enumerate(lines) if starts[at] == kind and len(line.split("#")[0].split()) < least)
        raise line_error(block.first + next(short, 0), f"expected three or more numbers after {kind.strip()}")
    return values, widths


def _leading(values: np.ndarray, widths: np.ndarray, count: int) -> np.ndarray:
    return values[(np.cumsum(widths) - widths)[:, None] + np.arange(count)]
