"""Tables in text, whose other cells keep their spelling."""

from itertools import chain
from pathlib import Path

from pointnet_tf.data.readers import dialect, table, text
from pointnet_tf.data.writers import Labels, records


def write(source: Path, output: Path, labels: Labels) -> None:
    with source.open("rb") as file, source.open("rb") as again, output.open("wb") as written:
        with text.Lines(file) as lines:
            style = dialect.detect(head := lines.take())
        at, words, header = style.width, labels.as_text(), []
        if labels.column is not None:
            at = [*style.numeric, at][labels.column]
        elif labels.exists:
            at = style.names.index(labels.field) if style.names else at - 1
            words = words if at in style.numeric else labels.as_text([_quoted(name) for name in labels.names])
        if style.names and not labels.exists:
            first = next(filter(None, style.names))
            above = [number for number, line in enumerate(head.lines[: style.start], 1) if first in line]
            header = [(number, _quoted(labels.field)) for number in above[-1:]]
        rows = ((number, word) for (number, _), word in zip(table.data_rows(file, style), words, strict=True))
        records.write_lines(again, written, chain(header, rows), style.separator, at, labels.exists)


def _quoted(name: str) -> str:
    """One cell, which a spreadsheet does not take for a formula."""
    name = f"'{name}" if name[:1] in "=+-@" else name
    return name if name.isidentifier() else '"{}"'.format(name.replace('"', '""'))
