"""Each format's ordinary variety, and what is refused."""

import re
import struct
import zipfile
from functools import partial

import laspy
import numpy as np
import pytest
from cloud_files import ply_header, values, write_and_read, write_every_format

from pointnet_tf.data import clouds
from pointnet_tf.data.readers import scan as scan_module
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry import sampling

RNG = np.random.default_rng(0)
XYZ = RNG.normal(size=(240, 3)) * [5, 3, 1]
RGB = RNG.integers(0, 256, (240, 3), dtype=np.uint8)
CORNERS = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]]
CORNER_LINES = "".join(f"{x} {y} {z}\n" for x, y, z in CORNERS)
TRIANGLES = [[0, 1, 2], [0, 2, 3], [0, 1, 4]]  # a quad and a triangle
VERTEX = "element vertex 5\nproperty float x\nproperty float y\nproperty float z\n"
FACE = "element face 2\nproperty list uchar int vertex_indices\n"


@pytest.fixture
def read(tmp_path):
    return partial(write_and_read, tmp_path)


def uneven_ply(order, faces_first, line_end="\n"):
    face = "element face 2\nproperty uchar flag\nproperty list uchar int vertex_indices\nproperty list uint float uv\n"
    faces = struct.pack(f"{order}BB4iI2f", 7, 4, 0, 1, 2, 3, 2, 0.5, 0.5) + struct.pack(
        f"{order}BB3iI", 7, 3, 0, 1, 4, 0
    )
    vertices = np.array(CORNERS, f"{order}f4").tobytes()
    encoding = "binary_little_endian" if order == "<" else "binary_big_endian"
    header = f"ply\nformat {encoding} 1.0\n{face + VERTEX if faces_first else VERTEX + face}end_header\n"
    return header.replace("\n", line_end).encode() + (faces + vertices if faces_first else vertices + faces)


def binary_stl(start=b""):
    corners = np.array(CORNERS, "<f4")[TRIANGLES]
    return (
        start.ljust(80) + struct.pack("<I", 3) + b"".join(bytes(12) + three.tobytes() + bytes(2) for three in corners)
    )


def text_stl():
    loops = ["".join("  vertex {} {} {}\n".format(*CORNERS[at]) for at in triangle) for triangle in TRIANGLES]
    facets = "".join(f"facet normal 0 0 1\n outer loop\n{loop} endloop\nendfacet\n" for loop in loops)
    return f"solid vertex\n{facets}endsolid vertex\n"


OBJ_VERTICES = "".join(f"v {line}\n" for line in CORNER_LINES.splitlines())
MESHES = {
    "text.ply": f"ply\nformat ascii 1.0\ncomment é\n{VERTEX}{FACE}end_header\n{CORNER_LINES}4 0 1 2 3\n\n3 0 1 4\n",
    "little.ply": uneven_ply("<", False),
    "big.ply": uneven_ply(">", True),
    "crlf.ply": uneven_ply("<", False, "\r\n"),
    "cr.ply": uneven_ply("<", True, "\r"),
    "plain.off": f"# a comment\nOFF\n\n5 2 0\n{CORNER_LINES}4 0 1 2 3 255 0 0\n3 0 1 4 # last\n",
    "glued.off": f"OFF5 2 0\n{CORNER_LINES}4 0 1 2 3\n3 0 1 4\n",
    "bom.OFF": f"\ufeffOFF 5 2 0\n{CORNER_LINES}4 0 1 2 3\n3 0 1 4".replace("\n", "\r\n"),
    "slashes.obj": f"mtllib C:\\a b.mtl\n{OBJ_VERTICES}vt 0 0\nvn 0 0 1\ng a\nf 1/1/1 2/1/1 3//1 4/1\nl 1 2\nf 1 2 5\n",
    "relative.obj": f"{OBJ_VERTICES}  f\t-5 -4 \\\n -3 -2\nf 1 2\nf 1 2 -1 # last\nv 9 9 9 1\n",
    "binary.stl": binary_stl(),
    "solid.stl": binary_stl(b"solid made by a CAD tool") + bytes(3),
    "text.stl": text_stl(),
    "upper.stl": text_stl().upper(),
}


@pytest.mark.parametrize("name", MESHES)
def test_meshes_give_the_same_triangles(read, name):
    scan = read(name, MESHES[name])
    np.testing.assert_array_equal(values(scan)[scan.triangles], np.array(CORNERS)[TRIANGLES])


