"""Files that other tools wrote, against a manifest of their contents. Skipped where the files are absent."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from pointnet_tf import cli
from pointnet_tf.data import clouds
from pointnet_tf.geometry import sampling

FORMATS = Path(__file__).resolve().parents[2] / "shared" / "data" / "formats"
MANIFEST = FORMATS / "MANIFEST.tsv"
ROWS = list(csv.DictReader(MANIFEST.read_text().splitlines(), delimiter="\t")) if MANIFEST.exists() else []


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
