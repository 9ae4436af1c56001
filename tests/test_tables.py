"""A table of points reads the same however it was saved."""

import numpy as np
import pytest
from cloud_files import values, write_and_read

from pointnet_tf.data import clouds
from pointnet_tf.errors import PointNetError

XYZ = np.round(np.random.default_rng(0).normal(size=(20, 3)) * 900, 3)


def rows(form="{} {} {}", number="{:.3f}".format, points=XYZ):
    """In `form`, i counts from 0, n from 1, and s is shuffled."""
    lines = (form.format(*map(number, row), i=at, n=at + 1, s=at * 7 % 20) for at, row in enumerate(points))
    return "".join(line + "\n" for line in lines)


def comma(value):
    return f"{value:.3f}".replace(".", ",")


CLEAN = {
    separator: rows(separator.join(["{}"] * 3)) for separator in (" ", ",", ";", "\t", "|", ", ", "   ", "\t\t", " ; ")
}
TABLES = {
    **{f"bare {separator!r}": body for separator, body in CLEAN.items()},
    **{f"header {separator!r}": separator.join("XYZ") + "\n" + body for separator, body in CLEAN.items()},
    **{f"decimal commas {gap!r}": rows(gap.join(["{}"] * 3), comma) for gap in (" ", ";", "\t", ", ")},
    "quoted decimal commas": '"x","y","z"\n' + rows('"{}","{}","{}"', comma),
    "thousands": rows('"{}","{}","{}"', "{:,.3f}".format),
    "exponents": rows(number="{:+.8E}".format),
    "BOM and CRLF": "\ufeff" + ("x,y,z\n" + CLEAN[","]).replace("\n", "\r\n"),
    "CR": CLEAN[" "].replace("\n", "\r"),
    "title": "Scan 12 of 2024, site 3\nExported 01.02.2024 10:30\n\nx;y;z\nm;m;m\n" + CLEAN[";"],
    "title of the same width": "Scan 12 2024\n" + CLEAN[" "],
    "Excel's title": "sep=,\nMy scan,,\n,,\nx,y,z\n" + CLEAN[","] + ",,\n,,\n",
    "titles that look like data": "x y z of my chair\nOrigin: 1.5 2.5 3.5\n0.5 0.5 0.5\nx y z\n" + CLEAN[" "],
    "count and width": "20 3\n" + CLEAN[" "],
    "count": "20\n" + CLEAN[" "],
    "two counted scans": f"5\n{rows(points=XYZ[:5])}15\n{rows(points=XYZ[5:])}",
    "joined files": f"x y z\n{rows(points=XYZ[:5])}x y z\n{rows(points=XYZ[5:])}",
    "CloudCompare": "//X,Y,Z\n20\n" + CLEAN[","],
    "NumPy's header": "# origin 1.5 2.5 3.5\n# y x z\n" + rows("{1},{0},{2}"),
    "units": "Y [m] X [m] Z [m]\n" + rows("{1} {0} {2}"),
    "survey": "Point,Northing,Easting,Elevation,Code\n" + rows("P{n},{1},{0},{2},top of kerb"),
    "index": rows("{i} {} {} {}"),
    "index from one": rows("{n},{},{},{}"),
    "index with a header": "id,x,y,z\n" + rows("{n},{},{},{}"),
    "pandas": ",x,y,z\n" + rows("{i},{},{},{}"),
    "pandas without names": ",0,1,2\n" + rows("{i},{},{},{}"),
    "pandas without names or index": "0,1,2\n" + CLEAN[","],
    "shuffled index": rows("{s} {} {} {}"),
    # Where an index repeats, as after pandas.concat, only the header shows what it is.
    **{f"index under {top!r}": f"{top}\n" + rows("7,{},{},{}") for top in (",0,1,2", "id,0,1,2", ",3,4,5", ",a,b,c")},
    "pandas, shuffled": ",0,1,2\n" + rows("{s},{},{},{}"),
    "pandas with tabs": "\t0\t1\t2\n" + rows("7\t{}\t{}\t{}"),
    "pandas with blanks": " 0 1 2\n" + rows("7 {} {} {}"),
    "pandas with two indices": ",Unnamed: 0,0,1,2\n" + rows("{s},7,{},{},{}"),
    "pandas with an index of text": "name,0,1,2\n" + rows("p{s},{},{},{}"),
    "R's write.csv": '"","V1","V2","V3"\n' + rows('"7",{},{},{}'),
    "R's write.table": '"V1" "V2" "V3"\n' + rows('"7" {} {} {}'),
    "R": '"x" "y" "z"\n' + rows('"{n}" {} {} {}'),
    "labels": rows("tree {} {} {} leaf"),
    "times": "time,x,y,z\n" + rows("2024-01-02 10:30:{i},{},{},{}"),
    "times between tabs": "time\tx\ty\tz\n" + rows("2024-01-02 10:30:{i}\t{}\t{}\t{}"),
    "empty rows": "\n\n" + rows("{} {} {}\n  \n# note"),
    "trailing separator": "x;y;z\n" + rows("{};{};{};"),
    "indented": rows("  {}   {}\t{} "),
    "notes of two lines": "x,y,z,note\n" + rows('{},{},{},"top\nof kerb, left"'),
    "inch marks": "x,y,z,note\n" + rows('{},{},{},5" pipe'),
    **{
        f"neutral names or a title {top!r}": f"{top}\n{CLEAN[',']}"
        for top in (
            *("a,b,c", "V1,V2,V3", "col1,col2,col3", "Column 1,Column 2,Column 3", "x_raw,y_raw,z_raw", "A B C"),
            *("LiDAR Range Scan", "Chair, office, 2024", "Scan of a chair, cleaned, final", "# my old chair"),
        )
    },
    "comment that names three of four columns": "# x y z\n" + rows("{} {} {} 7"),
    "comment under the header": "x y z\n# measured in Bonn\n" + CLEAN[" "],
    "title of three words": "My old chair\n" + CLEAN[" "],
    "title over more columns": "Scan of a chair\n" + rows("{} {} {} 7"),
    "sentence over more columns": "Chair scan final export\n" + rows("{} {} {} 7"),
    "comment over more columns": "# units: m, frame: map\n" + rows("{},{},{},7"),
    "Ouster Studio": '"Signal Photons","Point:0","Point:1","Point:2"\n' + rows("7,{},{},{}"),
    "Ouster SDK": "# TIMESTAMP (ns), RANGE (mm), X1 (m), Y1 (m), Z1 (m)\n" + rows("5,7,{},{},{}"),
    "VeloView": "azimuth,Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2\n" + rows("7,{},{},{}"),
    "Livox": "Version,Slot ID,Ori_x,Ori_y,Ori_z,X,Y,Z\n" + rows("5,1,0,0,0,{},{},{}"),
    "rostopic": "%time,field.x,field.y,field.z\n" + rows("7,{},{},{}"),
    "MATLAB": "Range,Location_1,Location_2,Location_3\n" + rows("7,{},{},{}"),
    "PNEZD": "P,N,E,Z,D\n" + rows("{n},{1},{0},{2},kerb"),
    "transposed": "".join(" ".join(map(str, row)) + "\n" for row in XYZ.T),
}


