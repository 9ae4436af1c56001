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
    profile: np.ndarray
    up_axis: str | None
    unit: float | None
    extremes: Ranges


def survey(files: Sequence[FileFacts], labels: np.ndarray, asked: CloudSpec) -> tuple[CloudSpec, list[str]]:
    """Completes `asked`, whose up axis is `unknown` unless the user gave one, and says what was chosen and why."""
    stated, notes = _commonest(file.up_axis for file in files), []
    up_axis = asked.up_axis
    if up_axis == geometry.UNKNOWN_AXIS:
        silent = np.array([file.up_axis is None for file in files])
        if inferred := orientation.infer_up_axis(np.array([file.profile for file in files])[silent], labels[silent]):
            up_axis = inferred
            notes.append(f"the up axis is {up_axis}, inferred from the shapes; --up_axis overrides it")
        elif stated:
            up_axis = stated
            notes.append(f"the up axis is {up_axis}, as the format of {(~silent).sum():,} file(s) defines it")
        else:
            notes.append(
                "the up axis is unknown: the shapes do not show one, so training will not rotate them. Give --up_axis "
                "if they stand upright, or train with --rotation_invariant if they lie any way round"
            )
    overridden = up_axis == asked.up_axis and any(file.up_axis not in (None, up_axis) for file in files)
    value_ranges = ranges.ranges_of_set(file.extremes for file in files)
    notes += [f"the range of {kind} is {low}..{high} in every file" for kind, (low, high) in value_ranges.items()]
    unit = _commonest(file.unit for file in files)
    spec = dataclasses.replace(asked, up_axis=up_axis, format_axes=not overridden, unit=unit, value_ranges=value_ranges)
    return spec, notes


def _commonest(values: Iterable[T | None]) -> T | None:
    return next((value for value, _ in Counter(values).most_common() if value is not None), None)
