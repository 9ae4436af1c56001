"""What the files of a set have in common, which no one file can tell: up axis, unit and value ranges."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from pointnet_tf import geometry
from pointnet_tf.data import orientation, ranges
from pointnet_tf.geometry.spec import CloudSpec, Ranges

T = TypeVar("T")


class FileFacts(NamedTuple):
    """The little that stays in memory of each file that was read."""

    digest: bytes
    fingerprint: np.ndarray
    profile: np.ndarray  # see `orientation`; of a scene, the size of its box
    up_axis: str | None
    unit: float | None
    extremes: Ranges
    channels: tuple[str, ...]
    columns: tuple[str, ...]  # what they were taken for, if they have no names
    label_field: str | None
    vocabulary: list[str]  # the codes or names of its labelled points


def survey(
    files: Sequence[FileFacts], labels: np.ndarray, asked: CloudSpec, channels_given: bool
) -> tuple[CloudSpec, list[str]]:
    """Completes `asked`, whose up axis is `unknown` unless the user gave one, and says what was chosen and why."""
    stated, notes = _commonest(file.up_axis for file in files), []
    up_axis = asked.up_axis
    if up_axis == geometry.UNKNOWN_AXIS and asked.task == "scenes":
        up_axis = "z"
    elif up_axis == geometry.UNKNOWN_AXIS:
        silent = np.array([file.up_axis is None for file in files])
        if inferred := orientation.infer_up_axis(np.array([file.profile for file in files])[silent], labels[silent]):
            up_axis = inferred
            notes.append(f"the up axis is {up_axis}, inferred from the shapes; --up_axis overrides it")
        elif stated:
            up_axis = stated
            notes.append(f"the up axis is {up_axis}, as the format of {(~silent).sum():,} file(s) defines it")
        else:
            flag = "--rotation so3" if asked.normalize in geometry.KEEPS_SIZE else "--rotation_invariant"
            notes.append(
                "the up axis is unknown: the shapes do not show one, so training will not rotate them. Give --up_axis "
                f"if they stand upright, or train with {flag} if they lie any way round"
            )
    overridden = up_axis == asked.up_axis and any(file.up_axis not in (None, up_axis) for file in files)
    if asked.task == "scenes" and not any(file.unit for file in files):
        sizes = [float(file.profile.max()) for file in files]
        if max(sizes) > 100 * min(sizes):
            notes.append(f"the scenes are from {min(sizes):.3g} to {max(sizes):.3g} wide; are they all in one unit?")
    if asked.labels_points:
        asked, chosen = _with_columns(files, asked, channels_given)
        notes += chosen
    value_ranges = ranges.ranges_of_set(file.extremes for file in files)
    value_ranges = {kind: ends for kind, ends in value_ranges.items() if kind.split()[0] in asked.channels}
    notes += [f"the range of {kind} is {low}..{high} in every file" for kind, (low, high) in value_ranges.items()]
    unit = _commonest(file.unit for file in files)
    spec = dataclasses.replace(asked, up_axis=up_axis, format_axes=not overridden, unit=unit, value_ranges=value_ranges)
    return spec, notes


def _with_columns(files: Sequence[FileFacts], asked: CloudSpec, channels_given: bool) -> tuple[CloudSpec, list[str]]:
    """Scenes keep the colours and intensities that all of them have."""
    columns, notes = _commonest(file.columns or None for file in files) or (), []
    if columns and not channels_given:
        notes.append(f"the columns without names are taken for {','.join(columns)}; --channels overrides that")
    channels, field = list(asked.channels), asked.label_field and _commonest(file.label_field for file in files)
    for name in geometry.BRIGHTNESS_CHANNELS if not channels_given else ():
        if all(having := [name in file.channels for file in files]):
            channels.append(name)
        elif any(having):
            notes.append(
                f"{name} is left out, as in {having.count(False)} file(s) it is absent, constant or a copy of the label"
            )
    return dataclasses.replace(asked, channels=tuple(channels), columns=columns, label_field=field), notes


def _commonest(values: Iterable[T | None]) -> T | None:
    return next((value for value, _ in Counter(values).most_common() if value is not None), None)
