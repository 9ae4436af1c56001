"""The one path from a file or an array to the cloud that a model sees."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import readers
from pointnet_tf.data.readers import arrays, fields
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.data.samples import draw_sample
from pointnet_tf.errors import PointNetError, naming
from pointnet_tf.geometry.spec import CloudSpec

Source = str | os.PathLike | np.ndarray


def load_cloud(
    source: Source,
    num_point: int,
    channels: Sequence[str] = ("xyz",),
    normalize: str = "sphere",
    columns: Sequence[str] | None = None,
) -> np.ndarray:
    """A file or an [N, C] array -> float32 [num_point, C], cleaned, in farthest-point order, in its own axes.

    The result holds `channels`, xyz first, with rgb and intensity in 0..1 and unit normals. `columns`, by default
    `channels`, names the columns of a source that has no header. For a trained model's input, use its own `load_cloud`.
    """
    spec = CloudSpec(channels=geometry.parse_channels(channels), normalize=normalize)
    with naming(source):
        return draw_sample(read_scan(source, layout_for(channels, columns)), num_point, channels).to_cloud(spec)


def layout_for(channels: Sequence[str], columns: Sequence[str] | None) -> fields.Layout:
    """What the user has said about unnamed columns. Asking for xyz alone says nothing."""
    if columns is not None:
        return fields.parse_layout(columns)
    names = geometry.parse_channels(channels)
    return () if names == ("xyz",) else names


def read_scan(source: Source, layout: fields.Layout = ()) -> Scan:
    """Everything that a file or array holds, as stored."""
    if not isinstance(source, str | os.PathLike):
        return arrays.from_array(np.asarray(source), layout)
    with open_file(Path(source)) as file:
        return readers.read(file, Path(source).name, layout)


def open_file(path: Path) -> IO[bytes]:
    if path.exists() and not path.is_file():  # opening a pipe would wait for ever
        raise PointNetError("is not a file")
    return path.open("rb")