@pytest.mark.parametrize("name", TABLES)
def test_same_points(tmp_path, name):
    np.testing.assert_array_equal(values(write_and_read(tmp_path, "a.csv", TABLES[name])), XYZ)


@pytest.mark.parametrize("name", ["decimal commas ';'", "header ', '", "survey", "labels", "empty rows"])
def test_same_points_in_a_long_file(tmp_path, name):
    header, _, body = TABLES[name].partition("\n") if name in ("survey", "header ', '") else ("", "", TABLES[name])
    np.testing.assert_array_equal(
        values(write_and_read(tmp_path, "a.csv", f"{header}\n{body * 2000}")), np.tile(XYZ, (2000, 1))
    )


def test_text_in_another_encoding_is_harmless(tmp_path):
    content = ("Höhe über NN\nx;y;z;Gelände\n" + rows("{};{};{};Böschung")).encode("cp1252")
    np.testing.assert_array_equal(values(write_and_read(tmp_path, "a.csv", content)), XYZ)


def test_missing_values_are_not_finite(tmp_path):
    scan = write_and_read(tmp_path, "a.csv", CLEAN[","] + "1,,3\nNA,2,3\n1,2,1.#QNAN\n#DIV/0!,2,3\n4,5,6\n")
    assert scan.finite()[20:].tolist() == [False, False, False, False, True]


def test_a_header_outranks_the_named_columns(tmp_path):
    scan = write_and_read(
        tmp_path, "a.txt", "nx ny nz B G R z y x Scalar_intensity\n0 0 1 3 2 1 6 5 4 9\n", ("xyz", "normal")
    )
    found = {name: values(scan, name)[0].tolist() for name in scan.channels}
    assert found == {"xyz": [4, 5, 6], "rgb": [1, 2, 3], "normal": [0, 0, 1], "intensity": [9]}


