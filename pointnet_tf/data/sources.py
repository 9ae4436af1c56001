"""Finds the labelled files in a folder or zip, and which of them are for training."""

import functools
import io
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import numpy as np

from pointnet_tf.data import clouds, folders
from pointnet_tf.data.readers import SUFFIXES
from pointnet_tf.data.readers.scan import check_size, decoding
from pointnet_tf.errors import PointNetError

_SPLIT_FOLDERS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
}
_EXPECTED = "expected a folder for each class, such as chair/a.ply, chair/train/a.ply or train/chair/a.ply"


@dataclass(frozen=True)
class Store:
    """A folder or a zip. Its files go by their paths inside it, and a zip is never unpacked to disk."""

    root: Path

    def names(self) -> list[str]:
        if self.root.is_dir():
            return [path.relative_to(self.root).as_posix() for path in folders.walk(self.root)]
        if not self.root.exists():
            raise PointNetError(f"{self.root}: no such folder or zip; the other sources are `demo` and `modelnet40`")
        with clouds.naming(self.root):
            names = [info.filename for info in self._archive().infolist() if not info.is_dir()]
        names = [name for name in names if not any(map(folders.is_clutter, parts(name)))]
        return sorted(set(names), key=parts)

    def open(self, name: str) -> IO[bytes]:
        if self.root.is_dir():
            return clouds.open_file(self.root / name)
        archive = self._archive()
        check_size(archive.getinfo(name).file_size)
        with decoding("readable from the zip"):
            return io.BytesIO(archive.read(name))

    def lines(self, name: str) -> list[str]:
        """The entries of a list file."""
        with clouds.naming(self.path(name)), self.open(name) as file:
            return [line.strip() for line in file.read().decode("utf-8-sig", "replace").splitlines() if line.strip()]

    def path(self, name: str) -> str:
        """How a file is named to the user."""
        return f"{self.root.as_posix()}/{name}"

    def _archive(self) -> zipfile.ZipFile:
        status = self.root.stat()
        return _open_zip(self.root.resolve(), status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=1)  # reading the index again for every member would take quadratic time
def _open_zip(path: Path, *version: int) -> zipfile.ZipFile:
    with decoding("a zip file"):
        try:
            return zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            raise PointNetError("has file names that are not UTF-8; unpack it and give the folder") from None


def release_zip() -> None:
    _open_zip.cache_clear()


def parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.replace("\\", "/").lstrip("/")).parts


class Entry(NamedTuple):
    name: str  # in the store
    class_name: str
    split: str  # "" until it is decided


@dataclass
class Listing:
    entries: list[Entry]
    notes: list[str] = field(default_factory=list)  # choices that the user should know of
    missing: list[str] = field(default_factory=list)  # listed in a split file, but not there
    layout: tuple[str, ...] = ()  # the columns that such a data set is known to have


def find_entries(store: Store, names: list[str], test_fraction: float, seed: int) -> Listing:
    """Gives each cloud file its class and split."""
    paths = {name: parts(name) for name in names if folders.is_cloud_file(PurePosixPath(name))}
    if not paths:
        raise PointNetError(f"{store.root} holds no file that ends in {' '.join(SUFFIXES)}")
    depth = _wrapper_depth(list(paths.values()))
    inside = {name: path[depth:] for name, path in paths.items() if len(path) > depth + 1}
    beside = [name for name in paths if name not in inside]
    if not inside:
        raise PointNetError(f"{store.root} has fewer than two class folders; {_EXPECTED}")
    split_first = all(path[0].lower() in _SPLIT_FOLDERS for path in inside.values())  # else "train" is a class
    listing = Listing([_entry(store, name, path, split_first) for name, path in inside.items()])

    lists = _split_lists(store, beside)
    if lists and not any(entry.split for entry in listing.entries):
        _apply_lists(listing, *lists)
    ignored = [name for name in beside if not lists or not name.endswith(".txt")]
    if ignored:
        listing.notes.append(f"left out {len(ignored)} file(s) that are in no class folder, such as {ignored[0]}")
    others = Counter(PurePosixPath(name).suffix.lower() or "no suffix" for name in names if name not in paths)
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common())
        listing.notes.append(f"left out files of other kinds: {kinds}")
    _settle_splits(store, listing, test_fraction, seed)
    return listing


