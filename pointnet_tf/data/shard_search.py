"""Finding the files of a set of shards, in the layouts that people have."""

import re
from pathlib import Path, PureWindowsPath

import numpy as np

from pointnet_tf.data.names import read_lines
from pointnet_tf.errors import PointNetError

ROOMS_FILE = "room_filelist.txt"  # of the original's sem_seg: the room that each block is from
_SPLIT_WORD = re.compile(r"(?<![a-z])(train|test)(?:ing)?", re.IGNORECASE)


def listing_of(folder: Path, split: str) -> Path | None:
    """The file that lists a split's shards: ours or the classifier's, part_seg's, or sem_seg's for both its splits."""
    names = [f"{split}_files.txt", f"{split}_hdf5_file_list.txt"]
    names += ["all_files.txt"] * (split != "val" and (folder / ROOMS_FILE).exists())
    return next((folder / name for name in names if (folder / name).exists()), None)


def rooms_of_blocks(folder: Path, sizes: list[int]) -> list[np.ndarray]:
    """The room of each block in shards of these sizes."""
    rooms = read_lines(folder / ROOMS_FILE)
    if len(rooms) != sum(sizes):
        raise PointNetError(
            f"{folder / ROOMS_FILE} has {len(rooms):,} lines; expected one for each of {sum(sizes):,} blocks"
        )
    return np.split(np.array(rooms), np.cumsum(sizes)[:-1])


def find(folder: Path, split: str) -> list[Path]:
    if listing := listing_of(folder, split):
        return [_listed(listing, entry) for entry in read_lines(listing)]
    files = [file for file in folder.glob("*.h5") if _split_in(file) == split and not file.name.startswith(".")]
    files.sort(key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))
    if len(files) > 1 and all("_objectdataset" in file.name for file in files):
        raise PointNetError(
            f"{folder} holds several variants of ScanObjectNN, which must not be mixed. Pick one:\n"
            + "\n".join(f"  --data_dir {file}" for file in files)
        )
    return files


def _split_in(file: Path) -> str | None:
    """The split that a file is named for. Of `latest_train.h5` that is train, and of `train_test.h5` test."""
    words = _SPLIT_WORD.findall(file.name)
    return words[-1].lower() if words else None


def pair(shard: Path, split: str) -> list[Path]:
    """The file of `split` whose name differs from that of `shard` in the split alone."""
    files = (shard.with_name(_SPLIT_WORD.sub(word, shard.name)) for word in (split, f"{split}ing"))
    return [file for file in files if _split_in(file) == split and file.is_file()][:1]


def _listed(listing: Path, entry: str) -> Path:
    """Entries are often relative to a root that has since moved, so the longest tail found beside the list counts."""
    parts = PureWindowsPath(entry).parts  # splits at both kinds of slash
    beside = [listing.parent.joinpath(*parts[start:]) for start in range(len(parts)) if not parts[start].endswith("\\")]
    for candidate in [*beside, Path(entry.replace("\\", "/"))]:
        if candidate.is_file():
            return candidate
    raise PointNetError(f"{listing} lists {entry}, but there is no such file beside it")
