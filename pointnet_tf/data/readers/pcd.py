"""PCD, the Point Cloud Library's format: text, binary or compressed."""

import struct
from typing import IO

from pypcd4 import Encoding, MetaData, PointCloud

from pointnet_tf.data.readers import binary, fields, text
from pointnet_tf.data.readers.scan import Scan, check_count, check_size, cut_short, decoding
from pointnet_tf.data.readers.stack import stacked
from pointnet_tf.errors import PointNetError

_MOST_VALUES_A_POINT = 10_000


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    header = binary.header(file, "DATA")
    with decoding("a PCD file"):
        meta = _parse_header(header)
        dtype = meta.build_dtype()
    check_count(meta.points)
    if not meta.points:
        raise PointNetError("holds no points")
    names = ["_" if name[0] == "#" else name for name in dtype.names or ()]  # pypcd4 names padding at random
    if meta.data == Encoding.ASCII:
        with text.Lines(file, len(header)) as lines:
            table = stacked((block.grid(len(names)) for block in lines.promised(meta.points, "points")), len(names))
        return fields.from_named(
            (name, text.as_declared(name, table[:, at], dtype[at])) for at, name in enumerate(names)
        )
    if meta.data == Encoding.BINARY:
        records = binary.records(file, dtype, meta.points, "points")
    else:
        with decoding("a PCD file"):
            packed, unpacked = struct.unpack("<II", file.read(8))
            if packed > binary.remaining(file):
                raise cut_short(packed, binary.remaining(file), "compressed bytes")
            if unpacked != meta.points * dtype.itemsize:
                raise cut_short(meta.points, unpacked // dtype.itemsize, "points")
            check_size(unpacked)
            file.seek(0)
            records = PointCloud.from_fileobj(file).pc_data  # type: ignore[arg-type]
    return fields.from_named(zip(names, (records[name] for name in records.dtype.names or ()), strict=True))


def _parse_header(header: list[str]) -> MetaData:
    """Fills in what older versions of the format leave out, since pypcd4 knows only the last."""
    entries = {words[0].upper(): words[1:] for line in header if (words := line.split())}
    entries.pop("VERSION", None)
    names = entries.setdefault("FIELDS", entries.get("COLUMNS", []))
    if not names or not {"POINTS", "WIDTH"} & entries.keys():
        raise PointNetError("is not a PCD file: its header needs FIELDS and POINTS")
    is_text = entries["DATA"] == ["ascii"]
    for key, default in (("COUNT", "1"), ("SIZE", "4" if is_text else ""), ("TYPE", "F" if is_text else "")):
        if len(entries.setdefault(key, default.split() * len(names))) != len(names):
            raise PointNetError(f"its header has {len(names)} FIELDS and {len(entries[key])} values of {key}")
    if sum(map(int, entries["COUNT"])) > _MOST_VALUES_A_POINT:
        raise PointNetError(f"its header gives a point more than {_MOST_VALUES_A_POINT:,} values")
    entries.setdefault("WIDTH", entries.get("POINTS", []))
    entries.setdefault("POINTS", [str(int(entries["WIDTH"][0]) * int(entries.get("HEIGHT", ["1"])[0]))])
    return MetaData.parse_header([" ".join([key, *values]) for key, values in entries.items()])