@pytest.mark.parametrize(
    ("name", "form", "layout"),
    [
        ("a.xyz", "{} {} {} 10 20 30", ("xyz", "rgb")),
        ("a.xyz", "10 20 30 {} {} {}", ("rgb", "xyz")),
        ("a.xyz", "{i} {} {} {} 10 20 30", ("xyz", "rgb")),
        ("a.xyz", "{} {} {} 10 20 30 255", ("xyz", "rgb")),
        ("a.xyz", "{} {} {} 7 10 20 30", ("xyz", "skip", "rgb")),
        ("a.pts", "{} {} {} -900 10 20 30", ("xyz", "rgb")),
    ],
)
def test_named_columns(tmp_path, name, form, layout):
    scan = write_and_read(tmp_path, name, rows(form), layout)
    np.testing.assert_array_equal(values(scan), XYZ)
    assert values(scan, "rgb").tolist() == [[10, 20, 30]] * 20


def test_columns_that_stay_ambiguous_are_refused(tmp_path):
    (tmp_path / "a.xyz").write_text(rows("{} {} {} 7 10 20 30"))
    with pytest.raises(PointNetError, match=r"7 columns without names.*--channels"):
        clouds.load_cloud(tmp_path / "a.xyz", 8, ("xyz", "rgb"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN[" "] + "1.5 2.", "line 21: expected 3 values, found 2"),
        ("1.5 2.5\n" + CLEAN[" "], "line 1: expected 3 values"),
        ("about 1.5,2.5,3.5\n" + CLEAN[","], "line 1: expected a number, found 'about 1.5'"),
        ("x,y,z\n" + rows("{i} {} {} {} 7"), "line 1: the header has 3 names, and the rows have 5"),
        (rows("{},{},{}", comma), "both the separator and the decimal mark"),
        ("time,a,b,c\n" + rows("0.5,{},{},{}"), "needs columns named x, y and z"),
        ("x,y,intensity\n" + CLEAN[","], "needs columns named x, y and z"),
        ("0.5;0.25;3\n1,234;0.5;2\n", "line 2: '1,234' may be thousands"),
        ("0.1 O.2 O.3\n" + CLEAN[" "], "line 1: expected a number, found 'O.2'"),
        ("O.1,O.2,O.3\n" + CLEAN[","], "line 1: expected a number, found 'O.1'"),
        ("x y z\n0.1 abc def\n" + CLEAN[" "], "line 2: expected a number, found 'abc'"),
        ("x,y,z,note\n" + '1,2,3,"open\n' + rows("{},{},{},a"), "line 2: a quote is not closed"),
        ("gain,pulse,u,v,w\n" + rows("7,8,{},{},{}"), "has gain, pulse, u, v, w"),
        ("gain pulse u v w\n" + rows("7 8 {} {} {}"), "has gain, pulse, u, v, w"),
        ("# gain pulse u v w\n" + rows("7 8 {} {} {}"), "has gain, pulse, u, v, w"),
        ("Signal Photons u v w\n" + rows("7 {} {} {}"), "has Signal, Photons, u, v, w"),
        ("gain,u,v,w\n" + rows("7,8,{},{},{}"), "has gain, u, v, w"),
        ("//Scalar field X Y Z\n" + rows("7 {} {} {}"), "the header has 5 names"),
        ("name,range,azimuth,elevation\n" + rows("a,{},{},{}"), "has name, range"),
        ("range azimuth elevation\n" + CLEAN[" "], "has range, azimuth, elevation"),
        ("x,y,z_ft\n" + CLEAN[","], "z_ft has a unit, and x and y have none"),
        ("纬度,经度,高程\n" + CLEAN[","], "has 纬度, 经度, 高程"),
        ("纬度 经度 高程\n" + CLEAN[" "], "has 纬度, 经度, 高程"),
        ("rho,az,el\n" + CLEAN[","], "has rho, az, el"),
        ("# Breite in Grad;Laenge in Grad;Tiefe\n" + CLEAN[";"], "has Breite in Grad"),
        (",Breite,Laenge,Tiefe\n" + rows("7,{},{},{}"), "has Breite, Laenge, Tiefe"),
        ("x,y,z\n" + rows("{},{},{},7"), "the header has 3 names, and the rows have 4"),
        ("Breite Länge Höhe\n" + CLEAN[" "], "has Breite, Länge, Höhe"),
        ("c,b,a\n" + CLEAN[","], "has c, b, a"),
        ("x (Meter),y (Meter),z (Zentimeter)\n" + CLEAN[","], "zentimeter is not a known unit"),
        ("x (厘米),y (厘米),z (米)\n" + CLEAN[","], "厘米 is not a known unit"),
        ("x,y,z [mil]\n" + CLEAN[","], "mil is not a known unit"),
        ("lon,lat,alt (fathoms)\n" + CLEAN[","], "fathoms is not a known unit"),
        ("lon (rad),lat (rad),alt (m)\n" + CLEAN[","], "rad is not a known unit"),
        ("x y z\nmm mm mil\n" + CLEAN[" "], "mil is not a known unit"),
        ("x,y,z\n厘米,厘米,米\n" + CLEAN[","], "厘米 is not a known unit"),
        (("x (µm);y (µm);z (mm)\n" + CLEAN[";"]).encode("cp1252"), "not a known unit.*UTF-8"),
        (("x;y;z\nµm;µm;mm\n" + CLEAN[";"]).encode("cp1252"), "not a known unit.*UTF-8"),
        (("x (厘米),y (厘米),z (毫米)\n" + CLEAN[","]).encode("gbk"), "not a known unit.*UTF-8"),
        ("21\n" + CLEAN[" "], "promises 21 points, and it holds 20"),
        ("19\n" + CLEAN[" "], "says 19 points, and it holds 20"),
        ("x y z\n", "no line of three or more numbers"),
        (CLEAN[" "].encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value[:24],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(PointNetError, match=message):
        write_and_read(tmp_path, "a.txt", content)


def test_channels_name_the_columns_of_an_unknown_header(tmp_path):
    content = "gain,u,v,w\n" + rows("7,{},{},{}")
    np.testing.assert_array_equal(values(write_and_read(tmp_path, "a.csv", content, ("skip", "xyz"))), XYZ)
    with pytest.raises(PointNetError, match="has gain, u, v, w"):
        write_and_read(tmp_path, "a.csv", content, ("xyz",))
    scan = write_and_read(tmp_path, "a.csv", "rho,az,el\n" + CLEAN[","], ("xyz",))
    np.testing.assert_array_equal(values(scan), XYZ)


def test_0_1_2_under_a_header_is_a_point(tmp_path):
    assert values(write_and_read(tmp_path, "a.csv", "x,y,z\n0,1,2\n" + CLEAN[","]))[0].tolist() == [0, 1, 2]


def test_degrees_in_another_encoding(tmp_path):
    scan = write_and_read(tmp_path, "a.csv", ("lon (°);lat (°);alt (ft)\n" + CLEAN[";"]).encode("cp1252"))
    assert (scan.units, scan.degrees) == ((1, 1, 0.3048), True)


@pytest.mark.parametrize(
    ("header", "units", "up_axis", "degrees"),
    [
        ("x;y;z", None, None, False),
        ("x (cm);y (cm);z (m)", (0.01, 0.01, 1), None, False),
        ("X [mm] Y [mm] Z [in]", (0.001, 0.001, 0.0254), None, False),
        ("x_mm;y_mm;z", (0.001, 0.001, 0.001), None, False),
        ("x;y;z\ncm;cm;m", (0.01, 0.01, 1), None, False),
        ("x y z\n[m] [m] [ft]", (1, 1, 0.3048), None, False),
        ("Easting_m;Northing_m;Elevation (US survey feet)", (1, 1, 1200 / 3937), "z", False),
        ("x (m);y (m);z (ft AMSL)", (1, 1, 0.3048), None, False),
        ("x\uff08cm\uff09;y\uff08cm\uff09;z\uff08m\uff09", (0.01, 0.01, 1), None, False),
        ("x (µm);y (µm);z (mm)", (1e-6, 1e-6, 1e-3), None, False),
        ("x (px);y (px);z (px)", None, None, False),
        ("X (East);Y (North);Z (Up)", None, None, False),
        ("Point[0];Point[1];Point[2]", None, None, False),
        ("x;y;z\nfloat;float;double", None, None, False),
        ("Easting (UTM 33N);Northing (UTM 33N);Height (m a.s.l.)", (1, 1, 1), "z", False),
        ("lon;lat;alt_ft", (1, 1, 0.3048), "z", True),
        ("x (deg);y (deg);z (m)", (1, 1, 1), "z", True),
    ],
)
def test_units_and_up_axis(tmp_path, header, units, up_axis, degrees):
    scan = write_and_read(tmp_path, "a.csv", f"{header}\n{CLEAN[';' if ';' in header else ' ']}")
    np.testing.assert_array_equal(values(scan), XYZ)
    assert (scan.units, scan.up_axis, scan.degrees) == (units, up_axis, degrees)
