"""Works out, from its first lines, how a table of points is written: separator, header and where the data starts."""

import functools
import re
from collections import Counter
from typing import NamedTuple

from pointnet_tf.data.readers import header, names, text
from pointnet_tf.data.readers.cells import SPREADSHEET_ERROR, is_number, line_error, split
from pointnet_tf.errors import PointNetError

# In order of preference. A blank is any run of blanks, and ", " keeps a bare comma free to be the decimal mark.
_SEPARATORS = (";", "|", "\t", " ", ", ", ",")
_SAMPLE_ROWS, _TITLE_ROWS = 40, 3
_ONE_DIGIT = str.maketrans("023456789", "1" * 9)  # which leaves a table a few patterns of line to work out
COMMENTS = ("#", "//", "%")


class Dialect(NamedTuple):
    separator: str
    width: int  # cells a row
    numeric: list[int]  # the columns that hold numbers
    start: int  # the index of the first line of data
    names: list[str] | None = None  # the header's
    heading: tuple[str, ...] = ()  # the lines of names and units, which files that were joined repeat
    promised: int | None = None  # by a count line


def content(line: str) -> str:
    """A line without its comment; nothing for an empty row."""
    is_comment = line.lstrip().startswith(COMMENTS) and not re.match(SPREADSHEET_ERROR, line)
    if is_comment or not line.strip(' \t\n,;|"\x1a\xa0'):
        return ""
    return (re.sub(r"\s#\s.*", "", line) if "#" in line else line).strip(" \n")


def count_line(line: str, width: int) -> int | None:
    """The N of a line that says only N, or N and the width."""
    count = re.fullmatch(rf'\s*"?(\d{{1,30}})"?([\s,;|]+{width})?[\s,;|]*', line)
    return int(count[1]) if count else None


def detect(head: text.Block) -> Dialect:
    style, top = _find_rows(head), 0
    first_cell = split(content(head.lines[style.start]), style.separator)[0]
    may_have_index = first_cell.isdecimal() or 0 not in style.numeric
    # A title may have numbers where the data has them, but the data never starts above its header.
    for at, line in enumerate(head.lines[: style.start + _TITLE_ROWS]):
        if found := header.known(line, style.separator, style.width, style.numeric, may_have_index):
            style, top = _find_rows(head, at + 1)._replace(names=found, heading=(content(line),)), at + 1
            break
    for at, line in enumerate(head.lines[top : style.start], top):
        if (count := count_line(content(line), style.width)) is not None:
            style = style._replace(promised=count)
        elif top and (found := header.with_units(style.names or [], line, style.separator)):
            style = style._replace(names=found, heading=(*style.heading, content(line)))
        elif not top and content(line).split() == [str(number) for number in range(style.width - 1)]:
            style = _without_index(style, 1)  # pandas' header, between blanks
        elif _looks_like_data([cell for cell in split(content(line), style.separator) if cell], style.width):
            return style._replace(start=at)  # parsing it will say what is wrong
        elif not style.names:
            style = _without_index(style, header.index_columns(line, style.separator, style.width))
            found = header.unknown(line, style.separator, style.width, style.numeric)
            if found and "xyz" in names.locate(found):
                cause = f"the header has {len(found)} names, and the rows have {style.width} values"
                raise line_error(head.first + at, f"{cause}: {', '.join(found[:40])}")
            style = style._replace(names=found)
    return style if top else _skip_column_numbers(style, head.lines)


def _without_index(style: Dialect, index_columns: int) -> Dialect:
    return style._replace(numeric=[column for column in style.numeric if column >= index_columns])