def test_ply_triangle_strips_keep_their_orientation(read):
    strips = "element tristrips 1\nproperty list int int vertex_indices\n"
    scan = read("a.ply", f"ply\nformat ascii 1.0\n{VERTEX}{strips}end_header\n{CORNER_LINES}8 0 1 3 2 -1 0 1 4\n")
    areas = sampling.area_vectors(values(scan)[scan.triangles])
    np.testing.assert_array_equal(areas, [[0, 0, 1], [0, 0, 1], [0, -1, 0]])


def test_binary_body_may_start_with_a_line_feed(read):
    records = np.rec.fromarrays([[10]] * 3, dtype=[(axis, "u1") for axis in "xyz"])
    for line_end in (b"\n", b"\r", b"\r\n"):
        content = ply_header("binary_little_endian", records).replace(b"\n", line_end) + records.tobytes()
        np.testing.assert_array_equal(values(read("a.ply", content)), [[10, 10, 10]])


@pytest.mark.parametrize("rgb", [None, RGB], ids=["plain", "coloured"])
def test_every_format_holds_the_same_points(tmp_path, rgb):
    paths = write_every_format(tmp_path, XYZ, rgb)
    assert {path.suffix for path in paths} >= {".ply", ".pcd", ".laz", ".off", ".obj", ".csv", ".npz", ".bin"}
    for path in paths:
        scan = clouds.read_scan(path, () if rgb is None else ("xyz", "rgb"))
        np.testing.assert_allclose(values(scan), XYZ, atol=1e-6, err_msg=path.name)
        if rgb is not None:
            scale = {".las": 257.0, ".laz": 257.0, ".obj": 1 / 255}.get(path.suffix, 1)
            np.testing.assert_allclose(values(scan, "rgb"), RGB * scale)


@pytest.mark.parametrize("blanks", [" ", " \t  "])
def test_long_text_reads_as_short_text_does(read, blanks):
    xyz = np.random.default_rng(1).normal(size=(50_000, 3))
    lines = [blanks[1:] + blanks.join(map(repr, row)) + blanks[1:] for row in xyz.tolist()]
    np.testing.assert_array_equal(values(read("a.off", "OFF\n50000 0 0\n" + "\n".join(lines))), xyz)
    np.testing.assert_array_equal(values(read("a.obj", "v " + "\nv ".join(lines))), xyz)
    lines[40_000] = "1 2 3x"
    with pytest.raises(PointNetError, match=r"line 40003: .*'3x'"):
        read("a.off", "OFF\n50000 0 0\n" + "\n".join(lines))


def test_old_pcd_with_padding_and_a_packed_colour(read):
    packed = float(np.array(0x4A102030, "u4").view("f4"))
    header = "VERSION .5\nFIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 2 1\nWIDTH 2\nHEIGHT 1\n"
    scan = read("a.pcd", f"{header}DATA ascii\n1 2 3 0 0 {packed}\nnan nan nan 0 0 0\n")
    assert values(scan, "rgb")[0].tolist() == [0x10, 0x20, 0x30]
    assert scan.finite().tolist() == [True, False]


def test_noff_and_obj_point_clouds_have_normals(read):
    assert values(read("a.off", "CNOFF\n1 0\n1 2 3 0 0 1 9 8 7 255\n"), "normal").tolist() == [[0, 0, 1]]
    assert values(read("a.off", "CNOFF\n1 0\n1 2 3 0 0 1 9 8 7 255\n"), "rgb").tolist() == [[9, 8, 7]]
    assert values(read("a.obj", "vn 0 1 0\nv 1 2 3\n"), "normal").tolist() == [[0, 1, 0]]


def test_las_in_degrees_keeps_its_proportions(tmp_path):
    degrees = XYZ / [111_195 / 2, 111_195, 1] + [10, 60, 0]
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.offsets, header.scales = [10, 60, 0], [1e-10, 1e-10, 1e-5]
    header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('GEOGCS["WGS 84"]'))
    las = laspy.LasData(header)
    las.x, las.y, las.z = degrees.T
    las.write(tmp_path / "a.las")
    np.testing.assert_allclose(clouds.load_cloud(tmp_path / "a.las", 32), clouds.load_cloud(XYZ, 32), atol=1e-4)


