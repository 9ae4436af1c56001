"""LAS, PTX and E57: units, flagged points and poses."""

from contextlib import contextmanager

import laspy
import numpy as np
import pytest
from cloud_files import values, write_and_read
from laspy.vlrs import known
from laspy.vlrs.vlrlist import VLRList

from pointnet_tf.data import clouds
from pointnet_tf.errors import PointNetError

FOOT, US_FOOT = 0.3048, 1200 / 3937
GEOGRAPHIC = 'GEOGCS["WGS 84",UNIT["degree",0.0174532925199433]]'
METRES = f'PROJCS["UTM",{GEOGRAPHIC},UNIT["metre",1]]'
HEIGHT_IN_FEET = 'VERT_CS["NAVD88",UNIT["foot",0.3048]]'


def read_las(path, records=(), extended=(), point_format=6, **dimensions):
    las = laspy.LasData(laspy.LasHeader(point_format=point_format, version="1.4"))
    las.x, las.y, las.z = np.arange(12.0).reshape(3, 4)
    for name, column in dimensions.items():
        las[name] = column
    las.vlrs.extend(records)
    las.evlrs = VLRList(extended)
    las.write(path)
    return clouds.read_scan(path)


@pytest.mark.parametrize("place", ["records", "extended"])
@pytest.mark.parametrize(
    ("wkt", "units", "degrees"),
    [
        (GEOGRAPHIC, None, True),
        (METRES, (1, 1, 1), False),
        (f'COMPD_CS["both",{METRES},{HEIGHT_IN_FEET}]', (1, 1, FOOT), False),
        (f'COMPD_CS["both",{GEOGRAPHIC},{HEIGHT_IN_FEET}]', (FOOT,) * 3, True),
        (
            f'PROJCS["a",{GEOGRAPHIC},UNIT["Foot_US",0.3048006],VERTCS["b",UNIT["US survey foot",1.0]]]',
            (US_FOOT,) * 3,
            False,
        ),
        (
            'COMPOUNDCRS["a",PROJCRS["b",LENGTHUNIT["foot",0.3048]],VERTCRS["c",LENGTHUNIT["metre",1]]]',
            (FOOT, FOOT, 1),
            False,
        ),
    ],
    ids=range(6),
)
def test_las_units_from_wkt(tmp_path, place, wkt, units, degrees):
    scan = read_las(tmp_path / "a.laz", **{place: [known.WktCoordinateSystemVlr(wkt)]})
    assert (scan.units, scan.degrees, scan.up_axis) == (units, degrees, "z")


@pytest.mark.parametrize(
    ("keys", "units"),
    [
        ({3076: 9001, 4099: 9003}, (1, 1, US_FOOT)),
        ({3076: 9002}, (FOOT,) * 3),
        ({3072: 32610, 4099: 9002}, (1, 1, FOOT)),  # UTM
        ({3072: 2903, 4096: 5703}, (US_FOOT, US_FOOT, 1)),  # a state plane, with heights in metres
    ],
)
def test_las_units_from_geotiff_keys(tmp_path, keys, units):
    record = known.GeoKeyDirectoryVlr()
    record.geo_keys = [known.GeoKeyEntryStruct(key, 0, 1, value) for key, value in keys.items()]
    record.geo_keys_header.number_of_keys = len(keys)
    assert read_las(tmp_path / "a.las", [record]).units == pytest.approx(units, rel=1e-9)


@pytest.mark.parametrize("point_format", [0, 6])
def test_las_withheld_and_noise_are_flagged(tmp_path, point_format):
    scan = read_las(tmp_path / "a.las", point_format=point_format, classification=[2, 7, 18, 2], withheld=[0, 0, 0, 1])
    assert (scan.flagged.tolist(), scan.noise.tolist()) == ([False, False, False, True], [False, True, True, False])


STILL = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
MOVED = "10 0 0\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 0 0 1\n"  # a quarter turn about z, and a shift
PTX = f"1\n1\n{STILL}1 2 3 0.5 7 8 9\n\n2\n1\n{MOVED}0 0 0 0.5\n1 2 3 0.25 4 5 6\n"