def _find_rows(head: text.Block, start: int = 0) -> Dialect:
    """The separator and width that most lines of numbers have, and the first such line."""
    sample: dict[int, str] = {}
    for at, line in enumerate(map(content, head.lines[start:]), start):
        if _likeliest_form(pattern := line if "#" in line else line.translate(_ONE_DIGIT)):
            sample[at] = pattern
        if len(sample) == _SAMPLE_ROWS:
            break
    if not sample:
        found = next(head.rows(), (0, ""))[1]
        raise PointNetError(f"has no line of three or more numbers near its top; it starts with {found[:60]!r}")
    separator, width = Counter(filter(None, map(_likeliest_form, reversed(sample.values())))).most_common(1)[0][0]
    alike = {pattern: cells for pattern in set(sample.values()) if len(cells := split(pattern, separator)) == width}
    rows = [at for at, pattern in sample.items() if pattern in alike]
    numbers = {pattern: _numeric(cells) for pattern, cells in alike.items()}
    votes = Counter(column for at in rows for column in numbers[sample[at]])
    numeric = [column for column in range(width) if 2 * votes[column] >= len(rows)]
    if len(numeric) < 3:
        raise line_error(head.first + min(rows), "from here on, no three columns hold numbers throughout")
    if separator == "," and width >= 6 and _splits_fractions([split(content(head.lines[at]), ",") for at in rows]):
        cause = "commas seem to be both the separator and the decimal mark; separate the columns with ; or a blank"
        raise line_error(head.first + min(rows), cause)
    if separator == ", " and not any("," in cell for cells in alike.values() for cell in cells):
        separator = ","
    return Dialect(separator, width, numeric, min(rows))


@functools.lru_cache(1024)
def _likeliest_form(line: str) -> tuple[str, int] | None:
    """The separator and the number of cells of a line of three or more numbers.

    The separator that leaves the least text wins, so "1,5 2,5 3,5" and "1.5, 2.5, 3.5" both have three numbers.
    """
    options = [(mark, split(line, mark)) for mark in _SEPARATORS if mark in line or mark == " "]
    options = [(mark, cells) for mark, cells in options if len(_numeric(cells)) >= 3]
    return next(((mark, len(cells)) for mark, cells in sorted(options, key=lambda option: _misfits(option[1]))), None)


def _numeric(cells: list[str]) -> list[int]:
    return [at for at, cell in enumerate(cells) if cell and is_number(cell)]


def _misfits(cells: list[str]) -> int:
    """How many cells are text with digits in it, as the pieces of a wrongly split row are."""
    return sum(not is_number(cell) and any(map(str.isdigit, cell)) for cell in cells)


def _splits_fractions(rows: list[list[str]]) -> bool:
    """Whether these are whole parts and fractions in turn, going by cells such as -0 and 05."""
    wholes, fractions = ([cell for cells in rows for cell in cells[first:6:2]] for first in (0, 1))
    if not all(map(str.isdecimal, fractions)) or any(re.search(r"\.|^0\d", cell) for cell in wholes):
        return False
    return "-0" in wholes or any(re.match(r"0\d", cell) for cell in fractions)


def _skip_column_numbers(style: Dialect, lines: list[str]) -> Dialect:
    """pandas heads unnamed columns with 0, 1, 2, which look like a row. The columns before them are its index."""
    rest = (split(content(line), style.separator) for line in lines[style.start :][:_SAMPLE_ROWS])
    first = next(rest)
    numbered = _numeric(first)
    if not numbered or not all(first[at].isdecimal() for at in numbered):
        return style
    numbers, unnamed_index = [int(first[at]) for at in numbered], not first[0]
    counts = numbers == list(range(len(numbers))) or (unnamed_index and numbers == sorted(set(numbers)))
    fractions = any(re.search(r"\d[.,]\d", cell) for cells in rest for cell in cells)
    if counts and (fractions or (numbers[0] == 0 and (unnamed_index or numbered[0] > style.numeric[0]))):
        return _without_index(style, numbered[0])._replace(start=style.start + 1)
    return style


def _looks_like_data(cells: list[str], width: int) -> bool:
    """Whether a line above the regular rows is a damaged row, and not a title."""
    line, numeric = " ".join(cells), _numeric(cells)
    if re.search(r"\d[:/]\d|\d\.\d+\.\d{4}$", line):  # a time or a date
        return False
    fractions, starts_a_row = len(re.findall(r"\w[.,]\d|\d[.,]\w", line)), len(cells) == width and 0 in numeric
    if re.search(r"[^\W\d]{3}", line):  # a word
        return (fractions >= 2 and len(numeric) >= width - 1) or (fractions >= 1 and starts_a_row)
    return fractions >= 2 or len(numeric) >= 2 or starts_a_row
