"""Writes one cloud in every format that holds points, as other tools would."""

from pathlib import Path

import laspy
import numpy as np
from pypcd4 import Encoding, PointCloud

from pointnet_tf.data import clouds
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import naming
from pointnet_tf.geometry import sampling

_PLY_TYPES = {"f8": "double", "f4": "float", "u1": "uchar", "u2": "ushort"}


def write_and_read(folder: Path, name: str, content: str | bytes, layout: tuple[str, ...] = ()) -> Scan:
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    with naming(name):
        return clouds.read_scan(folder / name, layout)


def values(scan: Scan, channel: str = "xyz") -> np.ndarray:
    return sampling.gather(scan.channels[channel], slice(None))


def ply_header(encoding: str, records: np.ndarray, more: str = "") -> bytes:
    properties = "".join(f"property {_PLY_TYPES[records.dtype[name].str[1:]]} {name}\n" for name in records.dtype.names)
    return f"ply\nformat {encoding} 1.0\nelement vertex {len(records)}\n{properties}{more}end_header\n".encode()


def write_las(path: Path, xyz: np.ndarray, **dimensions: np.ndarray) -> None:
    header = laspy.LasHeader(point_format=2 if "red" in dimensions else 0)
    header.offsets = xyz.min(axis=0)
    header.scales = np.full(3, np.ptp(xyz, axis=0).max() / 1e9)
    las = laspy.LasData(header)
    las.x, las.y, las.z = xyz.T
    for name, column in dimensions.items():
        las[name] = column
    las.write(path)


def write_every_format(folder: Path, xyz: np.ndarray, rgb: np.ndarray | None = None) -> list[Path]:
    """Saves [N, 3] points, and [N, 3] colours as uint8 or in 0..1, and returns the files.

    Coordinates stay float64. A .bin can only be float32, so it is left out where that would move the points.
    Files with no header have the columns xyz,rgb; a .bin without colours is KITTI's.
    """
    folder.mkdir(parents=True, exist_ok=True)
    xyz = np.asarray(xyz, np.float64)
    colours = np.empty((len(xyz), 0), np.uint8) if rgb is None else np.asarray(rgb)
    if colours.dtype.kind == "f":
        colours = np.round(colours * 255)
    colours = colours.astype(np.uint8)
    table = np.hstack([xyz, colours])
    names = ["x", "y", "z", "red", "green", "blue"][: table.shape[1]]
    records = np.rec.fromarrays([*xyz.T, *colours.T], names=names)
    paths = []

    def new(name: str) -> Path:
        paths.append(folder / name)
        return paths[-1]

    def rows(numbers: np.ndarray, separator: str = " ", start: str = "") -> str:
        return "".join(start + separator.join(f"{value:.17g}" for value in row) + "\n" for row in numbers.tolist())

    new("text.ply").write_bytes(ply_header("ascii", records) + rows(table).encode())
    for encoding, order in (("little", "<"), ("big", ">")):
        body = records.astype(records.dtype.newbyteorder(order)).tobytes()
        new(f"{encoding}.ply").write_bytes(ply_header(f"binary_{encoding}_endian", records) + body)

    packed = [] if rgb is None else [(colours @ [1 << 16, 1 << 8, 1]).astype(np.uint32)]
    fields = ("x", "y", "z", "rgb")[: 3 + len(packed)]
    pcd = PointCloud.from_points([*xyz.T, *packed], fields, (*[np.float64] * 3, np.uint32)[: len(fields)])
    pcd.save(new("binary.pcd"), Encoding.BINARY)
    pcd.save(new("compressed.pcd"), Encoding.BINARY_COMPRESSED)
    new("text.pcd").write_text(pcd.metadata.compose_header(Encoding.ASCII) + rows(np.column_stack([xyz, *packed])))

    wide = {name: column.astype(np.uint16) * 257 for name, column in zip(names[3:], colours.T, strict=True)}
    write_las(new("cloud.las"), xyz, **wide)
    write_las(new("cloud.laz"), xyz, **wide)

    new("cloud.off").write_text(f"{'' if rgb is None else 'C'}OFF\n{len(xyz)} 0 0\n{rows(table)}")
    new("cloud.obj").write_text(rows(np.hstack([xyz, colours / 255]), start="v "))
    new("cloud.xyz").write_text(rows(table))
    new("cloud.txt").write_text(rows(table, "\t"))
    new("cloud.pts").write_text(f"{len(xyz)}\n{rows(table)}")
    new("cloud.csv").write_text(",".join(names) + "\n" + rows(table, ","))
    np.save(new("cloud.npy"), table)
    np.savez(new("cloud.npz"), points=xyz, **({} if rgb is None else {"colors": colours}))
    if np.abs(xyz).max() < 10 * np.ptp(xyz, axis=0).max():
        np.hstack([xyz, np.zeros((len(xyz), 1)) if rgb is None else colours]).astype("<f4").tofile(new("cloud.bin"))
    return paths
