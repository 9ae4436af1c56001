"""Writes a file again with a label for each point, and nothing else changed. Each format is imported when needed."""

import colorsys
import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointnet_tf import atomic
from pointnet_tf.data.readers import fields, names
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import ModelSpec

# suffix -> module.function, which takes the source, the output and `Labels`
_WRITERS = {
    **dict.fromkeys((".las", ".laz"), "las.write"),
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts", ".txt", ".csv", ".tsv", ".asc"), "table.write"),
    **dict.fromkeys((".h5", ".hdf5"), "arrays.write_hdf5"),
    **{".npy": "arrays.write_npy", ".npz": "arrays.write_npz", ".ply": "ply.write", ".pcd": "pcd.write"},
}
_LISTS = (".seg", ".labels")  # a code on each line


class Labels(NamedTuple):
    class_ids: np.ndarray  # [N]
    codes: np.ndarray  # by class
    names: Sequence[str]
    field: str  # the name that they go under
    exists: bool  # whether the file has that field, or that column, already
    array: str  # see `Scan`
    column: int | None = None  # their place, where columns have no names

    def as_type(self, dtype: np.dtype, highest: float | None = None) -> np.ndarray:
        """[N] codes for a field of this type."""
        if (self.codes.astype(dtype) != self.codes).any() or self.codes.max() > (highest or np.inf):
            raise PointNetError(
                f"its label field cannot hold the code {self.codes.max()}; write a .labels file instead"
            )
        return self.codes.astype(dtype)[self.class_ids]

    def as_text(self, words: Sequence[object] | None = None) -> list[str]:
        return np.array(list(map(str, words or self.codes)), object)[self.class_ids].tolist()


def suffix_for(source: Path) -> str:
    """A file's own, if its format has a place for labels."""
    return source.suffix if source.suffix.lower() in _WRITERS else f"{source.suffix}.ply"


def check_suffix(source: Path, output: Path) -> None:
    own = _WRITERS.get(source.suffix.lower())
    if output.suffix.lower() not in (".ply", *_LISTS) and (not own or _WRITERS.get(output.suffix.lower()) != own):
        choices = [source.suffix] * bool(own and own != "ply.write") + [".ply", *_LISTS]
        raise PointNetError(f"{output}: the labelled points of {source.name} can be written as {', '.join(choices)}")


def write(
    source: Path, output: Path, scan: Scan, spec: ModelSpec, layout: fields.Layout, class_ids: np.ndarray
) -> None:
    """In the format of the source, which `scan` was read from; or as a coloured PLY, or a list of the codes."""
    stored = list(scan.stored)
    field = names.label_among(stored, spec.label_field) or (
        "classification" if source.suffix.lower() in (".las", ".laz") else None
    )
    labels = Labels(
        class_ids, np.array(spec.codes), spec.class_names, field or spec.label_field or "label", bool(field), scan.array
    )
    unnamed = scan.unnamed_columns()
    if unnamed and not field:
        at, width = (fields.label_column(layout), fields.layout_width(layout)) if "label" in layout else (0, 0)
        exists = len(unnamed) == width
        labels = labels._replace(exists=exists, column=at if exists or len(unnamed) == width - 1 else len(unnamed))
    with atomic.replacing(output) as scratch:
        if output.suffix.lower() in _LISTS:
            scratch.write_text("\n".join([*labels.as_text(), ""]), newline="\n")
        elif output.suffix.lower() == ".ply" and source.suffix.lower() != ".ply":
            from pointnet_tf.data.writers.ply import write_points

            shown = dict(zip(("red", "green", "blue"), colours(len(labels.codes))[class_ids].T, strict=True))
            write_points(
                scratch, scan.channels["xyz"], shown | {"label": labels.as_type(np.dtype("<i4"))}, scan.triangles
            )
        else:
            module, function = _WRITERS[source.suffix.lower()].split(".")
            getattr(importlib.import_module(f"{__name__}.{module}"), function)(source, scratch, labels)


def colours(count: int) -> np.ndarray:
    """[count, 3] bytes. Classes next to each other differ in hue and in lightness."""
    shades = [colorsys.hls_to_rgb(0.58 + 0.382 * at % 1, (0.42, 0.62, 0.3)[at % 3], 0.75) for at in range(count)]
    return np.round(255 * np.array(shades)).astype(np.uint8)
