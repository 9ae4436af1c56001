"""HDF5 files that hold one cloud."""

import functools
from typing import IO

import h5py
import numpy as np

from pointnet_tf.data.readers import bundles, fields
from pointnet_tf.data.readers.scan import Scan, check_size, decoding
from pointnet_tf.errors import PointNetError


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    with decoding("an HDF5 file"), h5py.File(file, "r") as root:
        found = datasets(root)
        for key, item in found.items():
            is_batch = item.ndim == 3 and len(item) > 1
            labels = [other.size for name, other in found.items() if "label" in name.lower()]
            if is_batch and (key == "data" or len(item) in labels):
                advice = "give its folder to train or evaluate as --data_dir"
                raise PointNetError(f"is a shard of {len(item):,} shapes, not one cloud; {advice}")
        shapes = {
            key: (*item.shape, len(item.dtype)) if item.dtype.names else item.shape for key, item in found.items()
        }
        scan = bundles.from_bundle(shapes, lambda key: found[key][...], layout)
    scan.stored |= {key: functools.partial(_read_array, file, key) for key in scan.stored.keys() & found.keys()}
    return scan


def _read_array(file: IO[bytes], key: str) -> np.ndarray:
    with decoding("an HDF5 file"), h5py.File(file, "r") as root:
        return root[key][...]


def datasets(root: h5py.File) -> dict[str, h5py.Dataset]:
    """The arrays of numbers that the file itself holds. Links, which may lead to other files, are not followed."""
    found: dict[str, h5py.Dataset] = {}

    def visit(key: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            if item.is_virtual or item.external:
                raise PointNetError(f"keeps {key} in another file, which is never opened")
            if item.shape and not item.dtype.hasobject and not key.startswith("#"):  # MATLAB's own are under #refs#
                found[key] = item

    root.visititems(visit)
    check_size(sum(item.nbytes for item in found.values()))
    return found