def _wrapper_depth(paths: list[tuple[str, ...]]) -> int:
    """How many folders enclose all the classes, as the one that a zip is made from does."""
    depth = 0
    while len(tops := {path[depth] for path in paths if len(path) > depth + 1}) == 1:
        if tops.pop().lower() in _SPLIT_FOLDERS:
            break
        depth += 1
    return depth


def _entry(store: Store, name: str, path: tuple[str, ...], split_first: bool) -> Entry:
    folders = list(path[:-1])
    at = 0 if split_first else 1
    split = _SPLIT_FOLDERS[folders.pop(at).lower()] if folders[at:] and folders[at].lower() in _SPLIT_FOLDERS else ""
    if not folders:
        raise PointNetError(f"{store.path(name)} has no class; {_EXPECTED}")
    if not split_first and folders[1:] and not split and folders[0].lower() in _SPLIT_FOLDERS:
        raise PointNetError(f"{store.path(name)} is under {folders[0]}/, which has folders beside it that are no split")
    class_name = unicodedata.normalize("NFC", folders[0]).strip()
    if len(class_name.splitlines()) != 1:
        raise PointNetError(f"{store.path(name)!r}: a class name must be one line of text")
    return Entry(name, class_name, split)


def _split_lists(store: Store, names: list[str]) -> tuple[str, dict[str, str]] | None:
    """The longest pair of lists such as modelnet40_train.txt and modelnet40_test.txt, as shape -> split."""
    best = None
    for name in names:
        pair = {"train": name, "test": name.removesuffix("train.txt") + "test.txt"}
        if not name.endswith("train.txt") or pair["test"] not in names:
            continue
        splits: dict[str, str] = {}
        for split, list_name in pair.items():
            for line in store.lines(list_name):
                if splits.setdefault("/".join(parts(line)), split) != split:
                    raise PointNetError(f"{store.path(list_name)} lists {line}, which is in the training list too")
        if best is None or len(splits) > len(best[1]):
            best = name, splits
    return best


def _apply_lists(listing: Listing, list_name: str, splits: dict[str, str]) -> None:
    listed, seen = [], set()
    for entry in listing.entries:
        path = parts(entry.name)
        spellings = ["/".join(path[at:]) for at in range(len(path))]
        spellings += [spelling.rpartition(".")[0] for spelling in spellings]
        if key := next((spelling for spelling in spellings if spelling in splits), None):
            listed.append(entry._replace(split=splits[key]))
            seen.add(key)
    note = f"the split is that of {list_name} and its test list"
    unlisted = len(listing.entries) - len(listed)
    listing.notes.append(f"{note}; left out {unlisted} file(s) that are in neither" if unlisted else note)
    listing.entries, listing.missing = listed, [key for key in splits if key not in seen]
    if re.fullmatch(r"modelnet\d+_train\.txt", parts(list_name)[-1]):
        listing.layout = ("xyz", "normal")


def _settle_splits(store: Store, listing: Listing, test_fraction: float, seed: int) -> None:
    by_class = defaultdict(list)
    for entry in listing.entries:
        by_class[entry.class_name].append(entry)
    found = {entry.split for entry in listing.entries}
    if "val" in found:
        listing.notes.append(f"the validation files are used for {'training' if 'test' in found else 'testing'}")
    rename = {"val": "train" if "test" in found else "test"}
    given = bool(found & {"test", "val"})

    listing.entries, drawn = [], []
    for class_name, entries in sorted(by_class.items()):
        loose = [entry for entry in entries if not entry.split]
        if loose and len(loose) < len(entries) and given:
            raise PointNetError(f"{store.path(loose[0].name)} is in neither train nor test, unlike others of its class")
        if loose or not given:
            drawn.append(class_name)
            # Seeded by name, so that adding a class leaves the split of the others as it was.
            rng = np.random.default_rng([seed, *folders.printable(class_name).encode()])
            tested = min(max(round(test_fraction * len(entries)), 1), len(entries) - 1)
            ranks = rng.permutation(len(entries))
            splits = ["test" if rank < tested else "train" for rank in ranks]
        else:
            splits = [rename.get(entry.split, entry.split) for entry in entries]
        listing.entries += [entry._replace(split=split) for entry, split in zip(entries, splits, strict=True)]
    if drawn:
        which = "each class" if len(drawn) == len(by_class) else ", ".join(drawn)
        listing.notes.append(
            f"no split is given, so {test_fraction:.0%} of {which} is held out for testing (seed {seed})"
        )
