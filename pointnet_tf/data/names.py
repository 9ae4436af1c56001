"""Class names."""

from collections import Counter
from pathlib import Path

from pointnet_tf.errors import PointNetError

NAMES_FILE = "shape_names.txt"
NAME_LISTS = ("class_names.txt", "classes.txt", NAMES_FILE)  # beside files with labelled points
TABLE_FILE = "labels.csv"
MODELNET40 = (
    "airplane", "bathtub", "bed", "bench", "bookshelf", "bottle", "bowl", "car", "chair", "cone",
    "cup", "curtain", "desk", "door", "dresser", "flower_pot", "glass_box", "guitar", "keyboard", "lamp",
    "laptop", "mantel", "monitor", "night_stand", "person", "piano", "plant", "radio", "range_hood", "sink",
    "sofa", "stairs", "stool", "table", "tent", "toilet", "tv_stand", "vase", "wardrobe", "xbox",
)  # fmt: skip
S3DIS = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door", "table", "chair", "sofa",
    "bookcase", "board", "clutter",
)  # fmt: skip


def read_lines(path: Path) -> list[str]:
    """The lines of a list file that are not blank, without the spaces around them."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise PointNetError(f"{path}: expected UTF-8 text, found another encoding; save it as UTF-8") from error
    if "\0" in text:
        raise PointNetError(f"{path}: expected UTF-8 text, found zero bytes; save it as UTF-8")
    return [line.strip() for line in text.split("\n") if line.strip()]


def read_class_names(path: Path) -> tuple[str, ...]:
    """One name a line; the first is label 0."""
    names = read_lines(path)
    if not names:
        raise PointNetError(f"{path}: expected one class name a line, found none")
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise PointNetError(f"{path}: each class needs its own name, but {name!r} is there {times} times")
    return tuple(names)
