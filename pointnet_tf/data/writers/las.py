"""LAS and LAZ, with their header, coordinate system and every other field."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import laspy
import numpy as np

from pointnet_tf.data.writers import Labels

_CHUNK_POINTS = 1 << 20


def write(source: Path, output: Path, labels: Labels) -> None:
    with laspy.open(source) as reader:
        header, start = copy.deepcopy(reader.header), 0
        codes = labels.as_type(np.dtype(np.int32), header.point_format.dimension_by_name(labels.field).max)
        header.vlrs[:] = _kept(header.vlrs)
        with laspy.open(output, "w", header=header) as writer:
            for chunk in reader.chunk_iterator(_CHUNK_POINTS):
                chunk[labels.field] = codes[start : (start := start + len(chunk))]
                writer.write_points(chunk)
            if extended := _kept(reader.evlrs or ()):
                writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(extended))


def _kept(records: Iterable[Any]) -> list[laspy.VLR]:
    """As plain bytes, whose ranges laspy does not work out again. COPC's index is of the old file's chunks."""
    kept = (record for record in records if record.user_id not in ("copc", "laszip encoded"))
    return [laspy.VLR(one.user_id, one.record_id, one.description, one.record_data_bytes()) for one in kept]
