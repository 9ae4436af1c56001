"""The classes of a set of labelled points, from the codes and names that its files have."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from pointnet_tf.data.names import S3DIS
from pointnet_tf.data.sources import Entry
from pointnet_tf.errors import PointNetError
from pointnet_tf.geometry.spec import UNLABELLED


class PointClasses(NamedTuple):
    names: list[str]
    codes: list[int]
    categories: dict[str, list[int]]
    numbers: list[np.ndarray]  # for each file, the class of each place in its vocabulary, and last that of no label
    notes: list[str]


def assign_class_ids(
    entries: Sequence[Entry], vocabularies: Sequence[list[str]], lines: list[str], ignored: Collection[str]
) -> PointClasses:
    """`lines` name the codes. Each category has classes of its own, as ShapeNetPart counts the parts of each from 1."""
    words = {word for vocabulary in vocabularies for word in vocabulary}
    notes = [f"no point has the label {word} of --ignore_label" for word in ignored if word not in words and not lines]
    words -= {word for word in ignored if not word.isdecimal()}
    if all(map(str.isdecimal, words)):
        codes = {word: int(word) for word in words}
        names = {str(code): name for code, name in _named_codes(lines, sorted(codes.values()), ignored).items()}
    else:
        order = list(S3DIS if not lines and words <= set(S3DIS) else lines)  # rooms get the original's numbers
        order += sorted(words - set(order))
        codes, names = {word: order.index(word) for word in words}, {}
    kept = {word for word in words if {word, names.get(word), str(codes[word])}.isdisjoint(ignored)}
    pairs = {
        (entry.class_name, word)
        for entry, found in zip(entries, vocabularies, strict=True)
        for word in kept & set(found)
    }
    classes = sorted(pairs, key=lambda pair: (pair[0], codes[pair[1]]))
    titles = [f"{category} {names.get(word, word)}".strip() for category, word in classes]
    if len(classes) < 2:
        raise PointNetError(f"the points have fewer than two classes: {titles}. Is --label_field the right one?")
    if (commonest := Counter(titles).most_common(1)[0])[1] > 1:
        raise PointNetError(f"each class needs its own name, but {commonest[0]!r} is the name of {commonest[1]} codes")
    spellings = Counter(title.casefold() for title in titles)
    notes += [f"{title} differs from another class only in case" for title in titles if spellings[title.casefold()] > 1]
    places = {pair: number for number, pair in enumerate(classes)}
    categories = {
        name: [at for at, pair in enumerate(classes) if pair[0] == name] for name in sorted(dict(classes)) if name
    }
    numbers = [
        np.array([*(places.get((entry.class_name, word), UNLABELLED) for word in found), UNLABELLED], np.int16)
        for entry, found in zip(entries, vocabularies, strict=True)
    ]
    return PointClasses(titles, [codes[word] for _, word in classes], categories, numbers, notes)


def with_every_class_in_training(entries: list[Entry], drawn: Sequence[bool], classes: PointClasses) -> list[Entry]:
    """Moves a file whose split was `drawn` to the training side if it has a class that is otherwise never learnt."""
    sides = [entry.split for entry in entries]

    def learnt(without: int | None = None) -> set[int]:
        files = (found for at, found in enumerate(classes.numbers) if sides[at] == "train" and at != without)
        return {UNLABELLED}.union(*files)

    known = learnt()
    for at in [at for at, side in enumerate(sides) if side != "train"]:
        if unseen := set(classes.numbers[at]) - known:
            known |= unseen
            split, sides[at] = sides[at], "train"
            spare = (
                other for other, found in enumerate(classes.numbers) if drawn[other] and set(found) <= learnt(other)
            )
            if drawn[at] and "test" not in sides and (other := next(spare, None)) is not None:
                sides[other] = "test"
            if not drawn[at] or "test" not in sides:
                name, code = classes.names[min(unseen)], classes.codes[min(unseen)]
                raise PointNetError(
                    f"{entries[at].name} is in the {split} split, and has points of {name}, which no "
                    f"training file has. Put such a file in a train folder, or give --ignore_label {code}"
                )
    return [entry._replace(split=side) for entry, side in zip(entries, sides, strict=True)]


def _named_codes(lines: list[str], codes: list[int], ignored: Collection[str]) -> dict[int, str]:
    """Each line has a code and a name, in either order; or only a name, for the codes from 0 or those in use."""
    for pattern in (r"(?P<code>\d+)[\s:=,;]+(?P<name>.*[^\s,;])[,;]*", r"(?P<name>.+?)[\s:=,;]+(?P<code>\d+)"):
        pairs = [pair for line in lines if (pair := re.fullmatch(pattern, line, re.ASCII))]
        if len({pair["name"] for pair in pairs}) >= max(len(lines) - 1, 2):  # one may be a header
            return {int(pair["code"]): pair["name"] for pair in pairs}
    lines = (
        lines[1:]
        if lines and re.fullmatch(r"(?i)#.*|((class|label)[ _]?)?(names?)?|classes|labels", lines[0])
        else lines
    )
    used = [code for code in codes if str(code) not in ignored]
    for choice in (range(len(lines)), codes, used):
        if not lines or (len(choice) == len(lines) and set(used) <= set(choice)):
            return dict(zip(choice, lines, strict=False))
    raise PointNetError(
        f"{len(lines)} class names do not fit the codes {codes}; write each line as a code and its name"
    )
