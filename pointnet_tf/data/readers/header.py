"""Tells a table's header from a title, and reads its names and units."""

import re

from pointnet_tf.data.readers import names
from pointnet_tf.data.readers.cells import is_number, split

_LONGEST = 10_000
_COMMENT_MARK = re.compile(r"^[\s#/%]*(columns?|fields?|format)\s*[:=]|^ *[#/%]+", re.IGNORECASE)
_PROSE = re.compile(r"(?i:\s(of|by|the|from|with|for|and|in|on|at|is|-)\s)|:\s|[.!]$|^[A-Z][a-z]+( [a-z]{2,})+$")


def _cells(line: str, separator: str) -> list[str]:
    """A header may be a comment, as NumPy's is, and need not have the separator of the rows."""
    line = _COMMENT_MARK.sub("", line[:_LONGEST]).strip(" \n")
    if separator != " " and separator in line:
        return split(line, separator)
    return [word.strip().strip('"') for word in re.findall(rf'(?:"[^"]*"|{names.BRACKETS}|[^\s,;|])+', line)]


def known(line: str, separator: str, width: int, numeric: list[int]) -> list[str] | None:
    """A name a cell, if this line names x, y and z and fits the rows."""
    for cells in (_cells(line, separator), _cells(line, " ")):
        if len(cells) == width - 1 == numeric[-1]:
            cells = ["index", *cells]  # R gives its row names no heading
        if "xyz" in names.locate(cells) and numeric[-1] < len(cells) and not any(cells[width:]):
            return (cells + [""] * width)[:width]
    return None


def unknown(line: str, separator: str, width: int, numeric: list[int]) -> list[str] | None:
    """The names, if this line is a header that gives no reason to take the first three columns for x, y and z."""
    cells, is_comment = [cell for cell in _cells(line, separator) if cell], bool(_COMMENT_MARK.match(line))
    delimited, prose = separator != " " and separator in line, _PROSE.search(_COMMENT_MARK.sub("", line).strip())
    if axes := names.locate(cells).get("xyz"):  # with more or fewer names than the rows have values
        harmless = axes == [0, 1, 2] and (is_comment or len(numeric) == 3)
        return None if harmless or prose else cells
    familiar = names.count_known(cells)
    if len(numeric) == 3:
        return cells if len(cells) in (3, width) and familiar >= (1 if delimited else 2) else None
    if delimited and not (is_comment and prose):
        return cells if len(cells) > 3 else None
    fits = len(cells) in (len(numeric), width) or (len(cells) > len(numeric) and not is_comment)
    return cells if fits and (familiar >= 3 or not (prose or any(map(is_number, cells)))) else None


def with_units(header: list[str], line: str, separator: str) -> list[str] | None:
    """The header with the units that this line under it gives to x, y and z."""
    axes, cells = sorted(names.locate(header)["xyz"]), _cells(re.sub(r"[()\[\]]", "", line), separator)
    if len(cells) < len(header):  # blanks cannot show which columns have no unit
        units = dict(zip(axes, filter(names.is_unit, cells), strict=False))
    else:
        units = {at: cells[at] for at in axes if names.is_unit(cells[at])}
    named = [f"{name} ({units[at]})" if at in units else name for at, name in enumerate(header)]
    return named if units else None
