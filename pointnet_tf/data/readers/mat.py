"""MATLAB's .mat files: versions 4 to 7 through SciPy, and 7.3, which is HDF5."""

import math
from collections.abc import Iterator
from typing import IO

import h5py
import numpy as np
from scipy.io import matlab

from pointnet_tf.data.readers import bundles, fields, hdf5
from pointnet_tf.data.readers.scan import Scan, check_size, decoding


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    with decoding("a MATLAB file"):
        if matlab.matfile_version(file)[0] == 2:
            with h5py.File(file, "r") as root:  # MATLAB stores columns first
                found = {key: item[...].T for key, item in hdf5.datasets(root).items()}
        else:
            check_size(sum(math.prod(shape) for _, shape, _ in matlab.whosmat(file)))
            variables = matlab.loadmat(file)
            found = dict(pair for key in variables if key[:2] != "__" for pair in _flatten(key, variables[key]))
    return bundles.from_bundle({key: found[key].shape for key in found}, found.__getitem__, layout, first_index=1)


def _flatten(key: str, value: object) -> Iterator[tuple[str, np.ndarray]]:
    """The arrays of numbers in a variable, which may be a struct or a cell array."""
    if not isinstance(value, np.ndarray) or isinstance(value, matlab.MatlabOpaque):
        return
    if value.dtype.kind in "iuf":
        yield key, value
    elif value.dtype.hasobject:
        for index, item in enumerate(value.flat, 1):
            place = key if value.size == 1 else f"{key}({index})"
            for name in value.dtype.names or ():
                yield from _flatten(f"{place}/{name}", item[name])
            yield from _flatten(place, item)
