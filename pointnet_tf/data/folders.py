"""The files of a folder or zip, and their names."""

import functools
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from pointnet_tf.data import clouds
from pointnet_tf.data.names import NAME_LISTS, TABLE_FILE
from pointnet_tf.data.readers import SUFFIXES
from pointnet_tf.data.readers.scan import check_size, decoding
from pointnet_tf.errors import PointNetError, naming

_HIDDEN = re.compile(r"\.(?!\d).*|__MACOSX", re.DOTALL)  # a dot before a digit is a decimal point, as in `.22 cal`
_PAPERWORK = ("readme.txt", "license.txt", "licence.txt", "thumbs.db", "desktop.ini")


def is_clutter(name: str) -> bool:
    """Whether a file or folder of this name is hidden, an archiver's by-product or a data set's paperwork."""
    return bool(_HIDDEN.fullmatch(name)) or name.lower() in _PAPERWORK


def is_cloud_file(path: PurePath) -> bool:
    return path.suffix.lower() in SUFFIXES


def cloud_files(names: Iterable[str]) -> list[str]:
    """Those of supported formats, but for lists of classes and of labels."""
    lowered = ((name, name.rpartition("/")[2].rpartition(os.sep)[2].lower()) for name in names)
    return [name for name, last in lowered if last.endswith(tuple(SUFFIXES)) and last not in (*NAME_LISTS, TABLE_FILE)]


def _refuse(error: OSError) -> None:
    raise error


def walk(
    folder: str, unreadable: Callable[[OSError], None] = _refuse, above: tuple[Path, ...] = ()
) -> Iterator[tuple[str, bool]]:
    """Each path under a folder and whether it is a folder, in order of name, following links but not in circles.

    Hidden folders are listed but not entered, and other clutter is left out. `unreadable` gets the error of each
    folder that cannot be listed, and each entry that cannot be looked up. Paths are text, as `Path` is slow to make.
    """
    try:
        if (real := Path(folder).resolve()) in above:
            return
        with os.scandir(folder) as found:
            entries = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        unreadable(error)
        return
    for entry in entries:
        try:
            is_folder, wanted = entry.is_dir(), not is_clutter(entry.name)
        except OSError as error:
            unreadable(error)
            continue
        if is_folder or wanted:
            yield entry.path, is_folder
        if is_folder and wanted:
            yield from walk(entry.path, unreadable, (*above, real))


def find_files(folder: str | os.PathLike, unreadable: Callable[[OSError], None]) -> list[str]:
    """The files of supported formats under a folder, at any depth."""
    found = cloud_files(path for path, is_folder in walk(str(Path(folder)), unreadable) if not is_folder)
    return [path.removeprefix(f".{os.sep}") for path in found]


def printable(name: str) -> str:
    """A file name as valid Unicode, which the name of a file need not be."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.lstrip("/")).parts


@dataclass(frozen=True)
class FolderOrZip:
    """Its files go by their paths inside it, with / between the parts. A zip is never unpacked to disk."""

    root: Path

    def contents(self) -> tuple[list[str], list[str]]:
        """The names of the files but for clutter, and of the folders, hidden ones included."""
        if self.root.is_dir():
            found = [
                (Path(path).relative_to(self.root).as_posix(), is_folder) for path, is_folder in walk(str(self.root))
            ]
            return [name for name, is_folder in found if not is_folder], [
                name for name, is_folder in found if is_folder
            ]
        if not self.root.exists():
            raise PointNetError(f"{self.root}: no such folder or zip; the other sources are `demo` and `modelnet40`")
        with naming(self.root):
            names = self._archive()[1]
        files = [name for name in names if not name.endswith("/") and not any(map(is_clutter, parts(name)))]
        above = {name[: slash.start()] for name in names for slash in re.finditer("/", name)}
        return sorted(files, key=parts), sorted(above - {""}, key=parts)

    def open(self, name: str) -> IO[bytes]:
        if self.root.is_dir():
            return clouds.open_file(self.root / name)
        archive, members = self._archive()
        check_size(members[name].file_size)
        with decoding("readable from the zip"):
            return io.BytesIO(archive.read(members[name]))

    def lines(self, name: str) -> list[str]:
        """The entries of a list file."""
        with naming(self.path(name)), self.open(name) as file:
            return [line.strip() for line in file.read().decode("utf-8-sig", "replace").splitlines() if line.strip()]

    def path(self, name: str) -> str:
        """How a file is named to the user."""
        return f"{self.root.as_posix()}/{name}"

    def _archive(self) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
        status = self.root.stat()
        return _open_zip(self.root.resolve(), status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=1)  # reading the index again for every member would take quadratic time
def _open_zip(path: Path, *version: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    with decoding("a zip file"):
        try:
            archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            raise PointNetError("has file names that are not UTF-8; unpack it and give the folder") from None
    # Some Windows tools put backslashes between folders. In a zip that uses slashes, a backslash is text.
    separator = "/" if any("/" in name.rstrip("/") for name in archive.namelist()) else "\\"
    return archive, {info.filename.replace(separator, "/"): info for info in archive.infolist()}


def release_zip() -> None:
    _open_zip.cache_clear()
