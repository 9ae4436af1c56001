"""Finds the channels among a file's columns: by their names, or by the user's word where they have none."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data.readers import names
from pointnet_tf.data.readers.scan import UNNAMED, Scan
from pointnet_tf.errors import PointNetError

Layout = tuple[str, ...]  # channel names, "skip" and "label", in the order of a file's columns

_NAME_THEM = "Rename them, or name all its columns of numbers, in order, with --channels (`skip` leaves one out)"
_SPLAT_COLOURS = ("f_dc_0", "f_dc_1", "f_dc_2")
_SPLAT_SCALE = 0.28209479  # the spherical harmonic of degree 0


def unknown_names(found: Sequence[str]) -> PointNetError:
    return PointNetError(f"needs columns named x, y and z, and has {', '.join(found[:40]) or 'none'}. {_NAME_THEM}")


def from_named(fields: Iterable[tuple[str, np.ndarray]], layout: Layout = ()) -> Scan:
    """A scan from (name, [N] or [N, K] values) pairs. `layout` counts only if the names do not give x, y and z."""
    stored, labels, columns = [], [], []
    for name, values in fields:
        stored.append(name)
        if values.dtype.kind in "iuf" and values.ndim <= 2:
            parts = list(values.T) if values.ndim == 2 else [values]
            labels += [name] if len(parts) == 1 else [f"{name}_{index}" for index in range(len(parts))]
            columns += parts
    found = names.locate(labels)
    if "xyz" not in found:
        if not layout or layout_width(fitted(layout, len(columns))) != len(columns):
            raise unknown_names(stored)
        return dataclasses.replace(from_unnamed(columns, layout), fields=stored)
    channels = {name: [columns[index] for index in at] for name, at in found.items()}
    for name, values in zip(labels, columns, strict=True):
        if name.lower() in ("rgb", "rgba") and values.itemsize == 4:  # PCL packs 0xAARRGGBB
            packed = np.ascontiguousarray(values, values.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)
            channels.setdefault("rgb", [packed[:, 2], packed[:, 1], packed[:, 0]])
    if set(_SPLAT_COLOURS) <= set(labels):
        harmonics = (columns[labels.index(name)] for name in _SPLAT_COLOURS)
        channels.setdefault("rgb", [np.clip(0.5 + _SPLAT_SCALE * values, 0, 1) for values in harmonics])
        if not any(column.any() for column in channels.get("normal", ())):  # splats have normals of zero
            channels.pop("normal", None)
    axes = [labels[at] for at in found["xyz"]]
    scan = Scan(channels, stored, degrees=names.in_degrees(axes), up_axis=names.up_axis(axes), units=names.units(axes))
    scan.stored = {name: column.view for name, column in zip(labels, columns, strict=True)}
    return scan


def parse_layout(columns: str | Sequence[str]) -> Layout:
    """Checks a list such as "xyz,skip,rgb", where each `skip` is a column to leave out."""
    layout = tuple(name.strip().lower() for name in (columns.split(",") if isinstance(columns, str) else columns))
    geometry.parse_channels(channels_of(layout))
    return layout


def channels_of(layout: Layout) -> list[str]:
    return [name for name in layout if name not in ("skip", "label")]


def layout_width(layout: Layout) -> int:
    return sum(geometry.CHANNEL_WIDTHS.get(name, 1) for name in layout)


def label_column(layout: Layout) -> int:
    return layout_width(layout[: layout.index("label")])


def fitted(layout: Layout, width: int) -> Layout:
    """Without its label, for a file that is one column short: a file to predict for need not have one."""
    return tuple(name for name in layout if name != "label") if width == layout_width(layout) - 1 else layout


def from_unnamed(columns: Sequence[np.ndarray], layout: Layout, usual: Sequence[Layout] = ()) -> Scan:
    """A scan from [N] columns without names. `usual` are the layouts that the file's format has by convention."""
    total, layout = len(columns), fitted(layout or ("xyz",), len(columns))
    stored: dict[str, Callable[[], np.ndarray]] = {
        f"{UNNAMED}{at + 1}": column.view for at, column in enumerate(columns)
    }
    if total < 3:
        raise PointNetError(f"has {total} column(s) of numbers, and x, y and z need three")
    if total not in (3, layout_width(layout)) and counts_rows(columns):
        columns = columns[1:]
    hint = ""
    if len(columns) != layout_width(layout):
        alpha = layout == ("xyz", "rgb") and len(columns) == 7 and any((columns[6] == top).all() for top in (1, 255))
        conventional = [known for known in usual if layout_width(known) == len(columns)]
        if conventional and not alpha:
            layout = conventional[0]
        elif not alpha:  # other channels are unknown, which matters only if they are asked for
            hint = (
                f"It has {len(columns)} columns without names, and {','.join(layout)} makes {layout_width(layout)}. "
                "Name them all, in order, with --channels (`skip` is a column to leave out), or add a header line"
            )
            if layout[0] != "xyz":
                raise PointNetError(hint)
            layout = ("xyz",)
    remaining = iter(columns)
    channels = {name: [next(remaining) for _ in range(layout_width((name,)))] for name in layout}
    return Scan({name: channels[name] for name in channels_of(layout)}, list(stored), hint=hint, stored=stored)


def counts_rows(columns: Sequence[np.ndarray]) -> bool:
    """Whether the first column is an index: whole numbers that go up by one, or never repeat beside fractions."""
    first = columns[0][:1000].astype(np.float64)
    if len(first) < 3 or (first % 1).any():
        return False
    fractions = all((column[:1000] % 1).any() for column in columns[1:4])
    return bool((np.diff(first) == 1).all() or (fractions and np.diff(np.sort(first)).all()))
