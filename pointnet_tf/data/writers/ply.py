"""PLY: a file again with labels, or new points for other tools to open."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pointnet_tf.data.readers import binary, ply, text
from pointnet_tf.data.writers import Labels, records
from pointnet_tf.errors import PointNetError

_TYPES = {"f8": "double", "u1": "uchar", "i4": "int"}


def write(source: Path, output: Path, labels: Labels) -> None:
    with source.open("rb") as file, output.open("wb") as written:
        is_text, elements = ply.parse_header(binary.header(file, "end_header"))
        body, place = file.tell(), [element.name for element in elements].index("vertex")
        vertex, before = elements[place], [element for element in elements[:place] if element.properties]
        if any(known.count_dtype for known in vertex.properties):
            raise PointNetError("its vertices have lists, so it cannot be written again; write a .labels file instead")
        at = [*(known.name for known in vertex.properties), labels.field].index(labels.field)
        file.seek(0)
        header = file.read(body).splitlines(keepends=True)
        if not labels.exists:
            ends = [number for number, line in enumerate(header) if line.split()[:1] in ([b"element"], [b"end_header"])]
            header.insert(
                ends[place + 1], f"property int {labels.field}".encode() + re.sub(rb"[^\r\n]", b"", header[0])
            )
        written.write(b"".join(header))
        order = ">" if any(b"binary_big_endian" in line for line in header) else "<"
        codes = labels.as_type(vertex.properties[at].dtype if labels.exists else np.dtype(f"{order}i4"))
        if is_text:
            with text.Lines(file) as lines:
                numbers = [number for block in lines for number, _ in block.rows()][sum(one.size for one in before) :]
            file.seek(body)
            records.write_lines(file, written, zip(numbers, labels.as_text(), strict=False), " ", at, True)
            return
        for element in (element for element in before if element.size):
            ply.read_binary(file, element)
        start, sizes = file.tell(), [known.dtype.itemsize for known in vertex.properties]
        file.seek(body)
        written.write(file.read(start - body))
        written.write(records.with_bytes(file.read(sum(sizes) * vertex.size), codes, sum(sizes[:at])))
        shutil.copyfileobj(file, written)


def write_points(
    path: Path,
    xyz: Any,
    others: Mapping[str, np.ndarray] | None = None,
    triangles: np.ndarray | None = None,
    comment: str = "labelled by pointnet-tf",
) -> None:
    """Three [N] columns, as doubles, which keep survey-sized offsets."""
    columns = {**{axis: np.asarray(values, "<f8") for axis, values in zip("xyz", xyz, strict=True)}, **(others or {})}
    header = ["ply", "format binary_little_endian 1.0", f"comment {comment}", f"element vertex {len(columns['x'])}"]
    header += [f"property {_TYPES[values.dtype.str[1:]]} {name}" for name, values in columns.items()]
    if triangles is not None:
        header += [f"element face {len(triangles)}", "property list int int vertex_indices"]
    with path.open("wb") as file:
        file.write("\n".join([*header, "end_header", ""]).encode())
        np.rec.fromarrays(list(columns.values())).tofile(file)
        if triangles is not None:
            np.insert(triangles, 0, 3, axis=1).astype("<i4").tofile(file)
