"""The one exception that stands for bad input."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


class PointNetError(ValueError):
    """A problem that the user can fix. Its message names the file, what was expected and what was found."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Puts the name of the source before the cause of an error."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "array"
    try:
        with np.errstate(all="ignore"):  # files hold NaN and worse; what matters is checked, not warned of
            yield
    except PointNetError as error:
        raise PointNetError(f"{name}: {error}") from None
    except OSError as error:
        raise PointNetError(f"{name}: {error.strerror or error}") from None
    except MemoryError:
        raise PointNetError(f"{name}: does not fit in memory; thin or crop it first") from None
