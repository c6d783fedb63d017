"""Rewrites OBJ and MTL text into the plain part of the format that trimesh reads rightly."""

import re
from collections import defaultdict

LIBRARY = "all materials.mtl"  # trimesh reads one library, so those of a mesh are joined


def plain_obj(text: str) -> tuple[str, list[str]]:
    """Return the mesh with absolute indices and no normals, and the libraries that it names."""
    points: dict[str, list[list[str]]] = {"v": [], "vt": []}
    faces: dict[str, list[list[list[int]]]] = defaultdict(list)
    libraries, material = [], ""
    for keyword, rest in _statements(text):
        if keyword in points:
            points[keyword].append(_numbers(rest))
        elif keyword == "f":
            counts = len(points["v"]), len(points["vt"])
            faces[material].append([_absolute(corner, counts) for corner in _numbers(rest)])
        elif keyword == "usemtl":
            material = " ".join(rest.split())
        elif keyword == "mtllib":
            libraries += re.split(r"(?i)(?<=\.mtl)\s+", rest)

    lines = [f"mtllib {LIBRARY}"]
    lines += (f"v {' '.join(numbers)}" for numbers in _with_unit_colours(points["v"]))
    lines += (f"vt {' '.join(numbers)}" for numbers in points["vt"])
    for material, polygons in faces.items():
        lines.append(f"usemtl {material or '(none)'}")
        # One corner without texture coordinates would cost the whole material its texture.
        width = max((len(corner) for polygon in polygons for corner in polygon), default=1)
        for polygon in polygons:
            corners = ("/".join(map(str, [*corner, 1][:width])) for corner in polygon)
            lines.append(f"f {' '.join(corners)}")
    return "\n".join(lines), libraries


def plain_mtl(text: str) -> str:
    """Return a material library with only what decides a matt surface's look."""
    lines = []
    for keyword, rest in _statements(text):
        if keyword in ("newmtl", "map_kd"):
            lines.append(f"{keyword} {rest}")
        elif keyword == "kd":  # one number is a grey
            lines.append(f"kd {' '.join((_numbers(rest) * 3)[:3])}")
        elif keyword == "d":
            lines.append(f"d {_numbers(rest)[-1]}")
    return "\n".join(lines)


def _with_unit_colours(vertices: list[list[str]]) -> list[list[str]]:
    """Scale the vertices' colours, which may run to 255, to 1. Make those that lack one white."""
    levels = [float(level) for vertex in vertices if len(vertex) >= 6 for level in vertex[3:6]]
    if not levels:
        return vertices
    full = 255 if max(levels) > 1.5 else 1
    return [
        [*vertex[:3], *(str(float(level) / full) for level in vertex[3:6])]
        if len(vertex) >= 6
        else [*vertex[:3], "1", "1", "1"]
        for vertex in vertices
    ]


def _statements(text: str) -> list[tuple[str, str]]:
    lines = (line.split(maxsplit=1) for line in text.replace("\\\n", " ").splitlines())
    return [(words[0].lower(), words[1].strip()) for words in lines if len(words) == 2]


def _numbers(rest: str) -> list[str]:
    """Split a line's numbers off its comment. Elsewhere `#` is no comment: names often hold it."""
    return rest.partition("#")[0].split()


def _absolute(corner: str, counts: tuple[int, int]) -> list[int]:
    """Return a corner's indices. A negative one counts back from the points read so far."""
    pairs = zip(corner.split("/"), counts, strict=False)
    return [int(index) + (count + 1) * index.startswith("-") for index, count in pairs if index]
