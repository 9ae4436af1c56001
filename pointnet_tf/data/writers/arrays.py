"""NumPy's arrays, and the archives that hold several."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import recfunctions

from pointnet_tf.data.readers import hdf5
from pointnet_tf.data.writers import Labels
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
            if key in found and values.dtype.kind != "U":
                found[key][...] = values
            else:
                root.pop(key, None)
                root[key] = np.char.encode(values, "utf-8") if values.dtype.kind == "U" else values


def _changed(arrays: Mapping[str, Any], labels: Labels) -> dict[str, np.ndarray]:
    """The one array that gets the labels: that of the file's own, that of its points, or a new one."""
    if labels.exists and labels.column is None and labels.field in arrays:
        old = arrays[labels.field]
        if old.dtype.kind in "US":
            return {labels.field: np.array(labels.as_text(labels.names)).reshape(old.shape)}
        return {labels.field: labels.as_type(old.dtype).reshape(old.shape)}
    if labels.exists:
        return {labels.array: _with_labels(arrays[labels.array][...], labels)}
    return {"labels" if labels.field in arrays else labels.field: labels.as_type(np.dtype(np.int32))}


def _with_labels(array: np.ndarray, labels: Labels) -> np.ndarray:
    if names := array.dtype.names:
        if not labels.exists:
            codes = labels.as_type(np.dtype(np.int32))
            return recfunctions.append_fields(array.ravel(), labels.field, codes, usemask=False).reshape(array.shape)
        field = labels.field if labels.column is None else names[labels.column]
        array[field] = labels.as_type(array.dtype[field]).reshape(array.shape)
        return array
    axis = max(axis for axis, size in enumerate(array.shape) if size * len(labels.class_ids) == array.size)
    columns, at = list(np.moveaxis(array, axis, 0)), labels.column or 0
    columns[at : at + labels.exists] = [labels.as_type(array.dtype).reshape(columns[0].shape)]
    return np.stack(columns, axis)
