"""Finds the files with labelled points in a folder or zip: their labels, splits and categories, and the class names."""

import json
import re
import unicodedata
from collections import defaultdict
from pathlib import PurePosixPath

from pointnet_tf.data.folders import FolderOrZip, cloud_files, parts
from pointnet_tf.data.names import NAME_LISTS
from pointnet_tf.data.point_labels import LABEL_SUFFIXES
from pointnet_tf.data.readers import SUFFIXES
from pointnet_tf.data.readers.scan import decoding
from pointnet_tf.data.sources import Entry, Listing, settle_given_splits, split_of
from pointnet_tf.errors import PointNetError, naming

_SYNSETS = "synsetoffset2category.txt"  # ShapeNetPart's names for its folders
_SPLIT_LIST = re.compile(r"shuffled_(train|val|test)_file_list\.json")  # and its split
_NOT_CATEGORIES = ("points", "clouds", "scans")


def find_entries(source: FolderOrZip, names: list[str], task: str) -> Listing:
    """An entry is a cloud file, or one of S3DIS's rooms, which is a folder of Annotations."""
    special = {PurePosixPath(name).name.lower(): name for name in reversed(names)}
    files = [name for name in cloud_files(names) if parts(name)[-1].lower() != _SYNSETS]
    rooms = defaultdict(list)
    for name in files:
        if parts(name)[-2:-1] == ("Annotations",):
            rooms[str(PurePosixPath(name).parent)].append(name)
    if rooms:  # the other files are the same rooms without labels
        files = list(rooms)
    if not files:
        raise PointNetError(f"{source.root} holds no file that ends in {' '.join(SUFFIXES)}")

    listed = _listed_splits(source, names)
    synsets = (
        {line.split()[-1]: line.split()[0] for line in source.lines(special[_SYNSETS])} if _SYNSETS in special else {}
    )
    folders = [
        [folder for folder in parts(name)[:-1] if not split_of(folder) and folder not in _NOT_CATEGORIES]
        for name in files
    ]
    depth = next((at for at in range(min(map(len, folders))) if len({path[at] for path in folders}) > 1), None)
    areas = sorted({folder for path in folders for folder in path if re.fullmatch(r"Area_\d+", folder)})
    listing, label_files = Listing([]), _label_files(names)
    for name, path in zip(files, folders, strict=True):
        folder = path[depth] if task == "parts" and depth is not None else ""
        file = PurePosixPath(name)
        split = next(filter(None, map(split_of, reversed(parts(name)[:-1]))), "") or listed.get(file.stem, "")
        if not split and len(areas) > 1:
            split = "test" if areas[-1] in path else "train"
        places = [(around, stem) for around in (file.parent, _bare(file.parent)) for stem in (file.stem, file.name)]
        labels = rooms.get(name) or next(([label_files[place]] for place in places if place in label_files), [])
        category = unicodedata.normalize("NFC", synsets.get(folder, folder)).strip()
        listing.entries.append(Entry(name, category, split, tuple(labels)))
    listing.notes += [f"the test split is {areas[-1]}" for _ in areas[1:2] if not listed]
    listing.label_names = next((source.lines(special[name]) for name in NAME_LISTS if name in special), [])
    settle_given_splits(listing)
    return listing


def _label_files(names: list[str]) -> dict[tuple[PurePosixPath | str, str], str]:
    """By their folder, as it is and `_bare`, and their stem."""
    files = [file for file in map(PurePosixPath, names) if file.suffix.lower() in LABEL_SUFFIXES]
    return {(folder, file.stem): str(file) for file in files for folder in (file.parent, _bare(file.parent))}


def _bare(folder: PurePosixPath) -> str:
    """Without the words that tell a folder of points from that of their labels: points_label, train_data and so on."""
    words = re.split(r"[/_ -]", str(folder).lower())
    return " ".join(
        word for word in words if not re.fullmatch(r"\.|(point|label|cloud|scan|seg)s?|data|pts|velodyne", word)
    )


def _listed_splits(source: FolderOrZip, names: list[str]) -> dict[str, str]:
    splits: dict[str, str] = {}
    for name in names:
        if found := _SPLIT_LIST.fullmatch(parts(name)[-1]):
            with naming(source.path(name)), decoding("a list of shapes"):
                splits |= {parts(shape)[-1]: found[1] for shape in json.loads("".join(source.lines(name)))}
    return splits
