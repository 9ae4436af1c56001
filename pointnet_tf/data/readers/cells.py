"""Turns rows of text into numbers with Arrow's CSV parser. Arrow is imported late, as binary files do not need it."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pointnet_tf.errors import PointNetError

SPREADSHEET_ERROR = r"#(N/A|VALUE!|DIV/0!|REF!|NUM!|NAME\?)"
_MISSING = rf"|{SPREADSHEET_ERROR}|na|n/a|null|none|[+-]?(1\.#(qnan|snan|ind|inf)0*|nan(\(\w*\))?)"
# Thousands, where there can be no doubt: 1,234.5 and 1.234,5 and 1'234.
_GROUPED = {
    ",": r"\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})",
    r"\.": r"\d{1,3}(\.\d{3})+,\d+",
    "[\xa0\u202f']": "\\d{1,3}([\xa0\u202f']\\d{3})+([.,]\\d+)?",
}
_SIGN = "[-+\N{MINUS SIGN}]?"
_NUMBER = rf"{_MISSING}|{_SIGN}((\d+\.?\d*|\d*[.,]\d+)(e[+-]?\d+)?|inf|infinity|{'|'.join(_GROUPED.values())})"
is_number = re.compile(_NUMBER, re.IGNORECASE | re.ASCII).fullmatch


def line_error(line_number: int, cause: str) -> PointNetError:
    return PointNetError(f"line {line_number}: {cause}")


def split(line: str, separator: str) -> list[str]:
    """The cells of one line, for working out how a table is written."""
    pattern = r'((?:"[^"]*"|\S)+)' if separator == " " else rf'( *"[^"]*" *|.*?){re.escape(separator)}'
    return [cell.strip().strip('"').strip() for cell in re.findall(pattern, line + separator)]


def parse_regular(lines: list[str], separator: str, width: int, columns: Sequence[int]) -> np.ndarray | None:
    """[rows, columns] if every line has `width` cells and plainly spelled numbers. A blank stands for any blanks."""
    content = "".join(lines)
    first = next((line for line in lines if line.strip()), "").rstrip("\n")
    if separator == " " and first != " ".join(first.split()):
        content = content.replace("\t", " ")
        while len(shorter := content.replace("  ", " ")) < len(content):
            content = shorter
        content = content.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
    if separator != "," and "." not in content:
        content = content.replace(",", ".")
    try:
        table = _read_csv(content, separator, width, columns, "float64")
    except ValueError:
        return None
    if not table.num_rows or ('"' in content and table.num_rows != len(lines)):  # an open quote swallows lines
        return None
    return np.asarray(table.to_batches()[0].to_tensor())


def parse(rows: Sequence[tuple[int, str]], separator: str, width: int, columns: Sequence[int]) -> np.ndarray:
    """(line number, row) pairs -> [rows, columns], in any usual spelling and with NaN for what is marked as missing."""
    lines = [row + "\n" for _, row in rows]
    if not lines:
        return np.empty((0, len(columns)))
    if (numbers := parse_regular(lines, separator, width, columns)) is not None:
        return numbers
    import pyarrow
    from pyarrow import compute

    uneven: list[Any] = []

    def skip(row: Any) -> str:
        uneven.append(row)
        return "skip"

    table = _read_csv("".join(lines), separator, width, columns, "string", skip)
    if uneven:
        line_number, row = rows[uneven[0].number - 1]
        raise line_error(line_number, f"expected {width} values, found {uneven[0].actual_columns}: {row[:60]!r}")
    if table.num_rows != len(rows):
        raise line_error(next((at for at, row in rows if row.count('"') % 2), rows[0][0]), "a quote is not closed")
    cells = compute.utf8_trim_whitespace(pyarrow.concat_arrays([column.combine_chunks() for column in table.columns]))

    def matching(pattern: str) -> Any:
        return compute.match_substring_regex(cells, f"^({pattern})$", ignore_case=True)

    def refuse(wrong: Any, cause: str) -> None:
        for row, column in np.argwhere(np.asarray(wrong).reshape(len(columns), -1).T)[:1]:
            raise line_error(rows[row][0], cause.format(cells[column * len(rows) + row].as_py()[:40]))

    refuse(compute.invert(matching(_NUMBER)), "expected a number, found {!r}")
    if all(compute.any(matching(rf".*{mark}[^.,]*")).as_py() for mark in (r"\.", ",")):
        cause = "{!r} may be thousands or a fraction, as the file has decimal points and commas"
        refuse(matching(rf"{_SIGN}[1-9]\d?\d?[.,]\d\d\d"), cause + "; write the numbers without grouping")
    for mark, grouped in _GROUPED.items():
        cells = compute.if_else(matching(_SIGN + grouped), compute.replace_substring_regex(cells, mark, ""), cells)
    cells = compute.if_else(matching(_MISSING), "nan", cells)
    cells = compute.replace_substring(compute.replace_substring(cells, ",", "."), "\N{MINUS SIGN}", "-")
    return np.asarray(cells.cast("float64")).reshape(len(columns), -1).T


def _read_csv(
    content: str, separator: str, width: int, columns: Sequence[int], kind: str, on_uneven: Any = None
) -> Any:
    """An Arrow table of `kind`. Rows of another width raise ValueError, or go to `on_uneven`."""
    import pyarrow
    from pyarrow import csv

    used = [str(column) for column in columns]
    return csv.read_csv(
        pyarrow.py_buffer(content.encode()),
        csv.ReadOptions(column_names=list(map(str, range(width))), use_threads=False, block_size=1 << 30),
        csv.ParseOptions(delimiter=separator, invalid_row_handler=on_uneven),
        csv.ConvertOptions(column_types=dict.fromkeys(used, kind), include_columns=used, null_values=[]),
    )
