"""The units of a LAS file's coordinate system, from its WKT or its GeoTIFF keys."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pointnet_tf.data.readers import names

# GeoTIFF's keys, and the values that matter
_MODEL_TYPE, _PROJECTED_CRS, _LINEAR_UNIT, _VERTICAL_CRS, _VERTICAL_UNIT = 1024, 3072, 3076, 4096, 4099
_GEOGRAPHIC = 2
_METRES = {9001: 1.0, 9002: names.FOOT, 9003: names.US_SURVEY_FOOT}
_WKT_UNIT = re.compile(r'\b(?:LENGTH)?UNIT\s*\[\s*"([^"]*)"\s*,\s*(\d*\.?\d+(?:e[+-]?\d+)?)', re.IGNORECASE)


class Units(NamedTuple):
    degrees: bool = False
    horizontal: float | None = None  # metres
    vertical: float | None = None

    def per_axis(self) -> tuple[float, float, float] | None:
        """Where only one direction has a unit, the other has it too."""
        across, up = self.horizontal or self.vertical, self.vertical or self.horizontal
        return (across, across, up) if across and up else None


def units(records: Iterable[Any]) -> Units:
    """From laspy's variable-length records. The WKT comes first, and the keys fill in what it leaves out."""
    wkt, keys = Units(), Units()
    for record in records:
        if hasattr(record, "geo_keys"):
            keys = _from_keys({key.id: key.value_offset for key in record.geo_keys})
        elif wkt == Units():
            wkt = _from_wkt(getattr(record, "string", ""))
    return keys if wkt == Units() else wkt._replace(vertical=wkt.vertical or keys.vertical)


def _from_wkt(wkt: str) -> Units:
    """Not by PROJ, which refuses the misplaced brackets that survey software writes."""
    horizontal, *vertical = re.split(r"VERT(?:_?CS|CRS|ICALCRS)\s*\[", wkt.partition("TARGETCRS")[0], maxsplit=1)
    degrees = "PROJC" not in horizontal and bool(re.search(r"GEOG(CS|CRS)|CS\[ellipsoidal", horizontal))
    return Units(degrees, None if degrees else _last_unit(horizontal), _last_unit("".join(vertical)))


def _last_unit(wkt: str) -> float | None:
    """The name outranks the number, as some writers give feet a size of 1."""
    for name, size in _WKT_UNIT.findall(wkt)[-1:]:
        return None if "degree" in name.lower() else names.metres(name) or float(size)
    return None


def _from_keys(keys: dict[int, int]) -> Units:
    degrees = keys.get(_MODEL_TYPE) == _GEOGRAPHIC
    horizontal = None if degrees else _METRES.get(keys.get(_LINEAR_UNIT, 0)) or _unit_of(keys.get(_PROJECTED_CRS, 0))
    return Units(degrees, horizontal, _METRES.get(keys.get(_VERTICAL_UNIT, 0)) or _unit_of(keys.get(_VERTICAL_CRS, 0)))


def _unit_of(epsg_code: int) -> float | None:
    if not 1024 <= epsg_code < 32767:
        return None
    import pyproj

    try:
        system = pyproj.CRS.from_epsg(epsg_code)
    except pyproj.exceptions.CRSError:
        return None
    return system.axis_info[0].unit_conversion_factor if system.is_projected or system.is_vertical else None
