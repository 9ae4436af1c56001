"""`similar`: the shapes in a folder that are nearest to others."""

import functools
import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointnet_tf.api.process import environment
from pointnet_tf.data.clouds import Source, layout_for
from pointnet_tf.data.folders import find_files
from pointnet_tf.errors import PointNetError, result_or_error
from pointnet_tf.geometry.spec import check_count
from pointnet_tf.prediction import catalogue, embedding
from pointnet_tf.prediction.loading import BUNDLED
from pointnet_tf.prediction.model import Model, check_up_axis, load, one_or_all
from pointnet_tf.prediction.threads import on_all_cores


class Match(NamedTuple):
    file: str
    distance: float  # from 0, for the same shape, to 2


def similar(
    clouds: Any,
    among: str | os.PathLike[str],
    model_path: str | os.PathLike[str] | Model = BUNDLED,
    *,
    top_k: int = 5,
    up_axis: str | None = None,
    channels: str | None = None,
) -> Any:
    """A path or an [N, C] array -> its nearest files in a folder, as a list of `Match`. A list -> a list of such lists.

    The keywords are the flags of `pointnet-tf similar`.
    """
    with environment():
        model = model_path if isinstance(model_path, Model) else load(model_path, channels=channels)
        return one_or_all(clouds, lambda queries: find_each(model, queries, among, top_k, up_axis, channels))


def find_each(
    model: Model,
    queries: Sequence[Source],
    among: str | os.PathLike[str],
    top_k: int,
    up_axis: str | None,
    channels: str | None,
) -> Iterator[list[Match] | PointNetError]:
    """The matches of each query, or its error. A query that is in the folder does not match itself."""
    if not (folder := Path(among).expanduser()).is_dir():
        raise PointNetError(f"--among must be a folder; got {among}")
    check_count("top_k", top_k, sys.maxsize)
    check_up_axis(model.spec, up_axis)
    layout_for(model.spec.channels, channels)
    embedding.check_model(model.stored)

    def embed(source: Source) -> np.ndarray:
        sample = model.read_sample(source, channels, model.stored.depends_on_order)
        return embedding.embed(model.stored, sample.to_cloud(model.spec, up_axis))

    describe = functools.partial(result_or_error, embed)
    described = list(on_all_cores(describe, queries))
    if vectors := [one for one in described if isinstance(one, np.ndarray)]:
        files, known = _known_shapes(model, folder, describe, f"{up_axis} {channels}")
        rows = embedding.distances(np.array(vectors), known)
    for query, one in zip(queries, described, strict=True):
        if isinstance(one, PointNetError):
            yield one
            continue
        apart = next(rows)
        nearest = (Match(files[at], round(float(apart[at]), 4)) for at in np.argsort(apart, kind="stable")[: top_k + 1])
        is_file = isinstance(query, str | os.PathLike)
        yield [match for match in nearest if not (is_file and Path(match.file).samefile(query))][:top_k]  # type: ignore[arg-type]


def _known_shapes(model: Model, folder: Path, describe: Callable, flags: str) -> tuple[list[str], np.ndarray]:
    def leave_out(error: Exception) -> None:
        print(f"note: left out {error}", file=sys.stderr)

    files, cache = find_files(folder, leave_out), catalogue.cache_file(folder, model.stored.path, flags)
    version = hashlib.sha256(model.stored.content).hexdigest()
    places, known, errors = catalogue.vectors_of(files, describe, cache, version)
    for error in errors.values():
        leave_out(error)
    if not len(places):
        raise PointNetError(f"{folder}: the folder has no point cloud or mesh files that can be read")
    return [files[at] for at in places.tolist()], known
