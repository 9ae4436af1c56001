"""Finds the labelled files in a folder or zip: each one's class, and its split where the source gives one."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from pointnet_tf.data.folders import FolderOrZip, cloud_files, is_clutter, parts
from pointnet_tf.data.names import TABLE_FILE
from pointnet_tf.data.readers import SUFFIXES
from pointnet_tf.errors import PointNetError

_SPLIT_FOLDER = re.compile(
    r"(\d*|data)((?P<train>train(ing)?|训练集?)|(?P<test>test(ing|s)?|holdout|heldout|测试集?)"
    r"|(?P<val>val(id|idate|idation)?|dev|eval|evaluation|验证集?))(data)?(sets?|split|files|samples|scans)?"
)
_EXPECTED = "expected a folder for each class, such as chair/a.ply, chair/train/a.ply or train/chair/a.ply"
_EXPECTED += ". Or give a table as --labels; or for labelled points, give --task parts or scenes"


class Entry(NamedTuple):
    name: str  # in the folder or zip
    class_name: str  # or, for labelled points, the category
    split: str  # "" where it is still to be drawn
    label_files: tuple[str, ...] = ()  # for labelled points: the file of their labels, or a room's file for each object
    values: tuple[float, ...] = ()  # to regress
    group: str = ""  # shared by the scans of one object


@dataclass
class Listing:
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)  # choices that the user should know of
    problems: list[str] = field(default_factory=list)  # each a file that cannot be used, and why
    layout: tuple[str, ...] = ()  # the columns that such a data set is known to have
    label_names: list[str] = field(default_factory=list)  # the lines of a file that names the codes of labelled points
    target_names: list[str] = field(default_factory=list)  # of the `values`


def find_entries(source: FolderOrZip, names: list[str], folders: list[str]) -> Listing:
    """Gives each cloud file among `names` its class and split, and names each file and folder that is left out."""
    paths = {name: parts(name) for name in cloud_files(names)}
    if not paths:
        raise PointNetError(f"{source.root} holds no file that ends in {' '.join(SUFFIXES)}")
    depth = _wrapper_depth(list(paths.values()))
    inside = {name: path[depth:] for name, path in paths.items() if len(path) > depth + 1}
    beside = [name for name in paths if name not in inside]
    if not inside:
        raise PointNetError(f"{source.root} has fewer than two class folders; {_EXPECTED}")
    tops = {path[0] for path in inside.values()}
    split_first = all(map(split_of, tops)) or len(set(map(split_of, tops)) - {""}) > 1  # else "train" is a class
    wanted = {name: path for name, path in inside.items() if split_of(path[0]) or not split_first}
    listing = Listing([_entry(source, name, path, split_first) for name, path in wanted.items()])

    lists = _split_lists(source, beside)
    if lists and not any(entry.split for entry in listing.entries):
        _apply_lists(listing, *lists)
    ignored = [name for name in beside if not lists or not name.endswith(".txt")]
    if ignored:
        listing.notes.append(f"left out {len(ignored)} file(s) that are in no class folder, such as {ignored[0]}")
    others = Counter(PurePosixPath(name).suffix.lower() or "no suffix" for name in names if name not in paths)
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common())
        listing.notes.append(f"left out files of other kinds: {kinds}")
    tables = [name for name in names if parts(name)[-1].lower() == TABLE_FILE]
    listing.notes += [
        f"the classes are the folders, and not those of {name}; for that, give --labels" for name in tables[:1]
    ]
    _name_unused_folders(listing, folders, list(paths.values()))
    settle_given_splits(listing)
    return listing


def split_of(folder: str) -> str:
    """`train`, `val` or `test` for a folder with one of their usual names, such as `Training Set`; otherwise empty."""
    found = _SPLIT_FOLDER.fullmatch(re.sub(r"[\s_-]", "", folder.lower()))
    return next(split for split, word in found.groupdict().items() if word) if found else ""


def _wrapper_depth(paths: list[tuple[str, ...]]) -> int:
    """How many folders enclose all the classes, as the one that a zip is made from does."""
    depth = 0
    while len(tops := {path[depth] for path in paths if len(path) > depth + 1}) == 1 and not split_of(tops.pop()):
        depth += 1
    return depth


def _entry(source: FolderOrZip, name: str, path: tuple[str, ...], split_first: bool) -> Entry:
    folders = list(path[:-1])
    at = 0 if split_first else 1
    split = split_of(folders.pop(at)) if folders[at:] and split_of(folders[at]) else ""
    if not folders:
        raise PointNetError(f"{source.path(name)} has no class; {_EXPECTED}")
    if not split_first and folders[1:] and not split and split_of(folders[0]):
        raise PointNetError(
            f"{source.path(name)} is under {folders[0]}/, but the folders beside that are not named as splits are; "
            "call them train, val and test"
        )
    class_name = unicodedata.normalize("NFC", folders[0]).strip()
    if len(class_name.splitlines()) != 1:
        raise PointNetError(f"{source.path(name)!r}: a class name must be one line of text")
    return Entry(name, class_name, split)


def _name_unused_folders(listing: Listing, folders: list[str], clouds: list[tuple[str, ...]]) -> None:
    def above(paths: list[tuple[str, ...]]) -> set[tuple[str, ...]]:
        return {path[:end] for path in paths for end in range(len(path))}

    used, with_clouds = above([parts(entry.name) for entry in listing.entries]), above(clouds)
    for path in map(parts, folders):
        if path not in used and path[:-1] in used and path[-1] != "__MACOSX":
            empty = "is hidden" if is_clutter(path[-1]) else "holds no point cloud or mesh"
            cause = "belongs to no split" if path in with_clouds else empty
            listing.notes.append(f"left out the folder {'/'.join(path)}, which {cause}")


def _split_lists(source: FolderOrZip, names: list[str]) -> tuple[str, dict[str, str]] | None:
    """The longest pair of lists such as modelnet40_train.txt and modelnet40_test.txt, as shape -> split."""
    best = None
    for name in names:
        pair = {"train": name, "test": name.removesuffix("train.txt") + "test.txt"}
        if not name.endswith("train.txt") or pair["test"] not in names:
            continue
        splits: dict[str, str] = {}
        for split, list_name in pair.items():
            for line in source.lines(list_name):
                if splits.setdefault(_as_listed(line), split) != split:
                    raise PointNetError(f"{source.path(list_name)} lists {line}, which is in the training list too")
        if best is None or len(splits) > len(best[1]):
            best = name, splits
    return best


def _apply_lists(listing: Listing, list_name: str, splits: dict[str, str]) -> None:
    listed, seen = [], set()
    for entry in listing.entries:
        path = parts(_as_listed(entry.name))
        spellings = ["/".join(path[at:]) for at in range(len(path))]
        spellings += [spelling.rpartition(".")[0] for spelling in spellings]
        if key := next((spelling for spelling in spellings if spelling in splits), None):
            listed.append(entry._replace(split=splits[key]))
            seen.add(key)
    note = f"the split is that of {list_name} and its test list"
    unlisted = len(listing.entries) - len(listed)
    listing.notes.append(f"{note}; left out {unlisted} file(s) that are in neither" if unlisted else note)
    listing.entries = listed
    listing.problems = [f"{key}: is in a split list, but not in the source" for key in splits if key not in seen]
    if re.fullmatch(r"modelnet\d+_train\.txt", parts(list_name)[-1]):
        listing.layout = ("xyz", "normal")


def _as_listed(name: str) -> str:
    """Lists that were made on Windows have backslashes between folders."""
    return "/".join(parts(name.replace("\\", "/")))


def ensure_test_split(listing: Listing) -> None:
    """`val` is the test split where there is no other. With neither, all the files are left to be drawn."""
    found = {entry.split for entry in listing.entries}
    if "test" not in found:
        renamed = {"val": "test"} if "val" in found else {"train": ""}
        listing.notes += ["there is no test folder, so the validation files are the test split"] * ("val" in found)
        listing.entries = [entry._replace(split=renamed.get(entry.split, entry.split)) for entry in listing.entries]


def settle_given_splits(listing: Listing) -> None:
    """`ensure_test_split`, where a class must be divided wholly or not at all."""
    ensure_test_split(listing)
    divided = {entry.class_name for entry in listing.entries if entry.split}
    for entry in listing.entries:
        if not entry.split and entry.class_name in divided:
            raise PointNetError(
                f"{entry.name} is in neither train nor test, unlike others{' of its class' * bool(entry.class_name)}"
            )
