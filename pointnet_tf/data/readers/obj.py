"""Wavefront OBJ: vertices, their colours and normals, and faces. Materials and textures are not opened."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from pointnet_tf.data.readers import fields, polygons, text
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.readers.stack import Stack

_AFTER_SLASH = re.compile(r"/\S*")  # of vertex/texture/normal, only the first matters
_STATEMENT = re.compile(r"#.*|[A-Za-z_][\w.]*|\x1a|\0+|", re.ASCII)


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    vertices, normals, triangles = Stack(), Stack(), Stack(np.int32)
    coloured = True
    with text.Lines(file) as lines:
        for block in _statements(lines):
            words = [line[:2] for line in block.lines]
            kinds = set(words)
            if "f " in kinds:
                before = len(vertices) + np.cumsum([word == "v " for word in words])
                triangles.add(_faces(_select(block, "f "), before[np.array(words) == "f "]), "triangles")
            if "vn" in kinds and not len(triangles):  # a mesh takes its normals from its faces
                normals.add(_select(block, "vn ").grid(3))
            if "v " in kinds:
                rows = _vertices(_select(block, "v "))
                if coloured and rows.shape[1] == 3:  # colours count only if every vertex has one
                    coloured, vertices.array = False, vertices.array[:, :3].copy()
                vertices.add(rows if coloured else rows[:, :3])
    named = list(zip(("x", "y", "z", "red", "green", "blue"), vertices.array.T, strict=False))
    if len(normals) == len(vertices):
        named += zip(("nx", "ny", "nz"), normals.array.T, strict=True)
    return fields.from_named(named, triangles.array)


def _statements(lines: text.Lines) -> Iterator[text.Block]:
    """Blocks in which each statement is on one line, with one space after its keyword."""
    carried = ""
    for block in lines:
        for at, line in enumerate(block.lines):
            if carried or "\\" in line or not line.startswith(("v ", "f ", "vn ", "vt ")):
                line, carried = carried + line.strip(), ""
                if line.endswith("\\") and line.split()[0] in ("v", "vn", "f", "l", "p"):
                    line, carried = "", line[:-1] + " "
                keyword, *rest = line.split(None, 1) or [""]
                if not _STATEMENT.fullmatch(keyword) and not _is_name(keyword, rest):
                    raise text.line_error(block.first + at, f"expected an OBJ statement, found {line[:40]!r}")
                block.lines[at] = f"{keyword} {''.join(rest)}\n"
        yield block


def _is_name(keyword: str, rest: list[str]) -> bool:
    """Whether an odd line is free text, rather than a vertex or face with a damaged keyword."""
    return not any(character.isdigit() for character in "".join([keyword, *rest]))


def _select(block: text.Block, keyword: str) -> text.Block:
    """The block with those statements' arguments alone, each on the line where it was."""
    lines = [line[len(keyword) :] if line.startswith(keyword) else "" for line in block.lines]
    if any(line.isspace() or not line for line, old in zip(lines, block.lines, strict=True) if old[:2] == keyword):
        at = next(at for at, old in enumerate(block.lines) if old.strip() == keyword.strip())
        raise text.line_error(block.first + at, f"{keyword.strip()} has no numbers after it")
    return text.Block(block.first, lines)


def _vertices(block: text.Block) -> np.ndarray:
    """[rows, 6] if all have colours, else [rows, 3]."""
    values, widths = block.ragged()
    if (wrong := np.flatnonzero(widths < 3)).size:
        raise block.error(wrong[0], f"expected x, y and z, found {widths[wrong[0]]} number(s)")
    return values[(np.cumsum(widths) - widths)[:, None] + np.arange(6 if (widths >= 6).all() else 3)]


def _faces(block: text.Block, vertices_before: np.ndarray) -> np.ndarray:
    block = text.Block(block.first, [_AFTER_SLASH.sub("", line) if "/" in line else line for line in block.lines])
    indices, sizes = block.ragged()
    if len(sizes) != len(vertices_before):
        raise text.line_error(block.first, "a face on this line or after it has no vertices")
    if sizes[-1] < 3 and block.lines[-1][-1:] not in ("", "\n"):
        raise block.error(len(sizes) - 1, "the file is cut short in the middle of a face")
    relative = indices + np.repeat(vertices_before, sizes)  # -1 is the vertex before the face
    return polygons.triangulate(np.where(indices < 0, relative, indices - 1), sizes)
