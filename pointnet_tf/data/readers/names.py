"""What the names of columns mean: their channel, their axis and their unit."""

import re
import unicodedata
from collections.abc import Sequence

from pointnet_tf.errors import PointNetError

_LONGITUDES = ("lon", "long", "lng", "longitude")
_HEIGHTS = ("elevation", "elev", "height", "altitude", "alt", "ele", "h", "hoehe", "höhe")
_MAP_AXES = [
    *[("easting", "northing"), ("eastings", "northings"), ("east", "north"), ("e", "n"), ("rechtswert", "hochwert")],
    *[(longitude, latitude) for longitude in _LONGITUDES for latitude in ("lat", "latitude")],
]
_POSITION = (
    *("pos", "position", "positions", "point", "points", "pt", "coord", "coords", "coordinate", "coordinates", "xyz"),
    *("pointsmxyz", "vertex", "location", "cartesian", "world", "global", "local", "utm"),
)


def _components(stems: Sequence[str], letters: Sequence[str]) -> list[tuple[str, ...]]:
    """The ways to name three components: pos_x, x_pos, Point:0 as ParaView does, Location_1 as MATLAB does."""
    forms = [("{0}{1}", letters), ("{1}{0}", letters), ("{0}{1}", "012"), ("{0}{1}", "123")]
    return [tuple(form.format(stem, part) for part in parts) for stem in stems for form, parts in forms]


# For each channel, the names that its columns go by together, best first, as `simplify` leaves them.
_NAMES: dict[str, list[tuple[str, ...]]] = {
    "xyz": [
        *[("x", "y", "z"), ("x1", "y1", "z1"), ("px", "py", "pz")],
        *_components(_POSITION, "xyz"),
        *[(*axes, height) for axes in [("x", "y"), *_MAP_AXES] for height in ("z", *_HEIGHTS)],
    ],
    "rgb": [
        *[("red", "green", "blue"), ("r", "g", "b"), ("rf", "gf", "bf")],
        *_components(("diffuse", "color", "colour"), ("red", "green", "blue")),
        *_components(("color", "colour", "colors", "colours", "rgb", "rgba"), "rgb"),
    ],
    "intensity": [
        (name,)
        for name in (
            *("intensity", "intensities", "reflectance", "reflectivity", "remission", "i"),
            *("signal", "signalphotons", "amplitude"),
        )
    ],
    "normal": [("nx", "ny", "nz"), *_components(("normal", "normals", "norm"), "xyz")],
}
_OTHER_QUANTITIES = {
    *("time", "timestamp", "t", "gpstime", "frame", "label", "class", "classification", "id", "index"),
    *("range", "distance", "depth", "azimuth", "theta", "phi", "ring", "rho", "radius", "az", "el"),
}
_LABELS = (
    *("classification", "label", "labels", "class", "classes", "classid", "labelid", "semantic", "semanticlabel"),
    *(
        "semanticlabels",
        "semanticid",
        "semclass",
        "sem",
        "seg",
        "segment",
        "segmentation",
        "part",
        "parts",
        "partid",
        "pid",
    ),
)
_KNOWN = _OTHER_QUANTITIES.union(*(group for groups in _NAMES.values() for group in groups)) - {"e", "n", "h", "i", "b"}

FOOT, US_SURVEY_FOOT = 0.3048, 1200 / 3937
_METRES = {
    r"m|met(er|re)s?": 1.0,
    r"km|kilomet(er|re)s?": 1e3,
    r"dm|decimet(er|re)s?": 0.1,
    r"cm|centimet(er|re)s?": 0.01,
    r"mm|millimet(er|re)s?": 1e-3,
    r"[uµμ]m|micromet(er|re)s?|microns?": 1e-6,
    r"nm|nanomet(er|re)s?": 1e-9,
    r"(intl?|international)?(ft|foot|feet)": FOOT,
    r"(us|ussurvey|survey|s)(ft|foot|feet)|(ft|foot|feet)us": US_SURVEY_FOOT,
    r"in|inch|inches": 0.0254,
    r"yd|yards?": 0.9144,
}
_DEGREES = r"deg|degrees?|°"
# Directions and datums, which brackets may hold beside a unit or in its place.
_NOT_UNITS = (
    r"\b((east|north)(ings?)?|west|south|up|down|left|right|forward|elevation|height|altitude|depth|[enxyz]|local|world"
    r"|a?msl|a\.?s\.?l|agl|aod|ahd|nh?n|ellipsoid(al)?|orthometric|float\d*|double"
    r"|(utm|wgs|epsg|etrs|nad|navd|ngvd|egm)[ :]?\d*[ns]?)\b|^[\d-]$"
)
BRACKETS = r"\s*\([^()]*\)|\s*\[[^\[\]]*\]"
_SUFFIX = re.compile(rf"(?:[_ /]in)?[_ /.]+(us[_ ]ft|ft[_ ]us|{'|'.join(_METRES)}|{_DEGREES})$")


