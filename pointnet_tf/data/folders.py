"""Finding the cloud files in a folder, and showing their names."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from pointnet_tf.data.readers import SUFFIXES


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, an archiver's by-product or a data set's paperwork."""
    paperwork = name.lower() in ("readme.txt", "license.txt", "licence.txt", "thumbs.db", "desktop.ini")
    return name.startswith(".") or name == "__MACOSX" or paperwork


def is_cloud_file(path: PurePath) -> bool:
    return path.suffix.lower() in SUFFIXES


def _refuse(error: OSError) -> None:
    raise error


def walk(folder: Path, unreadable: Callable[[OSError], None] = _refuse) -> Iterator[Path]:
    """Every file under a folder but for clutter, in order of name, following links but not in circles.

    `unreadable` gets the error of each folder that cannot be listed, and each entry that cannot be looked up.
    """

    def visit(here: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        try:
            if not here.is_dir():
                yield here
            elif (real := here.resolve()) not in above:
                for path in sorted(path for path in here.iterdir() if not is_clutter(path.name)):
                    yield from visit(path, (*above, real))
        except OSError as error:
            unreadable(error)

    return visit(folder, ())


def find_files(folder: str | os.PathLike, unreadable: Callable[[OSError], None]) -> list[Path]:
    """The files of supported formats under a folder, at any depth."""
    return [path for path in walk(Path(folder), unreadable) if is_cloud_file(path)]


def printable(name: str) -> str:
    """A file name as valid Unicode, which the name of a file need not be."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")
