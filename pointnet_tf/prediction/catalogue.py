"""The vectors of a folder's files, kept between calls in the user's cache folder."""

import hashlib
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pointnet_tf import __version__, atomic
from pointnet_tf.errors import PointNetError
from pointnet_tf.prediction.threads import on_all_cores


def cache_file(folder: Path, model_file: Path | None, flags: str) -> Path:
    """One for each folder, model path and set of flags, so that a model that is trained again replaces its own."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pointnet-tf")
    paths = repr((folder.resolve(), model_file and model_file.resolve(), flags))
    return root / f"{hashlib.sha256(paths.encode()).hexdigest()[:32]}.npy"


def vectors_of(
    files: Sequence[str], describe: Callable[[str], np.ndarray | PointNetError], cache: Path, version: str
) -> tuple[np.ndarray, np.ndarray, dict[str, PointNetError]]:
    """The places of the files that can be read, their vectors, and the others' errors.

    Only files that are new or changed are described. All are if `version`, which stands for `describe`, is another.
    """
    salt = hashlib.sha256(f"{__version__} {version}".encode()).digest()[:16]
    keys = [_key(file, salt) for file in files]
    records = _read(cache)
    rows = dict(zip(records["key"].tolist(), range(len(records)), strict=True))
    missing, errors = [at for at, key in enumerate(keys) if key not in rows], {}
    fresh: dict[int, np.ndarray] = {}
    try:
        results = on_all_cores(describe, [files[at] for at in missing])
        for at, result in zip(
            missing, tqdm(results, "describing", len(missing), leave=False, disable=None, delay=1), strict=True
        ):
            if isinstance(result, PointNetError):
                errors[files[at]] = result
            else:
                fresh[keys[at]] = result
    finally:  # so that an interrupted call loses nothing
        places = [at for at, key in enumerate(keys) if key in rows or key in fresh]
        if places and (wanted := [keys[at] for at in places]) != records["key"].tolist():
            vectors = [fresh[key] if key in fresh else records["vector"][rows[key]] for key in wanted]
            records = np.array(list(zip(wanted, vectors, strict=True)), _layout(len(vectors[0])))
            del vectors  # Windows does not replace a file that is mapped
            _write(cache, records)
    return np.array(places, int), records["vector"][: len(places)], errors


def _key(file: str, salt: bytes) -> int:
    """It changes with any write to the file, even one that puts its time of modification back."""
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path takes longer to make)
    except OSError:
        return 0
    facts = b"%s %d %d %d %d" % (
        os.fsencode(file.rpartition(os.sep)[2]),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )
    return int.from_bytes(hashlib.blake2b(facts, digest_size=8, salt=salt).digest())


def _layout(width: int) -> np.dtype:
    return np.dtype([("key", np.uint64), ("vector", np.float32, (width,))])


def _read(cache: Path) -> np.ndarray:
    with suppress(OSError, ValueError, EOFError):  # there is none, or it is damaged
        return np.asarray(np.load(cache, mmap_mode="r"))
    return np.zeros(0, _layout(1))


def _write(cache: Path, records: np.ndarray) -> None:
    try:
        with atomic.replacing(cache) as scratch:
            np.save(scratch, records)
    except OSError as error:
        print(f"note: the features are not kept for the next call: {error}", file=sys.stderr)
