"""Tells a table's header from a title, and reads its names and units."""

import re
from itertools import dropwhile

from pointnet_tf.data.readers import names
from pointnet_tf.data.readers.cells import is_number, split

_LONGEST = 10_000
_COMMENT_MARK = re.compile(r"^[\s#/%]*(columns?|fields?|format)\s*[:=]|^ *[#/%]+", re.IGNORECASE)
_NUMBER = re.compile(r"\b\d+\b")
_ONLY_NUMBERS = re.compile(r"[-+.,;\d\seE]*")
_PROSE = re.compile(r"(?i:\s(of|by|the|from|with|for|and|in|on|at|is|-)\s)|:\s|[.!]$|^[A-Z][a-z]+( [a-z]{2,})+$")


def _cells(line: str, separator: str) -> list[str]:
    """A header may be a comment, as NumPy's is, and need not have the separator of the rows."""
    line = _COMMENT_MARK.sub("", line[:_LONGEST]).strip(" \n")
    if separator != " " and separator in line:
        return split(line, separator)
    return [word.strip().strip('"') for word in re.findall(rf'(?:"[^"]*"|{names.BRACKETS}|[^\s,;|])+', line)]


def known(line: str, separator: str, width: int, numeric: list[int], may_have_index: bool) -> list[str] | None:
    """A name a cell, if this line names x, y and z and fits the rows."""
    if _ONLY_NUMBERS.fullmatch(line):  # as most lines are, and this is quicker
        return None
    for cells in (_cells(line, separator), _cells(line, " ")):
        if may_have_index and len(cells) == width - 1 == numeric[-1]:
            cells = ["index", *cells]  # R gives its row names no heading
        if "xyz" in names.locate(cells) and numeric[-1] < len(cells) and not any(cells[width:]):
            return (cells + [""] * width)[:width]
    return None


def index_columns(line: str, separator: str, width: int) -> int:
    """How many columns a header leaves unnamed at its start, as pandas and R do for the index."""
    cells = _cells(line, separator)
    if len(cells) == width - 1 >= 3 and line.startswith('"'):
        return 1
    named = list(dropwhile(lambda cell: not cell, cells))
    return width - len(named) if len(cells) == width and len(named) > 1 and all(named) else 0


def unknown(line: str, separator: str, width: int, numeric: list[int]) -> list[str] | None:
    """The names, if this line is a header that gives no reason to take the first three columns for x, y and z."""
    cells, is_comment = [cell for cell in _cells(line, separator) if cell], bool(_COMMENT_MARK.match(line))
    delimited, prose = separator != " " and separator in line, _PROSE.search(_COMMENT_MARK.sub("", line).strip())
    if axes := names.locate(cells).get("xyz"):  # with more or fewer names than the rows have values
        harmless = axes == [0, 1, 2] and (is_comment or len(numeric) == 3)
        return None if harmless or prose else cells
    familiar = names.count_known(cells)
    if len(numeric) == 3:
        if len(cells) not in (3, width) or (not familiar and names.are_neutral(cells[-3:])):
            return None
        # Between blanks, three long words are more often a title than a header, unless the last is a height.
        named = delimited or names.up_axis(cells[-3:]) or all(len(names.simplify(cell)) <= 3 for cell in cells)
        sentence = re.sub(rf"{names.BRACKETS}| in \w+(?=[,;|\t])| in \w+$", "", _COMMENT_MARK.sub("", line).strip())
        title = _PROSE.search(sentence) or _NUMBER.search(sentence)
        return cells if familiar >= (1 if delimited else 2) or (named and not title) else None
    if delimited and not (is_comment and prose):
        return cells if len(cells) > 3 else None
    fits = len(cells) in (len(numeric), width) or (len(cells) > len(numeric) and not is_comment)
    return cells if fits and (familiar >= 3 or not (prose or any(map(is_number, cells)))) else None


def with_units(header: list[str], line: str, separator: str) -> list[str] | None:
    """The header with the units that this line under it gives to x, y and z."""
    axes, cells = sorted(names.locate(header)["xyz"]), _cells(re.sub(r"[()\[\]]", "", line), separator)
    if len(cells) >= len(header):
        cells = [cells[at] for at in axes]
    elif len(cells) != 3:  # blanks cannot show which columns have no unit
        cells = list(filter(names.is_unit, cells))
    legible = list(map(names.is_unit, cells))
    delimited = separator != " " and separator in line and not _COMMENT_MARK.match(line)
    if not all(legible) and (_PROSE.search(line) or not (any(legible) or (delimited and not _NUMBER.search(line)))):
        return None
    units = {at: cell for at, cell in zip(axes, cells, strict=False) if cell}
    return [f"{name} ({units[at]})" if at in units else name for at, name in enumerate(header)] if units else None
