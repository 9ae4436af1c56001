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
NEW_FIELD = "label"


class Labels(NamedTuple):
    class_ids: np.ndarray  # [N]
    codes: np.ndarray  # by class
    names: Sequence[str]
    field: str | None  # that holds the file's labels, if it has any under a name
    column: int | None  # or as a column without one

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
    unnamed = sum(name.startswith(fields.UNNAMED) for name in scan.stored)
    has_column = "label" in layout and fields.layout_width(layout) == unnamed
    column = fields.label_column(layout) if has_column else None
    field = names.label_among(list(scan.stored), spec.label_field) or names.label_among(list(scan.stored))
    labels = Labels(class_ids, np.array(spec.codes or range(len(spec.class_names))), spec.class_names, field, column)
    with atomic.replacing(output) as scratch:
        if output.suffix.lower() in _LISTS:
            scratch.write_text("\n".join([*labels.as_text(), ""]), newline="\n")
        elif output.suffix.lower() == ".ply" != source.suffix.lower():
            from pointnet_tf.data.writers.ply import write_points

            shown = dict(zip(("red", "green", "blue"), colours(len(labels.codes))[class_ids].T, strict=True))
            write_points(
                scratch, scan.channels["xyz"], shown | {NEW_FIELD: labels.as_type(np.dtype("<i4"))}, scan.triangles
            )
        else:
            module, function = _WRITERS[source.suffix.lower()].split(".")
            getattr(importlib.import_module(f"{__name__}.{module}"), function)(source, scratch, labels)


def colours(count: int) -> np.ndarray:
    """[count, 3] bytes. Classes next to each other differ in hue and in lightness."""
    shades = [colorsys.hls_to_rgb(0.58 + 0.382 * at % 1, (0.42, 0.62, 0.3)[at % 3], 0.75) for at in range(count)]
    return np.round(255 * np.array(shades)).astype(np.uint8)
