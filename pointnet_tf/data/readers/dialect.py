"""Works out, from its first lines, how a table of points is written: separator, header and where the data starts."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from pointnet_tf.data.readers import fields, text
from pointnet_tf.errors import PointNetError

# In order of preference. None is any run of blanks, and ", " keeps a bare comma free to be the decimal mark.
_SEPARATORS = (";", "|", "\t", None, ", ", ",")
_SAMPLE_ROWS, _TITLE_ROWS = 40, 3
_NEVER_X = ("time", "timestamp", "t", "gpstime", "frame", "label", "class", "intensity")
_LONGEST_HEADER = 10_000
COMMENTS = ("#", "//", "%")


class Dialect(NamedTuple):
    separator: str | None
    width: int  # cells a row
    numeric: list[int]  # the columns that hold numbers
    names: list[str] | None  # one a cell, if the header names x, y and z
    start: int  # the index of the first line of data
    promised: int | None  # by a count line


def split(line: str, separator: str | None) -> list[str]:
    """The cells of a line; none for a comment or an empty row."""
    if line.lstrip().startswith(COMMENTS) or not line.strip(' \t\n,;|"\x1a\xa0'):
        return []
    return _cells(re.sub(r"\s#\s.*", "", line) if "#" in line else line, separator)


def _cells(line: str, separator: str | None) -> list[str]:
    if separator == ", " or (separator is None and '"' not in line):
        cells = line.split(separator)
    else:
        line = " ".join(line.split()) if separator is None else line.rstrip("\n")
        try:
            cells = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True), [])
        except csv.Error:  # a cell of more than 128 kB
            cells = [line]
    return [cell.strip() for cell in cells]


def _numeric(cells: list[str]) -> list[int]:
    return [at for at, cell in enumerate(cells) if cell and cell[-1] != "," and text.number(cell) is not None]


def detect(head: text.Block) -> Dialect:
    sample: list[tuple[int, str | None, list[str]]] = []
    for at, line in enumerate(head.lines):
        options = [(separator, split(line, separator)) for separator in _SEPARATORS if (separator or "") in line]
        # The separator that leaves the least text wins, so "1,5 2,5 3,5" and "1.5, 2.5, 3.5" both have three numbers.
        options = [(separator, cells) for separator, cells in options if len(_numeric(cells)) >= 3]
        if options:
            sample.append((at, *min(options, key=lambda option: _misfits(option[1]))))
        if len(sample) == _SAMPLE_ROWS:
            break
    if not sample:
        found = next(head.rows(), (0, ""))[1]
        raise PointNetError(f"has no line of three or more numbers near its top; it starts with {found[:60]!r}")

    separator, width = Counter((separator, len(cells)) for _, separator, cells in reversed(sample)).most_common(1)[0][0]
    rows = [(at, cells) for at, _, _ in sample if len(cells := split(head.lines[at], separator)) == width]
    votes = Counter(column for _, cells in rows for column in _numeric(cells))
    numeric = [column for column in range(width) if 2 * votes[column] >= len(rows)]
    # A title may have numbers where the data has them, but the data never starts above its header.
    above = range(rows[min(len(rows) - 1, _TITLE_ROWS)][0])
    header = next((at for at in above if _axes(_names(head.lines[at], separator, width, numeric)) == 3), -1)
    rows = [(at, cells) for at, cells in rows if at > header]
    start = rows[0][0]
    if _is_column_numbers([cells for _, cells in rows]):
        start += 1
    if len(numeric) < 3:
        raise text.line_error(head.first + start, "from here on, no three columns hold numbers throughout")
    if separator == "," and width >= 6 and _splits_fractions([cells for _, cells in rows]):
        cause = "commas seem to be both the separator and the decimal mark; separate the columns with ; or a blank"
        raise text.line_error(head.first + start, cause)
    return Dialect(
        separator,
        width,
        numeric,
        *_read_preamble(head, range(max(header, 0), rows[0][0]), start, separator, width, numeric),
    )


def _misfits(cells: list[str]) -> int:
    """How many cells are text with digits in it, as the pieces of a wrongly split row are."""
    numeric = set(_numeric(cells))
    return sum(at not in numeric and any(map(str.isdigit, cell)) for at, cell in enumerate(cells))


def _splits_fractions(rows: list[list[str]]) -> bool:
    """Whether these are whole parts and fractions in turn, going by cells such as -0 and 05."""
    wholes, fractions = ([cell for cells in rows for cell in cells[first:6:2]] for first in (0, 1))
    if not all(map(str.isdecimal, fractions)) or any(re.search(r"\.|^0\d", cell) for cell in wholes):
        return False
    return "-0" in wholes or any(re.match(r"0\d", cell) for cell in fractions)


def _is_column_numbers(rows: list[list[str]]) -> bool:
    """pandas heads unnamed columns with 0, 1, 2."""
    first = [cell for cell in rows[0] if cell]
    fractions = not all(cell.lstrip("-").isdecimal() for cells in rows[1:] for cell in cells if cell)
    return first == [str(column) for column in range(len(first))] and (fractions or not rows[0][0])


def _read_preamble(
    head: text.Block, preamble: range, start: int, separator: str | None, width: int, numeric: list[int]
) -> tuple[list[str] | None, int, int | None]:
    """The names of the columns, the start of the data and the promised count, from the lines above it."""
    names = count = None
    for at in preamble:
        line = head.lines[at]
        cells = [cell for cell in split(line, separator) if cell]
        if found := _names(line, separator, width, numeric):
            names = found
        elif names is None and cells and sorted(fields.locate(_words(line)).get("xyz", [])) in ([0, 1, 2], [1, 2, 3]):
            cause = f"the header has {len(_words(line))} names, and the rows have {width} values"
            raise text.line_error(head.first + at, cause)
        elif (promised := count_line(cells[:1] if cells[1:] == [str(width)] else cells)) is not None:  # N, or N 3
            count = promised
        elif _looks_like_data(cells, width):
            return names, at, count  # a damaged first row is not a title: parsing it will say what is wrong
    return names, start, count


def count_line(cells: list[str]) -> int | None:
    cells = [cell for cell in cells if cell]
    return int(cells[0]) if len(cells) == 1 and cells[0].isdecimal() and len(cells[0]) < 30 else None


def _looks_like_data(cells: list[str], width: int) -> bool:
    line, numbers = " ".join(cells), len(_numeric(cells))
    if re.search(r"\d[:/]\d|\d\.\d+\.\d{4}$", line):  # a time or a date
        return False
    fractions = len(re.findall(r"\d[.,]\d", line))
    if re.search(r"[^\W\d]{3}", line):  # a word
        return fractions >= 2 and numbers >= width - 1
    return fractions >= 2 or numbers >= 2


def _words(line: str) -> list[str]:
    """A header's names, whatever separates them."""
    return re.split(r"[\s,;|]+", line.strip())


def _axes(names: list[str] | None) -> int:
    return len(fields.locate(names or []).get("xyz", []))


def _names(line: str, separator: str | None, width: int, numeric: list[int]) -> list[str] | None:
    """One name a cell, if this line is a header. NumPy's and CloudCompare's are written as comments."""
    if len(line) > _LONGEST_HEADER:
        return None
    is_comment = line.lstrip().startswith(COMMENTS)
    line = re.sub(r"^[\s#/%]*(columns?|fields?|format)\s*[:=]|^ *[#/%]+", "", fields.UNIT.sub("", line), flags=re.I)
    for cells in (_cells(line, separator), _words(line)):
        axes = _axes(cells)
        while len(cells) > width and not cells[-1]:
            cells.pop()
        if axes == 3 and len(cells) == width - 1 and numeric[-1] == width - 1:
            return ["index", *cells]  # R gives its row names no heading
        if axes == 3 and numeric[-1] < len(cells) <= width:
            return cells + [""] * (width - len(cells))
        misleading = axes == 2 or fields.simplify("".join(cells[numeric[0] :][:1])) in _NEVER_X
        if misleading and len(cells) == width and not is_comment and not _numeric(cells):
            return cells  # to be refused, as its first three columns are not x, y and z
    return None
