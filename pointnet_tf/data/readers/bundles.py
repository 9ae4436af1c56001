"""Finds the cloud among the named arrays of an .npz, .h5 or .mat file."""

import functools
import math
from collections.abc import Callable, Mapping

import numpy as np

from pointnet_tf.data.readers import arrays, fields, names, polygons
from pointnet_tf.data.readers.scan import Scan
from pointnet_tf.errors import PointNetError

_KEYS = {
    "xyz": (
        *("points", "xyz", "coords", "coord", "vertices", "verts", "pos", "positions", "location"),
        *("pointcloud", "ptcloud", "cloud", "pc", "pts", "data"),
    ),
    "rgb": ("rgb", "colors", "colours", "color", "colour", "vertexcolors"),
    "normal": ("normals", "normal", "vertexnormals"),
    "faces": ("faces", "triangles"),
}


def from_bundle(
    shapes: Mapping[str, tuple[int, ...]],
    load: Callable[[str], np.ndarray],
    layout: fields.Layout,
    first_index: int = 0,
) -> Scan:
    """`shapes` has each array's key, perhaps as group/name. Faces count their vertices from `first_index`."""
    keys = list(shapes)
    leaves = [key.rpartition("/")[2] for key in keys]
    simple = [names.simplify(leaf) for leaf in leaves]
    whole = {role: next((keys[simple.index(n)] for n in known if n in simple), "") for role, known in _KEYS.items()}
    apart = {role: [keys[index] for index in at] for role, at in names.locate(leaves).items()}
    tables = [key for key in keys if sum(size >= 3 for size in shapes[key]) >= 2]
    if len(tables) > 1:  # poses and camera matrices
        tables = [key for key in tables if max(shapes[key]) > 4]
    if not whole["xyz"] and "xyz" not in apart and 1 in (len(keys), len(tables)):
        whole["xyz"] = (tables or keys)[0]
    main = whole["xyz"] or apart.get("xyz", [""])[0]
    if not main:
        raise PointNetError(f"holds the arrays {', '.join(keys[:8]) or '(none)'}; save one cloud, as `points`")
    if (count := simple.count(simple[keys.index(main)])) > 1:
        raise PointNetError(f"holds {count:,} shapes, as {main} and the like; expected one cloud a file")
    if whole["xyz"]:
        scan = arrays.from_array(load(main), layout)
    else:
        axes = [(leaves[keys.index(key)], load(key).reshape(-1)) for key in apart["xyz"]]
        if len({len(values) for _, values in axes}) > 1:
            raise PointNetError(f"its arrays {', '.join(apart['xyz'])} differ in length")
        scan = fields.from_named(axes)
    scan.fields = keys
    scan.stored |= {key: functools.partial(load, key) for key in keys if key != main and math.prod(shapes[key]) > 1}
    scan.array = main

    for channel, width in (("rgb", 3), ("intensity", 1), ("normal", 3)):
        if whole.get(channel):
            values = np.atleast_2d(load(whole[channel]))
            values = values.reshape(-1, values.shape[-1])
            columns = list((values.T if len(values) == len(scan) else values)[:width])
        else:
            columns = [load(key).reshape(-1) for key in apart.get(channel, ())]
        if len(columns) == width and all(c.shape == (len(scan),) and c.dtype.kind in "iuf" for c in columns):
            scan.channels[channel] = columns
    faces = polygons.Faces()
    if whole["faces"] and (corners := load(whole["faces"])).size:
        if corners.ndim != 2 or corners.shape[1] not in (3, 4) or corners.dtype.kind not in "iuf":
            raise PointNetError(f"its faces are {corners.dtype} {list(corners.shape)}; expected [F, 3] or [F, 4]")
        faces.add(corners.ravel() - first_index, np.full(len(corners), corners.shape[1]))
    return faces.attach(scan)
