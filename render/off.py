"""Reads OFF, with the colours of its vertices and faces, which trimesh drops."""

import re

import numpy as np

from render.polygons import painted, triangulate, unit_colours
from render.triangles import PLAIN, Floats, Triangles

# The counts may follow on the same line, and in ModelNet even without a space.
HEADER = re.compile(r"\s*(?P<mapped>ST)?C?(?P<normals>N)?C?OFF")


def read_off(text: str) -> Triangles:
    text = re.sub(r"#.*", "", text)
    if not (header := HEADER.match(text)):
        raise ValueError("it does not begin with OFF")
    counts, *rows = filter(None, map(str.split, text[header.end() :].splitlines()))
    vertex_count, face_count = map(int, counts[:2])
    if len(rows) < vertex_count + face_count:
        raise ValueError("it has fewer lines than its header says")
    vertices, faces = rows[:vertex_count], rows[vertex_count : vertex_count + face_count]

    points = np.array([row[:3] for row in vertices], np.float64).reshape(-1, 3)
    sizes = [int(row[0]) for row in faces]
    sized = list(zip(faces, sizes, strict=True))
    indices = np.array([index for row, size in sized for index in row[1 : size + 1]], np.int64)
    colour = slice(6 if header["normals"] else 3, -2 if header["mapped"] else None)
    return painted(
        points,
        triangulate(np.array(sizes, np.int64), indices, vertex_count),
        _colours([row[colour] for row in vertices]),
        _colours([row[size + 1 :] for row, size in sized]),
    )


def _colours(rows: list[list[str]]) -> Floats | None:
    """Each row may have RGB, RGBA or no colour."""
    colours = np.tile(PLAIN.colour, (len(rows), 1))
    given = {width: [n for n, row in enumerate(rows) if len(row) == width] for width in (3, 4)}
    for places in filter(None, given.values()):
        colours[places] = unit_colours(np.array([rows[place] for place in places], np.float64))
    return colours if any(given.values()) else None
