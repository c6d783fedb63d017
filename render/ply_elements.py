"""The tables in a PLY file. trimesh cannot read binary ones that mix triangles with quads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

SIZED_TYPES = {
    **{"char": "int8", "short": "int16", "int": "int32", "float": "float32", "double": "float64"},
    **{"uchar": "uint8", "ushort": "uint16", "uint": "uint32"},
}
BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}


@dataclass
class Property:
    kind: np.dtype
    size_kind: np.dtype | None  # only a list has one
    values: np.ndarray = field(default_factory=lambda: np.empty(0))  # row after row, flat
    sizes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of each row


Element = dict[str, Property]


def read_elements(content: bytes) -> tuple[dict[str, Element], list[str]]:
    """The elements by name, and the comments."""
    end = re.search(rb"end_header[ \t]*\r?\n", content)
    if not (end and b"ply" in content[:16].lower()):
        raise ValueError("it has no PLY header")
    elements: dict[str, Element] = {}
    counts, comments, encoding = [], [], "ascii"
    for line in content[: end.start()].decode(errors="replace").splitlines():
        match line.split():
            case ["format", name, *_]:
                encoding = name.lower()
            case ["comment", _, *_]:
                comments.append(line.split(maxsplit=1)[1].strip())
            case ["element", name, length]:
                element = elements[name] = {}
                counts.append(int(length))
            case ["property", "list", size, kind, name]:
                element[name] = Property(_type(kind, encoding), _type(size, encoding))
            case ["property", kind, name]:
                element[name] = Property(_type(kind, encoding), None)

    body = _Body(content[end.end() :], is_text=encoding == "ascii")
    for element, count in zip(elements.values(), counts, strict=True):
        if count and element and not body.read_alike(element, count):
            body.read_each(element, count)
    return elements, comments


def _type(name: str, encoding: str) -> np.dtype:
    return np.dtype(BYTE_ORDERS[encoding] + np.dtype(SIZED_TYPES.get(name, name)).char)


class _Body:
    """Text becomes doubles, and is then read as a binary file is."""

    def __init__(self, data: bytes, is_text: bool) -> None:
        self.data = np.fromstring(data, sep=" ").tobytes() if is_text else data
        self.is_text, self.place = is_text, 0

    def read_alike(self, element: Element, count: int) -> bool:
        """All rows at once. False, with nothing read, if their lists differ in length."""
        start, first = self.place, list(self._row(element))
        row_bytes, self.place = self.place - start, start
        if start + count * row_bytes > len(self.data):
            return False
        columns = []
        for (name, each), values in zip(element.items(), first, strict=True):
            if each.size_kind is not None:
                columns.append((f"{name} size", self._stored(each.size_kind), 1))
            columns.append((name, values.dtype, len(values)))
        layout = np.dtype([(name, kind, (size,)) for name, kind, size in columns])
        rows = np.frombuffer(self.data, layout, count, start)
        lists = (name for name, each in element.items() if each.size_kind is not None)
        if any(len(np.unique(rows[f"{name} size"])) > 1 for name in lists):
            return False
        for name, each in element.items():
            each.values = rows[name].ravel().astype(each.kind)
            each.sizes = np.full(count, rows[name].shape[1])
        self.place += count * row_bytes
        return True

    def read_each(self, element: Element, count: int) -> None:
        columns = zip(*(list(self._row(element)) for _ in range(count)), strict=True)
        for each, column in zip(element.values(), columns, strict=True):
            each.values = np.concatenate(column).astype(each.kind)
            each.sizes = np.array([len(values) for values in column])

    def _row(self, element: Element) -> Iterator[np.ndarray]:
        for each in element.values():
            size = 1 if each.size_kind is None else int(self._take(each.size_kind, 1)[0])
            yield self._take(each.kind, size)

    def _take(self, kind: np.dtype, count: int) -> np.ndarray:
        kind, start = self._stored(kind), self.place
        self.place += count * kind.itemsize
        if not start <= self.place <= len(self.data):
            raise ValueError("it is cut short")
        return np.frombuffer(self.data, kind, count, start)

    def _stored(self, kind: np.dtype) -> np.dtype:
        return np.dtype(np.float64) if self.is_text else kind
