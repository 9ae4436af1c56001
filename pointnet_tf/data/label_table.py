"""Reads a table with a row for each file, as spreadsheets save it."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from pointnet_tf.data.readers.cells import SPREADSHEET_ERROR, is_number, line_error
from pointnet_tf.errors import PointNetError

_HEADINGS = {
    "file": r"(file|scan)s?( ?(name|path))?|path",
    "label": r"(label|class|category)( ?name)?",
    "split": r"split|(sub)?set",
    "group": r"group( ?(id|name|no\.?|number))?",
}
_TITLE_ROWS = 30
_SAVE_AGAIN = "save it from the spreadsheet as CSV UTF-8"
_NOTHING = re.compile(rf"[-?\N{{EN DASH}}]|n/a|nan|{SPREADSHEET_ERROR}", re.IGNORECASE)


class NoHeader(PointNetError):
    pass


class Row(NamedTuple):
    line: int
    file: str
    labels: tuple[str, ...]
    split: str
    group: str


class Table(NamedTuple):
    label_names: list[str]  # the headings of the rows' `labels`
    rows: list[Row]  # but for the empty ones. A cell that marks a missing value is empty
    description: str  # of what each column is taken for


def folded(text: str) -> str:
    """What all spellings of a name share."""
    return unicodedata.normalize("NFC", text).casefold()


def read_table(content: bytes, label_field: str | None) -> Table:
    """`label_field` names the columns to learn, with commas between them."""
    text = content.decode("utf-8-sig", "replace")
    try:
        separator, top = _find_header(text)
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise PointNetError(f"is not UTF-8 text; {_SAVE_AGAIN}")
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True)
        header, *body = [(reader.line_num, [_plain(cell) for cell in row]) for row in reader][top:]
    except csv.Error as error:
        raise PointNetError(f"is not a table: {error}; is a quote left open?") from None
    names = header[1]
    file, split, group = (_column(names, _HEADINGS[key]) for key in ("file", "split", "group"))
    whole = label_field and _column(names, re.escape(_spaced(label_field))) >= 0  # a heading may have a comma
    wanted = [] if not label_field else [label_field] if whole else [name.strip() for name in label_field.split(",")]
    columns = _label_columns(names, wanted, {file, split, group})
    rows = []
    for line, cells in body:
        if any(cells[len(names) :]):
            cause = f"has {len(cells)} cells, and the header {len(names)}; put a cell with {separator!r} in quotes"
            raise line_error(line, cause)
        if any(cells) and cells != names:
            at = {column: cell for column, cell in enumerate(cells) if not _NOTHING.fullmatch(cell)}
            labels = tuple(at.get(column, "") for column in columns)
            rows.append(Row(line, at.get(file, ""), labels, at.get(split, ""), at.get(group, "")))
    roles = {file: "the file", split: "the split", group: "the group"} | dict.fromkeys(columns, "learnt")
    description = "; ".join(f"{name} is {roles.get(at, 'passed over')}" for at, name in enumerate(names) if name)
    return Table([names[column] for column in columns], rows, description)


def _plain(cell: str) -> str:
    """Without the blanks around it, or the apostrophe that keeps it from being taken for a formula or a number."""
    return re.sub(r"(?i)^'(?=[-+=@\d]|true$|false$)", "", unicodedata.normalize("NFC", cell).strip("\0").strip())


def _find_header(text: str) -> tuple[str, int]:
    """The separator and the row that give a `file` column, no numbers, and the most other columns."""
    found = []
    for separator in ",;\t|":
        for at, row in enumerate(islice(csv.reader(io.StringIO(text, newline=None), delimiter=separator), _TITLE_ROWS)):
            if len(cells := list(filter(None, map(_plain, row)))) > 1 and _column(cells, _HEADINGS["file"]) >= 0:
                found.append((not any(map(is_number, cells)), len(cells), -at, separator))
    if not found:
        raise NoHeader(f"has no header with a column called file, filename or path. If it has, {_SAVE_AGAIN}")
    *_, above, separator = max(found)
    return separator, -above


def _column(names: Sequence[str], pattern: str) -> int:
    """Its place, or -1. Of several, the one whose name is shortest, as `file` is beside `file path`."""
    found = sorted((len(name), at) for at, name in enumerate(names) if re.fullmatch(pattern, _spaced(name)))
    if len(found) > 1 and _spaced(names[found[0][1]]) == _spaced(names[found[1][1]]):
        raise PointNetError(f"has two columns called {names[found[0][1]]}")
    return found[0][1] if found else -1


def _spaced(name: str) -> str:
    return re.sub(r"[\s_]+", " ", folded(name)).strip()


def _label_columns(names: list[str], wanted: Sequence[str], taken: set[int]) -> list[int]:
    others = [at for at, name in enumerate(names) if name and at not in taken]
    columns = [_column(names, re.escape(_spaced(name))) for name in wanted]
    columns = [
        int(name) if at < 0 and name.isdecimal() and int(name) in others else at
        for name, at in zip(wanted, columns, strict=True)
    ]
    usual = next((at for at in (_column(names, "label"), _column(names, _HEADINGS["label"])) if at >= 0), -1)
    columns = columns or (others if len(others) == 1 else [usual])
    if min(columns) < 0 or len(set(columns)) < len(columns):
        raise PointNetError(
            f"expected the column{'s' * (len(wanted) > 1)} {', '.join(wanted) or 'label'}; it has "
            f"{', '.join(filter(None, names))}. Name the labels' with --label_field"
        )
    return columns
