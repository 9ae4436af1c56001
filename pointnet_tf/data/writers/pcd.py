"""PCD, in the encoding that it had."""

import re
import struct
from pathlib import Path

import lzf
import numpy as np

from pointnet_tf.data.readers import binary, pcd, text
from pointnet_tf.data.writers import Labels, records


def write(source: Path, output: Path, labels: Labels) -> None:
    with source.open("rb") as file, output.open("wb") as written:
        names, types, count, encoding = pcd.parse_header(binary.header(file, "DATA"))
        body, at = file.tell(), [*names, labels.field].index(labels.field)
        codes = labels.as_type(types[at].base if labels.exists else np.dtype("<u4"))
        file.seek(0)
        header = file.read(body)
        name = re.sub(r"\W", "_", labels.field).encode()
        new = {b"FIELDS": name, b"COLUMNS": name, b"SIZE": b"4", b"TYPE": b"U", b"COUNT": b"1"}
        for key, value in () if labels.exists else new.items():
            header = re.sub(rb"(?im)^([ \t]*%s\b[^\r\n#]*[^\s#])" % key, rb"\1 " + value, header)
        written.write(header)
        if encoding == "ascii":
            with text.Lines(file) as lines:
                numbers = [number for block in lines for number, _ in block.rows()]
            file.seek(body)
            cell = sum(dtype.shape[0] for dtype in types[:at])
            records.write_lines(file, written, zip(numbers, labels.as_text(), strict=False), " ", cell, True)
        elif encoding == "binary":
            sizes = [dtype.itemsize for dtype in types]
            written.write(records.with_bytes(file.read(count * sum(sizes)), codes, sum(sizes[:at])))
        else:
            columns = pcd.decompress(file, types, count)
            content = b"".join(column.tobytes() for column in [*columns[:at], codes, *columns[at + 1 :]])
            packed = lzf.compress(content, 2 * len(content) + 16)
            written.write(struct.pack("<II", len(packed), len(content)) + packed)
