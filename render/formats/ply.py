"""Reads PLY, with its textures and the colours of its vertices and faces.

trimesh cannot read a binary file that mixes triangles with quads, and takes only one texture.
"""

import io
import re
import struct
from array import array
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from render.formats.assets import Assets
from render.formats.polygons import Triangulation, painted, triangulate, unit_colours
from render.triangles import PLAIN, Floats, Material, Triangles

# PLY's types of numbers, in `struct`'s letters. NumPy knows the others, such as `short`.
CODES = {"char": "b", "uchar": "B", "int": "i", "uint": "I", "float": "f"}
BYTE_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
UNTEXTURED = Material((0.4, 0.4, 0.4, 1.0))  # trimesh's grey, which an OBJ without one gets too
RGB = ("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b")
UV = ("texture_u", "texture_v"), ("u", "v"), ("s", "t"), ("texture_s", "texture_t")


class Property:
    """A column of a PLY file. One that holds a list in each row has the type of its length too."""

    def __init__(self, encoding: str, *types: str) -> None:
        codes = [np.dtype(CODES.get(name, name)).char for name in types]
        self.code, self.is_list = codes[-1], len(codes) > 1
        stored = ["=d" if encoding == "ascii" else BYTE_ORDERS[encoding] + code for code in codes]
        self.size_type, self.number_type = stored[0], stored[-1]  # a byte order and a letter
        self.numbers, self.sizes = array("d"), array("i")  # row after row, and of each row

    def read_row(self, file: io.BytesIO) -> None:
        size = int(_unpack(self.size_type, file)[0]) if self.is_list else 1
        layout = f"{self.number_type[0]}{size}{self.number_type[1]}"
        self.numbers.extend(_unpack(layout, file))
        self.sizes.append(size)

    @property
    def first_layout(self) -> list[tuple[str, str, tuple[int]]]:
        """The fields that it has in the first row, as NumPy describes them."""
        size = "size", self.size_type, (int(self.is_list),)
        return [size, ("numbers", self.number_type, (self.sizes[0],))]

    @property
    def values(self) -> np.ndarray:
        return np.asarray(self.numbers).astype(self.code)


Element = dict[str, Property]


def read_ply(content: bytes, assets: Assets) -> Iterator[Triangles]:
    """Yield the triangles of each texture."""
    elements, names = _read_elements(content)
    vertex, face = elements.get("vertex", {}), elements.get("face", {})
    points = _columns(vertex, ("x", "y", "z"))
    lists = [face[name] for name in ("vertex_indices", "vertex_index") if name in face]
    lists += (column for column in face.values() if column.is_list)
    if points is None or not lists:
        return
    sizes = np.array(lists[0].sizes)
    cut = triangulate(sizes, lists[0].values.astype(np.int64), len(points))
    uv = _texture_coordinates(vertex, face, cut, sizes)
    unpainted = PLAIN if uv is None else UNTEXTURED
    whole = painted(points, cut, _colours(vertex), _colours(face), unpainted)
    if uv is None or not names:
        yield whole
        return
    numbers = np.zeros(len(uv), np.int64)
    if "texnumber" in face:  # MeshLab's, for several textures
        numbers = face["texnumber"].values[cut.polygons]
    for number in np.unique(numbers):
        own = numbers == number
        texture = assets.texture(names[number]) if 0 <= number < len(names) else None
        if texture is not None:
            yield Triangles(whole.corners[own], Material(texture=texture), uv[own])
        else:
            colours = None if whole.colours is None else whole.colours[own]
            yield replace(whole, corners=whole.corners[own], colours=colours)


def _read_elements(content: bytes) -> tuple[dict[str, Element], list[str]]:
    """Return the file's tables by name, and the names of its textures."""
    header, *body = re.split(rb"end_header[ \t]*\r?\n", content, maxsplit=1)
    if not (body and b"ply" in header[:16].lower()):
        raise ValueError("it has no PLY header")
    text, counts, encoding = header.decode(errors="replace"), [], "ascii"
    elements: dict[str, Element] = {}
    for line in text.splitlines():
        match line.split():
            case ["format", name, *_]:
                encoding = name.lower()
            case ["element", name, count]:
                element = elements[name] = {}
                counts.append(int(count))
            case ["property", "list", *types, name] | ["property", *types, name]:
                element[name] = Property(encoding, *types)
    # Text becomes doubles, and is then read as a binary file is.
    file = io.BytesIO(np.fromstring(body[0], sep=" ").tobytes() if encoding == "ascii" else body[0])
    for element, rows in zip(elements.values(), counts, strict=True):
        if element and rows:
            _read_rows(file, element, rows)
    return elements, re.findall(r"(?im)^\s*comment[ \t]+texturefile[ \t]*(.*?)\s*$", text)


def _read_rows(file: io.BytesIO, element: Element, rows: int) -> None:
    """Fill a table's columns: at once if every row is laid out like the first, or else in turn."""
    for column in element.values():
        column.read_row(file)
    layout = np.dtype([(name, column.first_layout) for name, column in element.items()])
    rest = file.read((rows - 1) * layout.itemsize)
    table = np.frombuffer(rest, layout, len(rest) // layout.itemsize)
    alike = all((table[name]["size"] == column.sizes[0]).all() for name, column in element.items())
    if alike and len(table) == rows - 1:
        for name, column in element.items():
            column.numbers.frombytes(table[name]["numbers"].astype(np.float64).tobytes())
            column.sizes *= rows
        return
    file.seek(-len(rest), io.SEEK_CUR)
    for _ in range(rows - 1):
        for column in element.values():
            column.read_row(file)


def _unpack(layout: str, file: io.BytesIO) -> tuple[float, ...]:
    try:
        return struct.unpack(layout, file.read(struct.calcsize(layout)))
    except struct.error:
        raise ValueError("it is cut short") from None


def _texture_coordinates(
    vertex: Element, face: Element, cut: Triangulation, sizes: np.ndarray
) -> Floats | None:
    """Return the faces' own texture coordinates, which some may lack, or else the vertices'."""
    if (listed := face.get("texcoord")) and listed.numbers:
        mapped = np.array(listed.sizes) == 2 * sizes
        uv = np.zeros((sizes.sum(), 2))
        uv[np.repeat(mapped, sizes)] = listed.values[np.repeat(mapped, listed.sizes)].reshape(-1, 2)
        return uv[cut.corners]
    shared = _columns(vertex, *UV)
    return None if shared is None else shared.astype(np.float64)[cut.vertices]


def _colours(element: Element) -> Floats | None:
    values = _columns(element, *((*names, "alpha") for names in RGB), *RGB)
    return None if values is None or not len(values) else unit_colours(values)


def _columns(element: Element, *spellings: tuple[str, ...]) -> np.ndarray | None:
    for names in spellings:
        if element.keys() >= set(names):
            return np.column_stack([element[name].values for name in names])
    return None
