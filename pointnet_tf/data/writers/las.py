"""LAS and LAZ, with their header, coordinate system and every other field."""

import copy
from pathlib import Path

import laspy
import numpy as np

from pointnet_tf.data.writers import Labels

_CHUNK_POINTS = 1 << 20


def write(source: Path, output: Path, labels: Labels) -> None:
    with laspy.open(source) as reader:
        header, start = copy.deepcopy(reader.header), 0
        codes = labels.as_type(np.dtype(np.int32), header.point_format.dimension_by_name(labels.field).max)
        header.vlrs = [
            record for record in header.vlrs if record.user_id != "copc"
        ]  # an index of the old file's chunks
        with laspy.open(output, "w", header=header) as writer:
            for chunk in reader.chunk_iterator(_CHUNK_POINTS):
                chunk[labels.field] = codes[start : (start := start + len(chunk))]
                writer.write_points(chunk)
            if extended := [record for record in reader.evlrs or () if record.user_id != "copc"]:
                writer.write_evlrs(laspy.vlrs.vlrlist.VLRList(extended))