def _lower(name: str) -> str:
    """Lower case, with full-width letters and brackets as ASCII."""
    return unicodedata.normalize("NFKC", name).lower()


def simplify(name: str) -> str:
    """ "//X", "X (m)", "x_mm", "scalar_X" and ROS's "field.x" are all "x"."""
    name = _SUFFIX.sub("", re.sub(BRACKETS, "", re.sub(r"\[(\d)\]", r"\1", _lower(name))).strip())
    return re.sub(r"^(scalar[_ ]|field\.)|[\W_]", "", name)


def locate(names: Sequence[str]) -> dict[str, list[int]]:
    """The positions of the columns of each channel that the names cover. Of two columns of one name, the first."""
    first = {simplify(name): at for at, name in reversed(list(enumerate(names)))}
    found = {channel: next(filter(set(first).issuperset, groups), ()) for channel, groups in _NAMES.items()}
    return {channel: [first[name] for name in group] for channel, group in found.items() if group}


def label_among(names: Sequence[str], wanted: str | None = None) -> str | None:
    """The name of the field that holds a point's label: the one that is `wanted`, or one with a usual name."""
    simple = {simplify(name.rpartition("/")[2]): name for name in reversed(names)}
    if wanted:
        return wanted if wanted in names else simple.get(simplify(wanted))
    return next((simple[name] for name in _LABELS if name in simple), None)


def count_known(names: Sequence[str]) -> int:
    return sum(simplify(name) in _KNOWN for name in names)


def are_neutral(names: Sequence[str]) -> bool:
    """Whether names only count their columns, as V1, V2, V3 and a, b, c and x_raw, y_raw, z_raw do."""
    if len(set(map(len, names))) != 1:
        return False
    varying = [letters for letters in zip(*map(str.lower, names), strict=True) if len(set(letters)) > 1]
    return len(varying) == 1 and len({ord(letter) - at for at, letter in enumerate(varying[0])}) == 1


def metres(unit: str) -> float | None:
    """The metres in a unit such as "mm", "[ft]" or "US survey foot"."""
    unit = re.sub(r"[\W_]", "", unit.lower().removeprefix("in "))
    return next((size for pattern, size in _METRES.items() if re.fullmatch(pattern, unit)), None)


def is_unit(unit: str) -> bool:
    return bool(metres(unit) or re.fullmatch(_DEGREES, unit.lower().strip("()[] ")))


def _unit(name: str) -> str:
    """The text of a name's unit, known or not; empty if it has none."""
    stated = [text.strip()[1:-1] for text in re.findall(BRACKETS, _lower(name))]
    stated += [suffix[1] for suffix in _SUFFIX.finditer(_lower(name))]
    stated = [re.sub(_NOT_UNITS, "", text).strip(" ,.") for text in stated]
    return next(filter(is_unit, stated), "".join(stated))


def in_degrees(axes: Sequence[str]) -> bool:
    """Whether the names of x, y and z say that the first two are longitude and latitude in degrees."""
    units = [_unit(name) for name in axes[:2]]
    if any(metres(unit) or unit.startswith("rad") for unit in units):
        return False
    return simplify(axes[0]) in _LONGITUDES or all(map(is_unit, units))


def up_axis(axes: Sequence[str]) -> str | None:
    x, y, z = map(simplify, axes)
    return "z" if (x, y) in _MAP_AXES or z in _HEIGHTS or in_degrees(axes) else None


def units(axes: Sequence[str]) -> tuple[float, float, float] | None:
    """The metres in one x, y and z, by their names. An axis without a unit has that of x and y."""
    texts, degrees = [_unit(name) for name in axes], in_degrees(axes)
    unknown = [text for text in texts[2 * degrees :] if text and not metres(text)]
    if unknown and {text or texts[0] or texts[1] for text in texts} != {unknown[0]}:
        raise PointNetError(
            f"its columns {', '.join(axes)} differ in their units, and {unknown[0]} is not a known unit of length, so "
            "its proportions are unknown; write each unit as m, cm, mm, um, ft or in"
            + (", or save the file as UTF-8" if "\\x" in unknown[0] else "")
        )
    x, y, z = map(metres, texts)
    if degrees:
        return (1.0, 1.0, z) if z else None
    if horizontal := x or y:
        return horizontal, y or horizontal, z or horizontal
    if z not in (None, 1.0):
        raise PointNetError(
            f"its column {axes[2]} has a unit, and {axes[0]} and {axes[1]} have none, so its proportions are unknown; "
            f"give all three a unit, as in {axes[0]} (m)"
        )
    return (z, z, z) if z else None