@pytest.mark.parametrize(
    "array",
    [
        XYZ.T,
        XYZ[None],
        np.asfortranarray(XYZ),
        XYZ.astype(">f8"),
        np.c_[:240, XYZ],
        XYZ.reshape(12, 20, 3),
        XYZ.T.reshape(3, 12, 20),
        np.rec.fromarrays(XYZ.T),
    ],
)
def test_array_layouts(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez_compressed(tmp_path / "a.npz", array)
    for source in (array, tmp_path / "a.npy", tmp_path / "a.npz"):
        np.testing.assert_array_equal(values(clouds.read_scan(source)), XYZ)


def test_npz_keys(tmp_path):
    np.savez(tmp_path / "a.npz", label=3, **dict(zip("xyzRGB", [*XYZ.T, *RGB.T], strict=True)))
    np.testing.assert_array_equal(values(clouds.read_scan(tmp_path / "a.npz"), "rgb"), RGB)
    np.savez(tmp_path / "b.npz", vertices=CORNERS, faces=TRIANGLES)
    assert clouds.read_scan(tmp_path / "b.npz").triangles.tolist() == TRIANGLES
    np.savez(tmp_path / "c.npz", first=XYZ, second=XYZ)
    with pytest.raises(PointNetError, match="first, second"):
        clouds.read_scan(tmp_path / "c.npz")


@pytest.mark.parametrize("array", [np.zeros((4, 50, 3)), np.zeros(9), np.zeros((50, 2)), np.zeros((0, 3)), [["a"] * 3]])
def test_arrays_that_are_not_one_cloud(array):
    with pytest.raises(PointNetError, match=r"^array: (has|holds)"):
        clouds.load_cloud(array, 8)


def test_pickles_are_never_loaded(tmp_path):
    class Trap:
        def __reduce__(self):
            return (tmp_path / "sprung").touch, ()

    np.save(tmp_path / "a.npy", np.array([Trap()]))
    np.savez(tmp_path / "a.npz", points=np.array([Trap()]))
    for name in ("a.npy", "a.npz"):
        with pytest.raises(PointNetError, match="pickled"):
            clouds.load_cloud(tmp_path / name, 8)
    assert not (tmp_path / "sprung").exists()


def float32(*columns):
    return np.column_stack(columns).astype("<f4").tobytes()


UNIT = XYZ / np.linalg.norm(XYZ, axis=1, keepdims=True)
SHADE = RGB[:, 0] / 255


@pytest.mark.parametrize(
    ("name", "content", "layout"),
    [
        ("a.bin", float32(XYZ), ()),
        ("a.bin", float32(XYZ, SHADE), ()),
        ("a.bin", float32(XYZ, SHADE), ("xyz",)),
        ("a.bin", float32(XYZ, RGB), ("xyz", "rgb")),
        ("a.bin", float32(XYZ, SHADE, RGB[:, 1]), ("xyz", "intensity", "skip")),
        ("a.pcd.bin", float32(XYZ, SHADE, RGB[:, 1]), ("xyz", "intensity")),
    ],
    ids=range(6),
)
def test_bin_widths(read, name, content, layout):
    np.testing.assert_allclose(values(read(name, content, layout)), XYZ, rtol=1e-6)


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        (float32(XYZ, RGB), (), "6 columns"),
        (float32(UNIT * SHADE[:, None], UNIT), ("xyz",), "6 columns"),
        (float32(XYZ, SHADE), ("xyz", "rgb"), "every 4 columns"),
        (float32(XYZ, SHADE)[:-12], (), "cut short"),
        (XYZ.tobytes(), (), "float32"),
    ],
    ids=range(5),
)
def test_doubtful_bin_is_refused(read, content, layout, message):
    with pytest.raises(PointNetError, match=message):
        read("a.bin", content, layout)


def test_empty_and_truncated_files(tmp_path, read):
    uncounted = {".obj", ".xyz", ".txt", ".csv", ".bin"}  # nothing in these says how long they should be
    files = {path.name: path.read_bytes() for path in write_every_format(tmp_path / "whole", XYZ)}
    files |= {"binary.stl": binary_stl(), "text.stl": text_stl().encode(), "mesh.ply": uneven_ply("<", False)}
    for name, content in files.items():
        with pytest.raises(PointNetError, match=f"{name}: is empty"):
            read(name, b"")
        for share in () if name[-4:] in uncounted else (0.01, 0.3, 0.6, 0.95):
            with pytest.raises(PointNetError, match=name):
                read(name, content[: int(len(content) * share)])


@pytest.mark.parametrize("count", [b"40000000", b"4000000000000"])
def test_headers_that_promise_too_much(tmp_path, read, count):
    for path in write_every_format(tmp_path / "whole", XYZ):
        content = path.read_bytes()
        if path.suffix in (".las", ".laz"):
            content = content[:107] + struct.pack("<I", min(int(count), 2**32 - 1)) + content[111:]
        elif path.suffix == ".npy":
            content = content.replace(b"(240, 3), }" + b" " * (len(count) - 3), b"(%s, 3), }" % count)
        elif path.suffix in (".ply", ".pcd", ".off", ".pts"):
            content = re.sub(rb"(vertex |POINTS |WIDTH |OFF\n|^)240\b", rb"\g<1>" + count, content)
        else:
            continue
        with pytest.raises(PointNetError, match=r"cut short|limit"):
            read(path.name, content)


