"""Tables in text, whose other cells keep their spelling."""

from itertools import chain
from pathlib import Path

from pointnet_tf.data.readers import dialect, table, text
from pointnet_tf.data.writers import NEW_FIELD, Labels, records


def write(source: Path, output: Path, labels: Labels) -> None:
    with source.open("rb") as file, source.open("rb") as again, output.open("wb") as written:
        with text.Lines(file) as lines:
            style = dialect.detect(head := lines.take())
        at, words, header = style.width, labels.as_text(), []
        if labels.field and style.names:
            at = style.names.index(labels.field)
            words = words if at in style.numeric else labels.as_text([_quoted(name) for name in labels.names])
        elif labels.column is not None:
            at = style.numeric[labels.column]
        elif style.names:
            above = [
                number
                for number, line in enumerate(head.lines[: style.start], 1)
                if next(filter(None, style.names)) in line
            ]
            header = [(number, NEW_FIELD) for number in above[-1:]]
        rows = ((number, word) for (number, _), word in zip(table.data_rows(file, style), words, strict=True))
        records.write_lines(again, written, chain(header, rows), style.separator, at)


def _quoted(name: str) -> str:
    """One cell, which a spreadsheet does not take for a formula."""
    name = f"'{name}" if name[:1] in "=+-@" else name
    return name if name.isidentifier() else '"{}"'.format(name.replace('"', '""'))
