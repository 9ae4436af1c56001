"""Writing a file or folder so that a reader, or a crash, never meets half of it."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from pointnet_tf.errors import PointNetError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path to make a file or folder at, which takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial.{path.name}")  # the suffix stays last, as libraries go by it
    remove(scratch)
    try:
        yield scratch
        for written in scratch.rglob("*") if scratch.is_dir() else [scratch]:
            if written.is_file():
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
        if scratch.is_dir() and path.is_dir():  # no system call replaces a folder that has files
            old = path.with_name(f".replaced.{path.name}")
            remove(old)
            path.replace(old)
            scratch.replace(path)
            remove(old)
        else:
            scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk is reported without a name
        raise
    finally:
        remove(scratch)


def mark(path: Path, command: str) -> str:
    """Text for the start of a file, by which that command knows that it may replace it under that name."""
    return f"pointnet-tf {command} {zlib.crc32(os.fsencode(path.name)):08x}"


def is_marked(path: Path, command: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return mark(path, command).encode() in file.read(256)


def refuse_to_replace(paths: Iterable[Path], flag: str) -> None:
    """For files that are someone else's, if they exist."""
    for path in filter(os.path.lexists, paths):
        raise PointNetError(
            f"{path} was not written by this command, so it is not replaced; move it, or choose another {flag}"
        )


@contextmanager
def filling_scratch_file(near: Path) -> Iterator[IO[bytes]]:
    """Yields a nameless file on the disk of `near`, as the system's temporary folder is often memory.

    It stays open after the block, unless that fails.
    """
    folder = next(folder for folder in (near.absolute(), *near.absolute().parents) if folder.is_dir())
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield file
        file.flush()
    except BaseException as error:
        with suppress(OSError):
            file.close()
        if isinstance(error, OSError):
            error.filename = error.filename or f"a scratch file in {folder}"
        raise


def clear_leftovers(folder: Path) -> None:
    """Deletes the scratch files that killed writers left in a folder. Nobody may be writing to it."""
    for path in folder.glob(".partial.*"):
        remove(path)


def remove(path: Path) -> None:
    """Deletes a file or folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
