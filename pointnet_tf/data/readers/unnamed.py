"""Works out what the columns of a labelled file are, where they have no names."""

from collections.abc import Sequence

import numpy as np

from pointnet_tf.data.readers import fields
from pointnet_tf.errors import PointNetError

_MOST_CODES = 64  # different whole numbers in a column of labels or of objects' numbers; a measurement has more


def default_label_column(columns: Sequence[np.ndarray], layout: fields.Layout) -> int:
    """The last, unless the values leave that in doubt."""
    last = len(columns) - 1
    if layout in ((), ("xyz",)):
        guessed, before = _guess(list(columns[3:]))[-1], _guess(list(columns[3:-1]))[-1:]
        if guessed in ("rgb", "normal") and not _look_like_codes(columns[-1]):
            advice = "Give --label_field, or put a .labels file beside it"
            raise PointNetError(f"has no label column: its last three look like {guessed}. {advice}")
        if not layout and before == ("skip",) and _look_like_codes(columns[-2]) and np.ptp(columns[-2]):
            raise PointNetError(f"either of its last columns may be the label; give --label_field {last - 1} or {last}")
    return last


def for_prediction(columns: Sequence[np.ndarray], trained: fields.Layout, codes: Sequence[int]) -> fields.Layout:
    """The layout of the training files if these columns fit it, with or without labels. Else what their values show."""
    if len(columns) == fields.layout_width(trained) and "label" in trained:
        column = np.nan_to_num(columns[fields.label_column(trained)])
        if _look_like_codes(column) and np.mean(np.isin(column, [*codes, 0, -1])) > 0.5:
            return trained
    elif len(columns) == fields.layout_width(fields.fitted(trained, len(columns))):
        intensity = fields.from_unnamed(columns, trained).channels.get("intensity", ())
        if not any(len(column) > 100 and np.ptp(column) and np.isin(column, codes).all() for column in intensity):
            return trained
    return name_columns(columns, (), None)


def name_columns(columns: Sequence[np.ndarray], layout: fields.Layout, label_at: int | None) -> fields.Layout:
    """Puts the label among the other columns, which `layout` names, or else their values."""
    others = [column for at, column in enumerate(columns) if at != label_at]
    if not layout:
        index = ("skip",) * (len(others) > 3 and fields.counts_rows(others))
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
    table, found = (
        np.nan_to_num(np.array([one[:: len(one) // 5000 + 1] for one in columns], float)),
        dict.fromkeys(range(len(columns)), "skip"),
    )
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
    rest = [at for at, name in found.items() if name == "skip" and not _look_like_codes(table[at])]
    return tuple("intensity" if [at] == rest else name for at, name in found.items())


def _look_like_codes(column: np.ndarray) -> bool:
    column = np.nan_to_num(column[:: len(column) // 5000 + 1])
    return not (column % 1).any() and len(np.unique(column)) <= min(_MOST_CODES, max(len(column) // 2, 4))
