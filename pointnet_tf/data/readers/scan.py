"""What every reader returns, and the limits on what is read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from pointnet_tf.errors import PointNetError

UNNAMED = "column "  # and its number from 1 is the name of a column that has none
MAX_POINTS = 50_000_000
MAX_BYTES = 2 * 1024**3


@dataclass
class Scan:
    """The contents of a file as stored: any unit, offset and value range, and perhaps non-finite points."""

    channels: dict[str, list[np.ndarray]]  # a channel's [N] columns, often views of the file's records
    fields: list[str]  # the file's own names for what a point has
    triangles: np.ndarray | None = None  # [T, 3] vertex indices
    degrees: bool = False  # x and y are longitude and latitude
    hint: str = ""  # how to get at a channel that is not in `channels`
    up_axis: str | None = None  # where the format or the header defines one
    units: tuple[float, float, float] | None = None  # metres in one stored x, y and z, where the file states them
    flagged: np.ndarray | None = None  # [N] booleans: the points that the file itself marks as withheld or invalid
    noise: np.ndarray | None = None  # the same for LAS's classes of noise, whose codes a user's own labels may have
    array: str = ""  # in an archive of arrays, the one that holds the points
    stored: dict[str, Callable[[], np.ndarray]] = field(default_factory=dict)  # reads any field, while the file is open

    def __post_init__(self) -> None:
        check_count(len(self))
        if not len(self):
            raise PointNetError("holds no points")
        if self.triangles is not None and not len(self.triangles):
            self.triangles = None
        if self.triangles is not None and (self.triangles.min() < 0 or self.triangles.max() >= len(self)):
            raise PointNetError(f"a face refers to a vertex that is not among the file's {len(self):,}")

    def __len__(self) -> int:
        return len(self.channels["xyz"][0])

    def unnamed_columns(self) -> list[np.ndarray]:
        return [load() for name, load in self.stored.items() if name.startswith(UNNAMED)]

    def finite(self, channel: str = "xyz") -> np.ndarray:
        """[N] booleans: where the channel has no NaN or infinity."""
        finite = np.ones(len(self), bool)
        for column in self.channels[channel]:
            if column.dtype.kind == "f":
                finite &= np.isfinite(column)
        return finite


def check_count(count: int, what: str = "points") -> None:
    if count > MAX_POINTS:
        raise PointNetError(f"has {count:,} {what} or more, and the limit is {MAX_POINTS:,}; thin or crop it first")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise PointNetError(f"takes {size:,} bytes, and the limit is {MAX_BYTES:,}; thin or crop it first")


def cut_short(promised: int, found: int, what: str) -> PointNetError:
    return PointNetError(f"is cut short: its header promises {promised:,} {what}, and it holds {found:,}")


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Around a library's parser, which meets a damaged file with whatever exception happens to come up."""
    try:
        yield
    except (PointNetError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in a Rust extension is not an Exception
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise PointNetError(f"is damaged, cut short or not {what}: {cause}") from error