def test_size_limits(tmp_path, monkeypatch):
    paths = write_every_format(tmp_path, XYZ)
    monkeypatch.setattr(scan_module, "MAX_POINTS", 239)
    for path in paths:
        with pytest.raises(PointNetError, match="limit is 239"):
            clouds.load_cloud(path, 8)
    monkeypatch.setattr(scan_module, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("points.npy", bytes(10_001))
    for name in ("bomb.npz", "cloud.xyz"):
        with pytest.raises(PointNetError, match="limit is 10,000"):
            clouds.load_cloud(tmp_path / name, 8)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.off", "OFF\n2 0 0\n1 2 3\n1 \x002 3\n", "line 4: expected a number"),
        ("a.off", f"OFF\n5 1 0\n{CORNER_LINES}3 0 1 5\n", "not among the file's 5"),
        ("a.off", f"OFF\n5 1 0\n{CORNER_LINES}3 0 1\n", "line 8: expected a count"),
        ("a.off", "<html>\n<body>\n", "expected OFF"),
        ("a.obj", "v 1 2 3\nv 1 2\n", "line 2"),
        ("a.obj", "v 1 2 3\n\x01v 1 2 3\n", "line 2"),
        ("a.obj", f"{OBJ_VERTICES}f 0 1 2\n", "not among"),
        ("a.obj", f"{OBJ_VERTICES}f 1 2", "line 6"),
        ("a.ply", f"ply\nformat ascii 1.0\n{VERTEX}end_header\n1 2 3\n1 2\n", "line 9: expected 3 numbers, found 2"),
        ("a.ply", "ply\nformat ascii 1.0\nelement vertex 1\nproperty float u\nend_header\n1\n", "x, y and z"),
        ("a.las", "x y z", "LASF"),
        ("a.fbx", "x", r"\.ply \.pcd"),
    ],
)
def test_errors_name_the_cause(read, name, content, message):
    with pytest.raises(PointNetError, match=f"{name}: .*{message}"):
        read(name, content)


def test_a_spinning_lidar_image_is_one_cloud_and_a_batch_is_not():
    elevation, azimuth = np.meshgrid(np.linspace(-0.3, 0.3, 16), np.linspace(0, 6, 1024), indexing="ij")
    image = np.stack([np.cos(azimuth), np.sin(azimuth), elevation], axis=2)
    assert len(clouds.read_scan(image)) == 16 * 1024
    with pytest.raises(PointNetError, match="many shapes"):
        clouds.read_scan(np.random.default_rng(0).normal(size=image.shape))


@pytest.mark.parametrize("layout", [(), ("xyz",), ("xyz", "intensity")])
@pytest.mark.parametrize("count", [1, 2, 3, 6, 9, 12, 24])
def test_a_kitti_crop_of_a_few_points(read, count, layout):
    xyz = XYZ[:count] / 10 + [3, -2, -1]
    scan = read("a.bin", float32(xyz, SHADE[:count]), layout)
    np.testing.assert_allclose(values(scan), xyz, rtol=1e-6)
    assert scan.up_axis == "z"


@pytest.mark.parametrize("layout", [(), ("xyz",)])
@pytest.mark.parametrize("count", [3, 6, 9])
def test_a_recentred_kitti_crop(read, count, layout):
    for start in range(0, 200, 10):
        xyz = XYZ[start:][:count] / 10
        xyz -= xyz.mean(axis=0)
        scan = read("a.bin", float32(xyz, SHADE[start:][:count].round(2)), layout)
        np.testing.assert_allclose(values(scan), xyz, rtol=1e-6)


@pytest.mark.parametrize("layout", [(), ("xyz",)])
@pytest.mark.parametrize(
    "table",
    [
        np.c_[XYZ[:3] / 10, RGB[:3, 0]],
        np.random.default_rng(2).random((240, 4)),
        np.array([[-0.312, 0.127, -0.563], [0.432, -0.218, 0.353], [-0.127, 0.611, -0.284], [0.007, -0.521, 0.494]]),
    ],
    ids=["three rows of four", "columns all alike", "four rows of three"],
)
def test_a_bin_that_fits_three_and_four_columns_is_refused(read, table, layout):
    with pytest.raises(PointNetError, match="3, 4 or more"):
        read("a.bin", float32(table), layout)


