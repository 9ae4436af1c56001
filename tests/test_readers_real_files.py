"""Files that other tools wrote, against a manifest of their contents. Skipped where the files are absent."""

import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from cloud_files import values, write_and_read

from pointnet_tf import cli
from pointnet_tf.data import clouds
from pointnet_tf.geometry import sampling

FORMATS = Path(__file__).resolve().parents[2] / "shared" / "data" / "formats"
MANIFEST = FORMATS / "MANIFEST.tsv"
ROWS = list(csv.DictReader(MANIFEST.read_text().splitlines(), delimiter="\t")) if MANIFEST.exists() else []
REPORTED = FORMATS.parent / "reported" / "CASES.tsv"
CASES = list(csv.DictReader(REPORTED.read_text().splitlines(), delimiter="\t")) if REPORTED.exists() else []


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_reported_file_has_its_right_value(case):
    scan, right = clouds.read_scan(REPORTED.parent / case["file"]), case["right value"]
    xyz = values(scan)
    assert len(xyz) == int(right.split()[0])
    xyz = xyz[xyz.any(axis=1)] if "stored points" in right else xyz
    box = np.array([corner.split(",") for corner in re.findall(r"\((.*?)\)", right)], float)
    np.testing.assert_allclose([xyz.min(axis=0), xyz.max(axis=0)], box, rtol=2e-7, atol=1e-9)
    assert set(scan.channels) == set(re.search(r"channels ([\w,]+)", right)[1].split(","))
    assert scan.degrees == ("degrees" in right)
    if area := re.search(r"surface area (\d+)", right):
        assert np.linalg.norm(sampling.area_vectors(xyz[scan.triangles]), axis=1).sum() / 2 == int(area[1])


@pytest.mark.skipif(not ROWS, reason="needs the sample files")
def test_kitti_crops_of_any_size(tmp_path):
    sweep = np.fromfile(FORMATS / "bin" / "kitti_000008.bin", "<f4").reshape(-1, 4)
    for count in range(1, 201):
        nearest = np.argsort(np.linalg.norm(sweep[:, :3] - sweep[80 * count, :3], axis=1))
        for crop in (sweep[80 * count :][:count], sweep[nearest[:count]]):
            np.testing.assert_array_equal(values(write_and_read(tmp_path, "a.bin", crop.tobytes())), crop[:, :3])


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_file_agrees_with_the_manifest(row, capsys):
    path = FORMATS / row["file"]
    columns = ("xyz", "rgb") if "s3dis" in path.name else None
    assert cli.main(["inspect", str(path), "--json", *(["--channels=xyz,rgb"] if columns else [])]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert facts["points"] == int(row["finite_points"])
    assert facts["triangles"] == int(row["triangles"])
    for corner in ("bbox_min", "bbox_max"):
        np.testing.assert_allclose(facts[corner], np.array(row[corner].split(","), float), rtol=1e-7, atol=1e-9)
    if facts["triangles"]:
        scan = clouds.read_scan(path)
        areas = np.linalg.norm(sampling.area_vectors(sampling.gather(scan.channels["xyz"], scan.triangles)), axis=1)
        assert areas.sum() / 2 == pytest.approx(float(row["surface_area"]), rel=1e-3)
    cloud = clouds.load_cloud(path, 64, facts["channels"], columns=columns or ("xyz",))
    assert np.linalg.norm(cloud[:, :3], axis=1).max() == pytest.approx(1)
    assert np.isfinite(cloud).all()
