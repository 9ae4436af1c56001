"""Works out what the columns of a labelled file are, where they have no names."""

from collections.abc import Sequence

import numpy as np

from pointnet_tf.data.readers import fields
from pointnet_tf.errors import PointNetError


def name_columns(columns: Sequence[np.ndarray], layout: fields.Layout, label_at: int | None) -> fields.Layout:
    """Puts the label among the other columns, which `layout` names, or else their values."""
    others = [column[:: len(column) // 5000 + 1] for at, column in enumerate(columns) if at != label_at]
    if not layout:
        index = ("skip",) * (
            len(others) > 3 and fields.counts_rows([c for at, c in enumerate(columns) if at != label_at])
        )
        layout = (*index, "xyz", *_guess(others[3 + len(index) :]))
    elif layout == ("xyz",):
        layout += ("skip",) * (len(others) - 3)
    starts = [fields.layout_width(layout[:end]) for end in range(len(layout) + 1)]
    if starts[-1] != len(others) or label_at not in (None, *starts):
        raise PointNetError(
            f"has {len(columns)} columns without names, which do not fit {','.join(layout)} and a label. Name them "
            "all, in order, with --channels (`label` is the label, and `skip` a column to leave out)"
        )
    return (
        layout if label_at is None else (*layout[: starts.index(label_at)], "label", *layout[starts.index(label_at) :])
    )


def _guess(columns: list[np.ndarray]) -> fields.Layout:
    """What the columns after xyz are: unit normals, colours, and one more, which is an intensity."""
    table, found = np.nan_to_num(np.array(columns, float)), dict.fromkeys(range(len(columns)), "skip")
    for channel in ("normal", "rgb"):
        likeness = {}
        for at in (at for at in found if all(found.get(at + step) == "skip" for step in range(3))):
            three = table[at : at + 3]
            if channel == "normal" and np.median(np.abs((three**2).sum(axis=0) - 1)) < 0.01 and three.min() < 0:
                likeness[at] = 0.0
            elif (
                channel == "rgb"
                and three.min() >= 0
                and (three.max() <= 1 or (not (three % 1).any() and three.max(axis=1).min() > 15))
                and three.max() < 2**16
            ):
                likeness[at] = -three.std(axis=0).mean()
        if likeness:
            at = max(likeness, key=likeness.__getitem__)
            found = {
                place: channel if place == at else name for place, name in found.items() if not at < place < at + 3
            }
    single = list(found.values()).count("skip") == 1
    return tuple("intensity" if single and name == "skip" else name for name in found.values())