@pytest.mark.parametrize("count", [3, 4, 12])
def test_a_few_points_of_another_width_are_refused(read, count):
    with pytest.raises(PointNetError, match="5 columns"):
        read("a.bin", float32(XYZ[:count] / 10 + [12, -4, -1], SHADE[:count], np.full(count, 30)))


def test_scanobjectnn(read):
    scan = read("a.bin", float32([240]) + float32(XYZ, UNIT, RGB, RGB[:, :2]))
    np.testing.assert_allclose(np.c_[values(scan), values(scan, "normal")], np.c_[XYZ, UNIT], rtol=1e-6)
    assert (values(scan, "rgb").tolist(), scan.up_axis) == (RGB.tolist(), "y")


def test_splat_colours_are_fractions(read):
    names = ["x", "y", "z", "nx", "ny", "nz", "f_dc_0", "f_dc_1", "f_dc_2"]
    records = np.rec.fromarrays(np.float32([[1], [2], [3], [0], [0], [0], [-9], [1], [9]]), names=names)
    scan = read("a.ply", ply_header("binary_little_endian", records) + records.tobytes())
    np.testing.assert_allclose(values(scan, "rgb"), [[0, 0.7821, 1]], atol=1e-4)
    assert "normal" not in scan.channels


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
def test_pcd_fields_beyond_the_spec(read, encoding):
    header = "FIELDS t _ a/b x y z _ x rgb\nSIZE 8 1 2 8 4 2 1 4 2\nTYPE U U f F F I U F U\nCOUNT 1 2 1 1 1 1 0 1 3\n"
    row = (2**62, 0, 0, 0.5, 1, 2, -3, 9, 10, 20, 30)
    body = struct.pack("<Q2Bedfhf3H", *row) if encoding == "binary" else " ".join(map(str, row)).encode()
    scan = read("a.pcd", f"{header}POINTS 1\nDATA {encoding}\n".encode() + body)
    assert (values(scan).tolist(), values(scan, "rgb").tolist()) == ([[1, 2, -3]], [[10, 20, 30]])
    assert scan.channels["rgb"][0].dtype == np.uint16


def test_pcd_colour_printed_as_an_integer(read):
    scan = read("a.pcd", f"FIELDS x y z rgb\nPOINTS 1\nDATA ascii\n1 2 3 {0xFF102031}\n")
    assert values(scan, "rgb").tolist() == [[0x10, 0x20, 0x31]]


def test_ply_properties_beyond_the_spec(read):
    kinds = ["long time", "half x", "Float y", "float z", "float scalar Intensity", "unsigned short red"]
    properties = "".join(f"property {kind}\n" for kind in [*kinds, "ushort green", "ushort blue"])
    scan = read("a.ply", f"ply\nformat ascii 1.0\nelement points 1\n{properties}end_header\n7 1 2 3 4 5 6 7\n")
    assert (values(scan).tolist(), values(scan, "intensity").tolist()) == ([[1, 2, 3]], [[4]])
    assert scan.channels["rgb"][0].dtype == np.uint16


U_SHAPE = [(0, 0), (2, 0), (5, 0), (5, 4), (4, 4), (4, 1), (1, 1), (1, 4), (0, 4)]
DART = [(0, 0), (2, 1), (4, 0), (2, 4)]


@pytest.mark.parametrize("suffix", [".obj", ".off", ".ply"])
@pytest.mark.parametrize(("outline", "area"), [(U_SHAPE, 11), (U_SHAPE[::-1], -11), (DART, 6)])
def test_concave_polygons_keep_their_area_and_orientation(read, suffix, outline, area):
    count = len(outline)
    vertices = [f"{y} 1000 {x}\n" for x, y in outline]
    faces = [np.roll(np.arange(count), start) for start in range(count)]  # from every corner
    body = "".join(vertices) + "".join(f"{count} {' '.join(map(str, face))}\n" for face in faces)
    elements = VERTEX.replace("5", str(count)) + FACE.replace("2", str(count))
    content = {
        ".obj": "v " + "v ".join(vertices) + "".join(f"f {' '.join(map(str, face + 1))}\n" for face in faces),
        ".off": f"OFF\n{count} {count} 0\n{body}",
        ".ply": f"ply\nformat ascii 1.0\n{elements}end_header\n{body}",
    }[suffix]
    scan = read("a" + suffix, content)
    areas = sampling.area_vectors(values(scan)[scan.triangles])[:, 1] / 2
    assert (areas.sum(), np.abs(areas).sum()) == (count * area, count * abs(area))
