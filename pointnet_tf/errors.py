"""The one exception that stands for bad input."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class PointNetError(ValueError):
    """A problem that the user can fix. Its message names the file, what was expected and what was found."""


def name_of(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "array"


def result_or_error(work: Callable[..., T], source: object, *more: object) -> T | PointNetError:
    """`work(source, *more)`, or the error that names the source, so that one bad file loses no other's result."""
    try:
        with naming(source):
            return work(source, *more)
    except PointNetError as error:
        return error


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts the name of the source before the cause of an error."""
    name = name_of(source)
    try:
        with np.errstate(all="ignore"):  # files hold NaN and worse; what matters is checked, not warned of
            yield
    except PointNetError as error:
        raise PointNetError(f"{name}: {error}") from None
    except OSError as error:
        raise PointNetError(f"{name}: {error.strerror or error}") from None
    except MemoryError:
        raise PointNetError(f"{name}: does not fit in memory; thin or crop it first") from None
