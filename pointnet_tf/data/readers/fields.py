"""Finds the channels among a file's columns: by their names, or by the user's word where they have none."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import PointNetError

Layout = tuple[str, ...]  # channel names and "skip", in the order of a file's columns

_LONGITUDES = ("lon", "long", "lng", "longitude")
_HEIGHTS = ("elevation", "elev", "height", "altitude", "alt")
# For each column of a channel, the names it goes by, best first, as `simplify` leaves them.
_NAMES: dict[str, list[tuple[str, ...]]] = {
    "xyz": [
        (
            "x",
            "px",
            "posx",
            "positionx",
            "pointx",
            "coordx",
            "xcoord",
            "xpos",
            "points0",
            "easting",
            "east",
            *_LONGITUDES,
        ),
        (
            "y",
            "py",
            "posy",
            "positiony",
            "pointy",
            "coordy",
            "ycoord",
            "ypos",
            "points1",
            "northing",
            "north",
            "lat",
            "latitude",
        ),
        ("z", "pz", "posz", "positionz", "pointz", "coordz", "zcoord", "zpos", "points2", *_HEIGHTS),
    ],
    "rgb": [(name, name[0], f"diffuse{name}", f"{name[0]}f", f"color{name[0]}") for name in ("red", "green", "blue")],
    "intensity": [("intensity", "intensities", "reflectance", "reflectivity", "remission", "i")],
    "normal": [(f"n{axis}", f"normal{axis}", f"normals{index}") for index, axis in enumerate("xyz")],
}
UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])")


def simplify(name: str) -> str:
    """ "//X", "X (m)", "x_mm" and "scalar_X" are all "x"."""
    name = re.sub(r"^scalar_|[_ /](m|mm|cm|ft)$", "", UNIT.sub("", name).strip().lower())
    return re.sub(r"[\W_]", "", name)


def locate(names: Sequence[str]) -> dict[str, list[int]]:
    """For each channel that the names cover at all, the positions of the columns found."""
    simple = [simplify(name) for name in names]
    found = {
        channel: [simple.index(hits[0]) for aliases in parts if (hits := [name for name in aliases if name in simple])]
        for channel, parts in _NAMES.items()
    }
    return {channel: positions for channel, positions in found.items() if positions}


def from_named(fields: Iterable[tuple[str, np.ndarray]], triangles: np.ndarray | None = None) -> Scan:
    """A scan from (name, [N] values) pairs."""
    pairs = list(fields)
    names = [name for name, _ in pairs]
    found = {name: at for name, at in locate(names).items() if len(at) == geometry.CHANNEL_WIDTHS[name]}
    if "xyz" not in found:
        raise PointNetError(f"needs columns named x, y and z, and has {', '.join(names[:20]) or 'none'}")
    channels = {name: [pairs[index][1] for index in at] for name, at in found.items()}
    for name, columns in channels.items():
        if any(column.ndim != 1 or column.dtype.kind not in "iuf" for column in columns):
            raise PointNetError(f"its {name} columns must each hold one number a point")
    for name, values in pairs:
        if name.lower() in ("rgb", "rgba") and values.ndim == 1 and values.itemsize == 4:  # PCL packs 0xAARRGGBB
            packed = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)
            channels.setdefault("rgb", [packed[:, 2], packed[:, 1], packed[:, 0]])
    return Scan(channels, names, triangles, degrees=simplify(names[found["xyz"][0]]) in _LONGITUDES)


def parse_layout(columns: str | Sequence[str]) -> Layout:
    """Checks a list such as "xyz,skip,rgb", where each `skip` is a column to leave out."""
    names = tuple(name.strip().lower() for name in (columns.split(",") if isinstance(columns, str) else columns))
    geometry.parse_channels(channels_of(names))
    return names


def channels_of(layout: Layout) -> list[str]:
    return [name for name in layout if name != "skip"]


def layout_width(layout: Layout) -> int:
    return sum(geometry.CHANNEL_WIDTHS.get(name, 1) for name in layout)


def from_unnamed(columns: Sequence[np.ndarray], layout: Layout, usual: Sequence[Layout] = ()) -> Scan:
    """A scan from [N] columns without names. `usual` are the layouts that the file's format has by convention."""
    total, layout = len(columns), layout or ("xyz",)
    if total < 3:
        raise PointNetError(f"has {total} column(s) of numbers, and x, y and z need three")
    if total not in (3, layout_width(layout)) and _counts_rows(columns):
        columns = columns[1:]
    hint = ""
    if len(columns) != layout_width(layout):
        alpha = layout == ("xyz", "rgb") and len(columns) == 7 and any((columns[6] == top).all() for top in (1, 255))
        conventional = [known for known in usual if layout_width(known) == len(columns)]
        if conventional and not alpha:
            layout = conventional[0]
        elif not alpha:  # other channels are unknown, which matters only if they are asked for
            hint = (
                f"It has {len(columns)} columns without names, and {','.join(layout)} makes {layout_width(layout)}. "
                "Name them all, in order, with --channels (`skip` is a column to leave out), or add a header line"
            )
            if layout[0] != "xyz":
                raise PointNetError(hint)
            layout = ("xyz",)
    remaining = iter(columns)
    channels = {name: [next(remaining) for _ in range(layout_width((name,)))] for name in layout}
    channels.pop("skip", None)
    return Scan(channels, [f"column {number + 1}" for number in range(total)], hint=hint)


def _counts_rows(columns: Sequence[np.ndarray]) -> bool:
    """Whether the first column is an index: whole numbers that go up by one, or just go up beside fractions."""
    first = columns[0][:1000].astype(np.float64)
    if len(first) < 3 or (first % 1).any():
        return False
    fractions = all((column[:1000] % 1).any() for column in columns[1:4])
    return bool((np.diff(first) == 1).all() or (fractions and (np.diff(first) > 0).all()))
