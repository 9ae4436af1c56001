"""PLY, as text or binary of either byte order, with its elements in any order."""

import re
import struct
from typing import IO, NamedTuple

import numpy as np

from pointnet_tf.data.readers import binary, fields, polygons, text
from pointnet_tf.data.readers.cells import line_error
from pointnet_tf.data.readers.scan import Scan, check_count, cut_short
from pointnet_tf.data.readers.stack import stacked
from pointnet_tf.errors import PointNetError

_TYPES = {
    **{"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"},
    **{"float": "f4", "double": "f8", "float16": "f2", "float32": "f4", "float64": "f8"},
    **{"half": "f2", "bool": "u1", "byte": "i1", "ubyte": "u1", "long": "i8", "ulong": "u8"},  # beyond the spec
    **{f"{sign}int{bits}": f"{sign or 'i'}{bits // 8}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_INDICES = ("vertex_indices", "vertex_index", "vertex_ids", "vertices", "indices")
_ELEMENTS = {"vertices": "vertex", "point": "vertex", "points": "vertex", "faces": "face", "polygon": "face"}


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    count_dtype: np.dtype | None  # only a list has one


class Element(NamedTuple):
    name: str
    size: int
    properties: list[Property]


class Values(NamedTuple):
    """What an element holds: its single-valued properties, and its vertex indices if it has any."""

    columns: list[tuple[str, np.ndarray]]
    indices: np.ndarray = np.empty(0, np.int32)
    sizes: np.ndarray = np.empty(0, np.intp)


def read(file: IO[bytes], layout: fields.Layout) -> Scan:
    header = binary.header(file, "end_header")
    is_text, elements = parse_header(header)
    while elements and (elements[-1].name not in ("vertex", "face", "tristrips") or not elements[-1].size):
        elements.pop()
    elements = [element for element in elements if element.size and element.properties]
    if is_text:
        with text.Lines(file, len(header)) as lines:
            found = {element.name: _read_text(lines, element) for element in elements}
    else:
        found = {element.name: read_binary(file, element) for element in elements}
    if "vertex" not in found:
        raise PointNetError("holds no points")
    faces = polygons.Faces()
    if "face" in found:
        if not len(found["face"].sizes):
            raise PointNetError(f"its faces have no list named {_INDICES[0]}")
        faces.add(*found.pop("face")[1:])
    elif "tristrips" in found:
        triples = _strip_triangles(found["tristrips"])
        faces.add(triples.ravel(), np.full(len(triples), 3))
    return faces.attach(fields.from_named(found["vertex"].columns, layout))


def parse_header(header: list[str]) -> tuple[bool, list[Element]]:
    order = None
    elements: list[Element] = []
    for line_number, line in enumerate(header, 1):
        match re.sub(r"\bunsigned[ _]", "u", line).split():
            case ["format", name, *_] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isdecimal() and len(count) < 30:
                elements.append(Element(_ELEMENTS.get(name.lower(), name.lower()), int(count), []))
                check_count(int(count), f"{name} records")
            case ["property", kind, first, *rest] if elements and order is not None and kind.lower() in _TYPES:
                name = re.split(r" (?:[#{]|//|comment )", " ".join([first, *rest]))[0]  # a name may have blanks
                elements[-1].properties.append(Property(name, np.dtype(order + _TYPES[kind.lower()]), None))
            case ["property", "list", count, kind, name] if (
                elements and order is not None and kind in _TYPES and _TYPES.get(count, "f")[0] != "f"
            ):
                types = np.dtype(order + _TYPES[kind]), np.dtype(order + _TYPES[count])
                elements[-1].properties.append(Property(name, *types))
            case [word, *_] if word in ("format", "element", "property") or (elements and _is_damaged(word, line)):
                raise line_error(line_number, f"cannot make sense of {line[:80]!r} in a PLY header")
    if order is None:
        raise PointNetError("is not a PLY file: its header has no format line")
    return not order, elements


def _is_damaged(word: str, line: str) -> bool:
    """Some writers leave free text in a header. A line that may have declared something is another matter."""
    declares = not _TYPES.keys().isdisjoint(line.split()) or line.split()[-1].isdecimal()
    return word not in ("comment", "obj_info") and (declares or not line.replace("\t", " ").isprintable())


def _read_text(lines: text.Lines, element: Element) -> Values:
    scalars = [known for known in element.properties if known.count_dtype is None]
    blocks = lines.promised(element.size, f"{element.name} records")
    indices, sizes = [Values([]).indices], [Values([]).sizes]

    def with_lists(block: text.Block) -> np.ndarray:
        values, widths = block.ragged()
        ends = np.cumsum(widths)
        cursor, columns = ends - widths, []
        for known in element.properties:
            if known.count_dtype is None:
                if (short := np.flatnonzero(cursor >= ends)).size:
                    raise block.error(short[0], f"ends before its {known.name}")
                columns.append(values[cursor])
            else:
                items, counts = block.lists(values, cursor, ends)
                cursor += counts
                if known.name.lower() in _INDICES:
                    indices.append(items)
                    sizes.append(counts)
            cursor += 1
        return np.array(columns).reshape(len(scalars), len(widths)).T

    plain = len(scalars) == len(element.properties)
    table = stacked((block.grid(len(scalars)) if plain else with_lists(block) for block in blocks), len(scalars))
    columns = [
        (known.name, text.as_declared(known.name, table[:, at], known.dtype)) for at, known in enumerate(scalars)
    ]
    return Values(columns, np.concatenate(indices), np.concatenate(sizes))


def read_binary(file: IO[bytes], element: Element) -> Values:
    what, start, available = f"{element.name} records", file.tell(), binary.remaining(file)
    least = sum(
        (known.dtype if known.count_dtype is None else known.count_dtype).itemsize for known in element.properties
    )
    if least * element.size > available:
        raise cut_short(element.size, available // least, what)

    # Nearly always, every record has lists as long as the first one's, and the element is one array.
    lengths = {}
    formats: list[tuple] = []
    for at, known in enumerate(element.properties):
        if known.count_dtype is None:
            formats.append((f"value{at}", known.dtype))
            continue
        file.seek(start + np.dtype(formats).itemsize)
        lengths[at] = int(binary.records(file, known.count_dtype, 1, what)[0])
        if not 0 <= lengths[at] * known.dtype.itemsize <= min(binary.remaining(file), 2**30):
            raise PointNetError(f"is cut short or damaged: its first {element.name} has a list of {lengths[at]:,}")
        formats += [(f"count{at}", known.count_dtype), (f"value{at}", known.dtype, (lengths[at],))]
    file.seek(start)
    if np.dtype(formats).itemsize * element.size <= available:
        records = binary.records(file, np.dtype(formats), element.size, what)
        if all((records[f"count{at}"] == length).all() for at, length in lengths.items()):
            arrays = [records[f"value{at}"] for at in range(len(element.properties))]
            return _collect(element, arrays, {at: np.full(element.size, length) for at, length in lengths.items()})
        del records
        file.seek(start)
    return _read_uneven(file, element)


def _read_uneven(file: IO[bytes], element: Element) -> Values:
    """Walks records whose lists differ in length, to find where each value lies."""
    start, data = file.tell(), file.read()
    steps, gap = [], 0  # for each list: the bytes before its count, the count's parser and size, an item's size
    for known in element.properties:
        if known.count_dtype is None:
            gap += known.dtype.itemsize
        else:
            size = known.count_dtype.itemsize  # read as unsigned, a negative count runs past the end of the file
            parser = struct.Struct(known.count_dtype.str[0].replace("|", "<") + {1: "B", 2: "H", 4: "I", 8: "Q"}[size])
            steps.append((gap, parser.unpack_from, size, known.dtype.itemsize))
            gap = 0
    counts, position = [], 0
    for record in range(element.size):
        for before, parse, size, item in steps:
            position += before + size
            count = parse(data, position - size)[0] if position <= len(data) else 0
            position += count * item
            counts.append(count)
        position += gap
        if position > len(data):
            raise cut_short(element.size, record, f"{element.name} records")
    file.seek(start + position)

    table = np.array(counts, np.intp).reshape(element.size, -1)
    record_sizes = table @ [step[3] for step in steps] + sum(step[0] + step[2] for step in steps) + gap
    cursor = np.cumsum(record_sizes) - record_sizes
    arrays: list[np.ndarray] = []
    lengths: dict[int, np.ndarray] = {}
    for at, known in enumerate(element.properties):
        size, items = known.dtype.itemsize, np.ones(element.size, np.intp)
        if known.count_dtype is not None:
            items = lengths[at] = table[:, len(lengths)]
            cursor += known.count_dtype.itemsize
        at_every_byte: np.ndarray = np.ndarray((max(len(data) - size + 1, 0),), known.dtype, data, strides=(1,))
        arrays.append(at_every_byte[polygons.spans(cursor, items, size)])
        cursor += items * size
    return _collect(element, arrays, lengths)


def _collect(element: Element, arrays: list[np.ndarray], lengths: dict[int, np.ndarray]) -> Values:
    columns = [(known.name, arrays[at]) for at, known in enumerate(element.properties) if at not in lengths]
    for at, sizes in lengths.items():
        if element.properties[at].name.lower() in _INDICES:
            return Values(columns, arrays[at].ravel(), sizes)
    return Values(columns)


def _strip_triangles(strips: Values) -> np.ndarray:
    """Every three indices in a row make a triangle, every other one reversed; -1 starts a new strip."""
    indices = np.insert(strips.indices.astype(np.float64), np.cumsum(strips.sizes), -1)
    position = np.arange(len(indices))
    odd = (position - np.maximum.accumulate(np.where(indices < 0, position, -1)))[:-2] % 2 == 0
    triples = np.stack([indices[:-2], indices[1:-1], indices[2:]], axis=1)
    triples[odd] = triples[odd, ::-1]
    return triples[(triples >= 0).all(axis=1)]
