"""Where labelled files go, decided before any is read."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pointnet_tf.data import writers
from pointnet_tf.data.folders import is_cloud_file
from pointnet_tf.data.point_labels import LABEL_SUFFIXES
from pointnet_tf.errors import PointNetError


def output_paths(files: Sequence[tuple[str, str]], output: str, overwrite: bool) -> list[Path | None]:
    """For files, each with the file or folder that the user named. In a folder they keep their paths under that."""
    place = Path(output)
    is_file = not place.is_dir() and not output.endswith(("/", os.sep)) and bool(place.suffix)
    if len(files) == 1 and files[0][0] == files[0][1] and is_file:
        paths = [place]
    elif place.is_file() or (is_file and (is_cloud_file(place) or place.suffix in LABEL_SUFFIXES)):
        raise PointNetError(f"--output must be a folder for several files or a folder of them; got {output}")
    else:
        inside = [Path(file).relative_to(name) if file != name else Path(Path(file).name) for file, name in files]
        paths = [place / path.with_name(path.stem + writers.suffix_for(path)) for path in inside]
    inputs, times = {_identity(Path(file)) for file, _ in files} - {None}, Counter(paths)
    for (file, _), path in zip(files, paths, strict=True):
        writers.check_suffix(Path(file), path)
        if _identity(path) in inputs:
            raise PointNetError(f"{path} is an input, which is never replaced; choose another --output")
        if times[path] > 1:
            raise PointNetError(f"{times[path]} files would be written to {path}; give their common folder instead")
        if os.path.lexists(path) and (not overwrite or path.is_dir()):
            raise PointNetError(f"{path} exists; choose another --output, or pass --overwrite")
    return list(paths)


def _identity(path: Path) -> tuple[int, int] | None:
    """What links and other spellings of a file's name share."""
    try:
        return path.stat().st_dev, path.stat().st_ino
    except OSError:
        return None
