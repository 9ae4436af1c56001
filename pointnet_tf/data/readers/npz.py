"""NumPy's .npz archives."""

import zipfile
from typing import IO

import numpy as np

from pointnet_tf.data.readers import arrays, bundles, fields
from pointnet_tf.data.readers.scan import Scan, check_size, decoding


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    with decoding("an .npz file"), zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        check_size(sum(info.file_size for info in members.values()))

        def shape(key: str) -> tuple[int, ...]:
            with archive.open(members[key]) as member:
                return arrays.read_header(member)[0] if members[key].filename.endswith(".npy") else ()

        def load(key: str) -> np.ndarray:
            with decoding("an .npz file"), zipfile.ZipFile(file) as again, again.open(members[key]) as member:
                return arrays.load(member, members[key].file_size)

        return bundles.from_bundle({key: shape(key) for key in members}, load, layout)
