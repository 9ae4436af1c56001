"""PCD, the Point Cloud Library's format: text, binary or compressed."""

import struct
from typing import IO

import lzf
import numpy as np

from pointnet_tf.data.readers import binary, fields, text
from pointnet_tf.data.readers.scan import Scan, check_count, check_size, cut_short, decoding
from pointnet_tf.data.readers.stack import stacked
from pointnet_tf.errors import PointNetError

_MOST_VALUES_A_POINT = 10_000


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    header = binary.header(file, "DATA")
    with decoding("a PCD file"):
        names, types, count, encoding = parse_header(header)
    check_count(count)
    if count < 1:
        raise PointNetError("holds no points")
    if encoding == "ascii":
        *starts, width = np.cumsum([0, *(dtype.shape[0] for dtype in types)]).tolist()
        with text.Lines(file, len(header)) as lines:
            table = stacked((block.grid(width) for block in lines.promised(count, "points")), width)
        parts = zip(names, np.split(table, starts[1:], axis=1), types, strict=True)
        columns = [text.as_declared(name, values, dtype.base) for name, values, dtype in parts]
    elif encoding == "binary":
        records = binary.records(file, np.dtype([("", dtype) for dtype in types]), count, "points")
        columns = [records[name] for name in records.dtype.names or ()]
    elif encoding == "binary_compressed":
        with decoding("a PCD file"):
            columns = decompress(file, types, count)
    else:
        raise PointNetError(f"its DATA is {encoding[:40]!r}; expected ascii, binary or binary_compressed")
    return fields.from_named(zip(names, columns, strict=True), layout)


def parse_header(header: list[str]) -> tuple[list[str], list[np.dtype], int, str]:
    """The fields' names and types, the number of points and the encoding. Older versions leave entries out."""
    entries = {words[0].upper(): words[1:] for line in header if (words := line.split(" # ")[0].split())}
    names, encoding = entries.get("FIELDS") or entries.get("COLUMNS"), entries["DATA"][0].lower()
    if not names or not {"POINTS", "WIDTH"} & entries.keys():
        raise PointNetError("is not a PCD file: its header needs FIELDS and POINTS")
    is_text = encoding == "ascii"
    for key, default in (("COUNT", "1"), ("SIZE", "4" if is_text else ""), ("TYPE", "F" if is_text else "")):
        if len(entries.setdefault(key, default.split() * len(names))) != len(names):
            raise PointNetError(f"its header has {len(names)} FIELDS and {len(entries[key])} values of {key}")
    if sum(map(int, entries["COUNT"])) > _MOST_VALUES_A_POINT:
        raise PointNetError(f"its header gives a point more than {_MOST_VALUES_A_POINT:,} values")
    types = []
    for name, kind, size, count in zip(names, entries["TYPE"], entries["SIZE"], entries["COUNT"], strict=True):
        if kind.upper() + size not in ("F2", "F4", "F8", "I1", "I2", "I4", "I8", "U1", "U2", "U4", "U8"):
            raise PointNetError(f"its field {name} has TYPE {kind} and SIZE {size}, which is no kind of number")
        types.append(np.dtype((f"<{kind.lower()}{size}", (int(count),))))
    if "POINTS" in entries:
        return names, types, int(entries["POINTS"][0]), encoding
    return names, types, int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0]), encoding


def decompress(file: IO[bytes], types: list[np.dtype], count: int) -> list[np.ndarray]:
    """A compressed file holds one field after another."""
    *starts, point_size = np.cumsum([0, *(dtype.itemsize for dtype in types)]).tolist()
    packed, unpacked = struct.unpack("<II", file.read(8))
    if packed > binary.remaining(file):
        raise cut_short(packed, binary.remaining(file), "compressed bytes")
    if unpacked != count * point_size:
        raise cut_short(count, unpacked // point_size, "points")
    check_size(unpacked)
    data = lzf.decompress(file.read(packed), unpacked)
    return [
        np.ndarray((count, *dtype.shape), dtype.base, data, start * count)
        for dtype, start in zip(types, starts, strict=True)
    ]
