"""NumPy's arrays, and the archives that hold several."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import recfunctions

from pointnet_tf.data.readers import hdf5
from pointnet_tf.data.writers import NEW_FIELD, Labels
from pointnet_tf.errors import PointNetError


def write_npy(source: Path, output: Path, labels: Labels) -> None:
    with output.open("wb") as file:
        np.save(file, _with_labels(np.load(source), labels))


def write_npz(source: Path, output: Path, labels: Labels) -> None:
    try:
        with np.load(source) as archive:
            arrays = dict(archive)
    except ValueError as error:
        raise PointNetError(
            "holds pickled Python objects, which are never loaded; write a .labels file instead"
        ) from error
    with output.open("wb") as file:
        np.savez(file, **arrays | _changed(arrays, labels))  # type: ignore[arg-type]


def write_hdf5(source: Path, output: Path, labels: Labels) -> None:
    shutil.copyfile(source, output)
    with h5py.File(output, "r+") as root:
        for key, values in _changed(found := hdf5.datasets(root), labels).items():
            if key in found:
                found[key][...] = values
            else:
                root[key] = values


def _changed(arrays: Mapping[str, Any], labels: Labels) -> dict[str, np.ndarray]:
    """The one array that gets the labels: that of the file's own, that of its points, or a new one."""
    if labels.field and labels.field in arrays and (old := arrays[labels.field]).size == len(labels.class_ids):
        values = np.array(labels.as_text(labels.names)) if old.dtype.kind in "US" else labels.as_type(old.dtype)
        return {labels.field: values.reshape(old.shape)}
    for key, array in arrays.items():
        width = array.size // len(labels.class_ids)
        if labels.field in (array.dtype.names or ()) or (labels.column is not None and width > max(labels.column, 3)):
            return {key: _with_labels(array[...], labels)}
    return {f"predicted_{NEW_FIELD}" if NEW_FIELD in arrays else NEW_FIELD: labels.as_type(np.dtype(np.int32))}


def _with_labels(array: np.ndarray, labels: Labels) -> np.ndarray:
    if names := array.dtype.names:
        if not (field := labels.field or (labels.column is not None and names[labels.column])):
            codes = labels.as_type(np.dtype(np.int32))
            return recfunctions.append_fields(array.ravel(), NEW_FIELD, codes, usemask=False).reshape(array.shape)
        array[field] = labels.as_type(array.dtype[field]).reshape(array.shape)
        return array
    axis = max(
        axis for axis, size in enumerate(array.shape) if size * len(labels.class_ids) == array.size
    )  # of the values
    columns = list(np.moveaxis(array, axis, 0))
    at = len(columns) if labels.column is None else labels.column
    columns[at : at + 1] = [labels.as_type(array.dtype).reshape(columns[0].shape)]
    return np.stack(columns, axis)