def test_ptx_scans_are_posed_and_empty_pixels_are_not(tmp_path):
    scan = write_and_read(tmp_path, "a.ptx", PTX)
    assert values(scan).tolist() == [[1, 2, 3], [0, 0, 0], [8, 1, 3]]
    assert values(scan, "rgb")[2].tolist() == [4, 5, 6]
    assert (scan.flagged.tolist(), scan.up_axis) == ([False, True, False], "z")


@pytest.mark.parametrize(
    ("content", "message"),
    [(PTX[:-17], "promises 2 points"), (PTX[:-5], "line 24"), (PTX + "3\n", "cut short"), ("1 2 3\n", "line 1")],
    ids=range(4),
)
def test_damaged_ptx(tmp_path, content, message):
    with pytest.raises(PointNetError, match=message):
        write_and_read(tmp_path, "a.ptx", content)


@contextmanager
def new_e57(path):
    with pytest.importorskip("pye57").E57(str(path), "w") as file:
        yield file


def test_e57_scans_are_posed_and_invalid_points_flagged(tmp_path):
    points = {f"cartesian{axis}": np.array([at + 1.0, 0, 5]) for at, axis in enumerate("XYZ")}
    points |= {f"color{name}": np.array([9, 8, 7], np.uint8) for name in ("Red", "Green", "Blue")}
    with new_e57(tmp_path / "a.e57") as file:
        file.write_scan_raw(points | {"cartesianInvalidState": np.array([0, 0, 2], np.int8)})
        file.write_scan_raw(points, rotation=np.sqrt([0.5, 0, 0, 0.5]), translation=np.array([10.0, 0, 0]))
    scan = clouds.read_scan(tmp_path / "a.e57")
    np.testing.assert_allclose(values(scan)[[0, 3, 4]], [[1, 2, 3], [8, 1, 3], [0, 0, 0]])
    assert np.flatnonzero(scan.flagged).tolist() == [1, 2, 4]
    assert (scan.channels["rgb"][0].dtype, scan.up_axis) == (np.uint8, "z")
    with pytest.raises(PointNetError, match="cut short"):
        write_and_read(tmp_path, "b.e57", (tmp_path / "a.e57").read_bytes()[:-1024])


def test_spherical_e57_with_16_bit_colour(tmp_path):
    library = pytest.importorskip("pye57").libe57
    columns = {"sphericalRange": 2, "sphericalAzimuth": np.pi / 2, "sphericalElevation": np.pi / 6}
    columns |= {"colorRed": 300, "colorGreen": 2, "colorBlue": 1}
    arrays = {name: np.array([value], np.float64) for name, value in columns.items()}
    with new_e57(tmp_path / "a.e57") as file:
        image = file.image_file
        prototype, station = library.StructureNode(image), library.StructureNode(image)
        buffers = library.VectorSourceDestBuffer()
        for name, array in arrays.items():
            prototype.set(
                name, library.IntegerNode(image, 0, 0, 65535) if "color" in name else library.FloatNode(image)
            )
            buffers.append(library.SourceDestBuffer(image, name, array, 1, True, True))
        points = library.CompressedVectorNode(image, prototype, library.VectorNode(image, True))
        station.set("points", points)
        file.data3d.append(station)
        writer = points.writer(buffers)
        writer.write(1)
        writer.close()
    scan = clouds.read_scan(tmp_path / "a.e57")
    np.testing.assert_allclose(values(scan), [[0, 3**0.5, 1]], atol=1e-9)
    assert (scan.channels["rgb"][0].tolist(), scan.channels["rgb"][0].dtype) == ([300], np.uint16)


def test_e57_that_names_a_document_type_is_refused(tmp_path):
    with new_e57(tmp_path / "a.e57"):
        pass
    declaration = b'<?xml version="1.0" encoding="UTF-8"?>'
    content = (tmp_path / "a.e57").read_bytes()
    content = content.replace(declaration, b'<!DOCTYPE e57Root SYSTEM "a.dtd">'.ljust(len(declaration)))
    with pytest.raises(PointNetError, match="never opened"):
        write_and_read(tmp_path, "b.e57", content)
