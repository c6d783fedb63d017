"""Cuts polygons into coloured triangles, and reads the small formats: OFF, STL and Draco."""

import importlib
import re
from typing import Any, NamedTuple

import numpy as np
from trimesh.geometry import triangulate_quads
from trimesh.visual.color import to_rgba

from render.formats.assets import Unsupported
from render.triangles import PLAIN, Floats, Indices, Material, Triangles

# The counts may follow on the same line, and in ModelNet even without a space.
OFF_HEADER = re.compile(r"\s*(?P<mapped>ST)?C?(?P<normals>N)?C?OFF")


class Triangulation(NamedTuple):
    """Where the triangles that were cut from polygons come from."""

    corners: Indices  # (F, 3), places among all the polygons' corners
    vertices: Indices  # (F, 3)
    polygons: Indices  # (F,)


def triangulate(sizes: Indices, indices: Indices, vertex_count: int) -> Triangulation:
    """Cut polygons into triangles.

    `indices` holds the vertices of one polygon after another, and `sizes` how many each has.
    """
    if len(indices) != sizes.sum():
        raise ValueError("a face lacks some of its vertices")
    if len(indices) and not 0 <= indices.min() <= indices.max() < vertex_count:
        raise ValueError("a face names a vertex that is not there")
    places = np.arange(len(indices))
    alike = len(np.unique(sizes)) == 1
    rings = places.reshape(len(sizes), -1) if alike else np.split(places, np.cumsum(sizes))
    corners = triangulate_quads(rings).reshape(-1, 3)
    polygons = np.repeat(np.arange(len(sizes)), sizes)[corners[:, 0]]
    return Triangulation(corners, indices[corners], polygons)


def painted(
    points: np.ndarray,
    cut: Triangulation,
    vertex_colours: Floats | None,
    face_colours: Floats | None,
    unpainted: Material = PLAIN,
) -> Triangles:
    """Colour the triangles. The vertices' colours win over the faces', unless they are all one."""
    corners = points.astype(np.float64)[cut.vertices]
    if vertex_colours is not None and (face_colours is None or np.ptp(vertex_colours, 0).any()):
        return Triangles(corners, Material(), colours=vertex_colours[cut.vertices])
    if face_colours is not None:
        colours = np.repeat(face_colours[cut.polygons, None], 3, axis=1)
        return Triangles(corners, Material(), colours=colours)
    return Triangles(corners, unpainted)


def unit_colours(values: np.ndarray) -> Floats:
    """Turn RGB or RGBA into RGBA in [0, 1]. Files have floats both up to 1 and up to 255."""
    if values.dtype.kind == "f":
        full = 255 if values.max(initial=0) > 1.5 else 1
    else:
        full = 65535 if values.max(initial=0) > 255 else 255
    colours = to_rgba(values / full) / 255
    if not colours[:, 3].any():  # scanners leave it at zero
        colours[:, 3] = 1
    return colours


def read_off(text: str) -> Triangles:
    """Read an OFF file, with the colours of its vertices and faces, which trimesh drops."""
    text = re.sub(r"#.*", "", text)
    if not (header := OFF_HEADER.match(text)):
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
        _off_colours([row[colour] for row in vertices]),
        _off_colours([row[size + 1 :] for row, size in sized]),
    )


def _off_colours(rows: list[list[str]]) -> Floats | None:
    """Read the colours of rows that each have RGB, RGBA or none. Give None if no row has one."""
    colours = np.tile(PLAIN.colour, (len(rows), 1))
    given = {width: [n for n, row in enumerate(rows) if len(row) == width] for width in (3, 4)}
    for places in filter(None, given.values()):
        colours[places] = unit_colours(np.array([rows[place] for place in places], np.float64))
    return colours if any(given.values()) else None


def stl_colours(content: bytes, packed: np.ndarray) -> Floats | None:
    """Decode a binary STL's colours, (F, 3, 4), from each face's two spare bytes, or give None."""
    flagged, channels = packed >= 2**15, (packed[:, None] >> [0, 5, 10] & 31) / 31
    colours = np.tile(PLAIN.colour, (len(packed), 1))
    if len(shared := content[:80].partition(b"COLOR=")[2][:3]) == 3:  # in the header
        # Materialise's way: a flagged face takes the header's colour. So do all, if none is set.
        own = ~flagged & packed.any()
        colours[:, :3] = np.where(own[:, None], channels, np.array(list(shared)) / 255)
    elif flagged.any():  # VisCAM's way: a flagged face has its own, with blue first
        colours[flagged, :3] = channels[flagged, ::-1]
    else:
        return None
    return np.repeat(colours[:, None], 3, axis=1)


def draco_decoder() -> Any:
    """Import Draco's decoder, which is an extra."""
    try:
        return importlib.import_module("DracoPy")
    except ImportError:
        raise Unsupported("is compressed with Draco; run pip install DracoPy") from None


def read_draco(content: bytes) -> Triangles:
    """Read a `.drc` file. trimesh decodes the Draco that lies within glTF."""
    mesh = draco_decoder().decode(content)
    faces = np.asarray(getattr(mesh, "faces", []), np.int64).reshape(-1, 3)
    cut = triangulate(np.full(len(faces), 3), faces.ravel(), len(mesh.points))
    colours = None if mesh.colors is None else unit_colours(mesh.colors)
    return painted(mesh.points, cut, colours, None)
