"""LAS and LAZ, the survey formats."""

import functools
import struct
from typing import IO

import laspy
import numpy as np

from pointnet_tf.data.readers import binary, crs, fields, names
from pointnet_tf.data.readers.scan import Scan, check_count, cut_short, decoding
from pointnet_tf.data.readers.stack import Stack
from pointnet_tf.errors import PointNetError

_CHUNK_BYTES = 1 << 25
_BACKEND = laspy.LazBackend.Lazrs  # the parallel one allocates whatever a damaged table of chunks says
_RECORD_HEADER_BYTES, _EXTENDED_HEADER_BYTES = 54, 60
_LOW_NOISE, _HIGH_NOISE = 7, 18


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    with decoding("a LAS or LAZ file"):
        size = binary.remaining(file)
        _check_offsets(file, size)
        with laspy.open(file, closefd=False, read_evlrs=False, laz_backend=_BACKEND) as reader:
            header = reader.header
            room = (size - header.offset_to_point_data) // header.point_format.size
            if not header.are_points_compressed and header.point_count > room:
                raise cut_short(header.point_count, room, "points")
            check_count(header.point_count)
            stored = list(header.point_format.dimension_names)
            extras = [name for name in ("intensity", "red", "green", "blue") if name in stored]
            extras += [stored[at] for at in names.locate(stored).get("normal", ())]
            xyz, rest = Stack(), Stack(np.uint16 if extras[-1] in ("intensity", "blue") else np.float32)
            flags = Stack(bool, 2)
            for chunk in reader.chunk_iterator(_CHUNK_BYTES // header.point_format.size):
                xyz.add(np.stack([chunk.x, chunk.y, chunk.z], axis=1))
                rest.add(np.stack([chunk[name] for name in extras], axis=1))
                kind = np.array(chunk.classification)
                flags.add(
                    np.stack([np.array(chunk.withheld, bool), (kind == _LOW_NOISE) | (kind == _HIGH_NOISE)], axis=1)
                )
            if count := header.number_of_evlrs:
                if header.start_of_first_evlr + count * _EXTENDED_HEADER_BYTES > size:
                    raise PointNetError("is cut short: the extended records after its points are missing")
                header.read_evlrs(file)
            units = crs.units([*header.vlrs, *(header.evlrs or ())])
    if len(xyz) != header.point_count:
        raise cut_short(header.point_count, len(xyz), "points")
    scan = fields.from_named(zip(["x", "y", "z", *extras], [*xyz.array.T, *rest.array.T], strict=False))
    scan.fields, scan.up_axis, scan.units, (scan.flagged, scan.noise) = stored, "z", units.per_axis(), flags.array.T
    scan.stored = {name: functools.partial(_read_field, file, name) for name in stored}
    scan.degrees = units.degrees and bool(np.abs(xyz.array[0, :2]).max() <= 360)
    return scan


def _read_field(file: IO[bytes], name: str) -> np.ndarray:
    file.seek(0)
    with decoding("a LAS or LAZ file"), laspy.open(file, closefd=False, laz_backend=_BACKEND) as reader:
        chunks = reader.chunk_iterator(_CHUNK_BYTES // reader.header.point_format.size)
        return np.concatenate([np.array(chunk[name]) for chunk in chunks])


def _check_offsets(file: IO[bytes], size: int) -> None:
    """laspy and lazrs loop and allocate by these numbers unchecked, and a failed allocation ends the process."""
    start = file.read(105)
    if start[:4] != b"LASF":
        raise PointNetError("is not a LAS or LAZ file: it does not start with LASF")
    points_at, record_count, point_format = struct.unpack_from("<IIB", start, 96)
    if points_at > size or record_count * _RECORD_HEADER_BYTES > points_at:
        raise PointNetError("is cut short or damaged: its header promises more than the file holds")
    if point_format & 0x80:
        file.seek(points_at)
        (table_at,) = struct.unpack("<q", file.read(8))
        if table_at == -1:  # written to a stream: the offset is at the end
            file.seek(size - 8)
            (table_at,) = struct.unpack("<q", file.read(8))
        file.seek(table_at if points_at < table_at <= size else size)
        table = file.read(8)
        if len(table) < 8 or struct.unpack("<II", table)[1] > size // 20:
            raise PointNetError("is cut short or damaged: the table of its compressed chunks is missing")
    file.seek(0)
