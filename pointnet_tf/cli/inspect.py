"""Shows what is read from cloud files: the points, their box, the triangles and the channels.

usage: pointnet-tf inspect FILE... [--channels xyz,rgb] [--json]
"""

import json
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry
from pointnet_tf.cli import common
from pointnet_tf.data import clouds, folders
from pointnet_tf.data.readers.fields import Layout, channels_of, parse_layout
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import PointNetError


def define(flags: FlagValues) -> None:
    common.columns(flags)
    common.json(flags)


def run(flags: FlagValues, arguments: Sequence[str]) -> int:
    if not arguments:
        raise absl_flags.Error("name a file to inspect")
    layout = parse_layout(flags.channels) if flags.channels else ()
    status = 0
    for name in arguments:
        try:
            with clouds.naming(name):
                facts = _describe(name, layout)
        except PointNetError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
        else:
            print(json.dumps(facts) if flags.json else _format(facts))
    return status


def _describe(name: str, layout: Layout) -> dict[str, Any]:
    scan = clouds.read_scan(name, layout)
    finite = clouds.usable_points(scan, ["xyz"])
    channels = [channel for channel in geometry.CHANNEL_WIDTHS if _is_usable(scan, channel)]
    asked = channels_of(layout)
    if len(asked) > 1:
        clouds.to_cloud(scan, 1, asked, "none")  # fails as `prepare` and `predict` would
    return {
        "file": name,
        "points": int(finite.sum()),
        "non_finite_points": int((~finite).sum()),
        "bbox_min": [float(column[finite].min()) for column in scan.channels["xyz"]],
        "bbox_max": [float(column[finite].max()) for column in scan.channels["xyz"]],
        "triangles": 0 if scan.triangles is None else len(scan.triangles),
        "channels": channels,
        "fields": scan.fields,
        "degrees": scan.degrees,
        "stored_ranges": {name: clouds.value_range(scan, name) for name in ("rgb", "intensity") if name in channels},
    }


def _is_usable(scan: Scan, channel: str) -> bool:
    """Files often declare a channel and fill it with zeros or NaN."""
    try:
        clouds.usable_points(scan, [channel])
        if channel in ("rgb", "intensity"):
            clouds.value_range(scan, channel)
    except PointNetError:
        return False
    return True


def _format(facts: dict[str, Any]) -> str:
    rows = {"points": f"{facts['points']:,}"}
    if facts["non_finite_points"]:
        rows["points"] += f" (and {facts['non_finite_points']:,} with NaN or infinity, which are dropped)"
    rows["triangles"] = f"{facts['triangles']:,}"
    for axis, low, high in zip("xyz", facts["bbox_min"], facts["bbox_max"], strict=True):
        unit = " degrees" if facts["degrees"] and axis != "z" else ""
        rows[axis] = f"{low:.10g} to {high:.10g}{unit} (extent {high - low:.6g})"
    ranges = {name: f" (stored as {low}..{high})" for name, (low, high) in facts["stored_ranges"].items()}
    rows["channels"] = ", ".join(name + ranges.get(name, "") for name in facts["channels"])
    rows["fields"] = ", ".join(facts["fields"])
    return "\n".join([folders.printable(facts["file"]), *(f"  {key:<11}{value}" for key, value in rows.items())])
