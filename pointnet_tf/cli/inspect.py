"""Shows what is read from cloud files: the points, their box, those that are dropped, the triangles and the channels.

usage: pointnet-tf inspect FILE... [--channels xyz,rgb] [--json]
"""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from absl import flags as absl_flags
from absl.flags import FlagValues

from pointnet_tf import geometry
from pointnet_tf.cli import common
from pointnet_tf.data import clouds, folders, ranges, samples
from pointnet_tf.data.readers.fields import Layout, channels_of, parse_layout
from pointnet_tf.errors import PointNetError, naming

_CAUSES = {
    "non_finite": "NaN or infinity",
    "flagged": "flagged as withheld or noise",
    "empty_pixels": "empty pixels (0 0 0)",
    "repeats": "repeats",
    "strays": "strays",
}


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
            with naming(name):
                facts = _describe(name, layout)
        except PointNetError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
        else:
            print(json.dumps(facts) if flags.json else _format(facts))
    return status


def _describe(name: str, layout: Layout) -> dict[str, Any]:
    scan = clouds.read_scan(name, layout)
    finite = samples.usable_points(scan, ["xyz"])
    if len(asked := channels_of(layout)) > 1:
        samples.draw_sample(scan, 1, asked)  # fails as `prepare` and `predict` would
    count, is_mesh = int(np.count_nonzero(finite)), scan.triangles is not None
    rows, dropped = (np.flatnonzero(finite), {}) if is_mesh else samples.clean_rows(scan, ["xyz"])
    channels, stored_ranges = [], {}
    for channel in geometry.CHANNEL_WIDTHS:
        with suppress(PointNetError):  # files often declare a channel and fill it with zeros or NaN
            usable = finite if channel == "xyz" else samples.usable_points(scan, [channel])
            if channel in geometry.BRIGHTNESS_CHANNELS and usable[rows].any():
                kind, extremes = samples.stored_extremes(scan, channel, rows[usable[rows]])
                stored_ranges[channel] = ranges.range_of(kind, *extremes)
            channels.append(channel)
    stored = [column if count == len(scan) else column[finite] for column in scan.channels["xyz"]]
    return {
        "file": name,
        "points": count,
        "non_finite_points": len(scan) - count,
        "dropped": {"non_finite": len(scan) - count, **dropped},
        "kept_points": len(rows),
        "bbox_min": [float(column.min()) for column in stored],
        "bbox_max": [float(column.max()) for column in stored],
        "triangles": 0 if scan.triangles is None else len(scan.triangles),
        "channels": channels,
        "fields": scan.fields,
        "degrees": scan.degrees,
        "up_axis": scan.up_axis,
        "stored_ranges": stored_ranges,
    }


def _format(facts: dict[str, Any]) -> str:
    rows = {"points": f"{facts['points']:,}"}
    if causes := [f"{_CAUSES[cause]}: {count:,}" for cause, count in facts["dropped"].items() if count]:
        rows["dropped"] = "; ".join(causes)
    if facts["kept_points"] < facts["points"]:
        drawn = facts["points"] + facts["non_finite_points"] - sum(facts["dropped"].values()) > facts["kept_points"]
        rows["kept"] = f"{facts['kept_points']:,}" + (", from a random draw" if drawn else "")
    rows["triangles"] = f"{facts['triangles']:,}"
    for axis, low, high in zip("xyz", facts["bbox_min"], facts["bbox_max"], strict=True):
        unit = " degrees" if facts["degrees"] and axis != "z" else ""
        rows[axis] = f"{low:.10g} to {high:.10g}{unit} (extent {high - low:.6g})"
    stored = {name: f" (stored as {low}..{high})" for name, (low, high) in facts["stored_ranges"].items()}
    rows["channels"] = ", ".join(name + stored.get(name, "") for name in facts["channels"])
    rows |= {"up axis": facts["up_axis"]} if facts["up_axis"] else {}
    rows["fields"] = ", ".join(facts["fields"])
    return "\n".join([folders.printable(facts["file"]), *(f"  {key:<11}{value}" for key, value in rows.items())])
